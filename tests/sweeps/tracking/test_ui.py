import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.request

import psutil
import pytest

from oodsweep.sweeps.tracking import ui
from oodsweep.sweeps.tracking.sync import MlflowSync
from support.browser import needs_chromium, rendered
from support.studies import COMMAND

pytestmark = pytest.mark.slow


def get(url, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read()


@pytest.fixture(scope="module")
def served(efficiency, tmp_path_factory):
    """`oodsweep ui` on a run folder that was moved after MLflow's database was written."""
    first = shutil.copytree(efficiency.folder, tmp_path_factory.mktemp("ui") / "first")
    assert MlflowSync(first, efficiency.manifest.name, efficiency.store).finish() is None
    folder = first.rename(first.with_name("moved run"))
    arguments = [*COMMAND, "ui", folder, "--port", "0", "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0], folder, server
        finally:
            server.send_signal(signal.SIGINT)
            try:
                assert server.wait(60) == 0
            finally:
                server.kill()


def test_a_moved_run_is_served_on_loopback_with_its_artefacts(served, efficiency):
    url, folder, server = served
    base, experiment = re.fullmatch(r"(.*)/#/experiments/(\d+)/runs\?.*", url).groups()

    def runs(condition):
        query = {"experiment_ids": [experiment], "filter": condition}
        return json.loads(get(f"{base}/api/2.0/mlflow/runs/search", query))["runs"]

    assert len(runs("tags.winner = 'true'")) == len(efficiency.done)
    cell = runs("tags.level = 'cell'")[0]["info"]["run_id"]
    report = get(f"{base}/get-artifact?run_uuid={cell}&path=report.html")
    assert report == (folder / "report.html").read_bytes()
    assert json.loads(get(f"{base}/ajax-api/3.0/mlflow/ui-telemetry"))["disable_ui_telemetry"]
    process = psutil.Process(server.pid)
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
    assert not process.children()


@needs_chromium
def test_mlflow_opens_on_the_runs_in_a_browser(served, efficiency, tmp_path):
    page = rendered(served[0], tmp_path)
    for cell in efficiency.done:
        assert cell.title in page


def test_a_deleted_mlflow_database_is_rebuilt(efficiency, tmp_path):
    folder = shutil.copytree(efficiency.folder, tmp_path / "run")
    assert not (folder / "mlflow.db").exists()
    assert ui.prepare_database(folder, efficiency.manifest) == 1
    assert len(list(folder.glob("mlflow-artifacts/*/*/report.html"))) == len(efficiency.done)


def test_a_port_in_use_or_a_wrong_folder_is_refused(efficiency, tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, errors = command("ui", efficiency.folder, "--port", taken.getsockname()[1])
    assert (status, "Choose another --port" in errors) == (2, True)
    status, _, errors = command("ui", tmp_path)
    assert (status, "not a run folder" in errors) == (2, True)
