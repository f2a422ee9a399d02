"""`oodsweep ui`, as a user sees it in Chromium."""

import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.request
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest

from oodsweep.analysis.report import write_report
from oodsweep.sweeps.tracking import ui
from oodsweep.sweeps.tracking.links import view_path
from oodsweep.sweeps.tracking.sync import MlflowSync
from oodsweep.sweeps.tracking.views import SETTINGS, WINNERS
from support import mlflow_pages as pages
from support.browser import browser_tab, needs_chromium
from support.detection_runs import synthetic_run
from support.processes import hear_interrupts, running, wait_for
from support.studies import COMMAND, table

pytestmark = pytest.mark.slow

T = [100, 400, 700, 900]


def get(url, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read()


@pytest.fixture(scope="module")
def served(reference, with_database, tmp_path_factory):
    """`oodsweep ui` on a detection study, whose experiment is number 3.

    To spare a second server, its database also has an efficiency study whose folder was moved.
    That study's runs are in experiment 1, and its report in 2.
    """
    root = tmp_path_factory.mktemp("ui")
    first = with_database(shutil.copytree(reference.folder, root / "first"))
    assert MlflowSync(first).finish() is None
    moved = first.rename(first.with_name("moved run"))
    assert MlflowSync(moved).finish() is None
    folder = synthetic_run(root / "sweep", s=[10, 100], t=T, lambdas=[0.5], ensemble=True).folder
    write_report(folder)
    shutil.copy(moved / "mlflow.db", folder)
    arguments = [*COMMAND, "ui", folder, "--port", "0", "--no-browser"]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, text=True, preexec_fn=hear_interrupts
    ) as server:
        try:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            base = url.partition("#")[0]
            yield SimpleNamespace(url=url, base=base, folder=folder, moved=moved, server=server)
        finally:
            family = psutil.Process(server.pid).children(recursive=True)
            server.send_signal(signal.SIGINT)
            try:
                assert server.wait(60) == 0
                wait_for(lambda: not running(family), "the server's processes are gone")
            finally:
                server.kill()


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser_tab(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


def search(served, experiment, condition):
    query = {"experiment_ids": [experiment], "filter": condition}
    return json.loads(get(f"{served.base}api/2.0/mlflow/runs/search", query))["runs"]


def test_a_moved_run_is_served_on_loopback_with_its_artefacts(served):
    winners = search(served, "1", "tags.winner = 'true'")
    assert len(winners) == 4
    tags = {tag["key"]: tag["value"] for tag in winners[0]["data"]["tags"]}
    holder = re.search(r"/runs/(\w+)/artifacts", tags["mlflow.note.content"])[1]
    report = get(f"{served.base}get-artifact?run_uuid={holder}&path=report.html")
    assert report == (served.moved / "report.html").read_bytes()
    telemetry = get(f"{served.base}ajax-api/3.0/mlflow/ui-telemetry")
    assert json.loads(telemetry)["disable_ui_telemetry"]
    family = psutil.Process(served.server.pid).children(recursive=True)
    assert {c.laddr.ip for process in family for c in process.net_connections()} == {"127.0.0.1"}


@needs_chromium
def test_the_opening_view_survives_back_and_reload(served, tab):
    chosen = table(served.folder, "detection").query("selected").drop_duplicates("detector")
    tab.open(served.url)
    opening = pages.column(tab, "metrics.`dev_auroc`", rows=len(chosen))
    best_first = sorted(chosen["dev_auroc"], reverse=True)
    assert list(map(float, opening)) == pytest.approx(best_first, abs=1e-3)
    names = pages.column(tab, pages.NAME, rows=len(chosen))
    assert {name.split()[0] for name in names} == set(chosen["detector"])
    pages.wait_for_whole_names(tab)
    tab.screenshot("opening")

    tab.click(".ag-row a", names[0])
    pages.wait_for_run(tab, names[0])
    assert pages.has_training_layout(tab)
    tab.back()
    assert pages.column(tab, "metrics.`dev_auroc`", rows=len(chosen)) == opening
    tab.reload()
    assert pages.column(tab, "metrics.`dev_auroc`", rows=len(chosen)) == opening
    assert pages.has_training_layout(tab)
    pages.wait_for_whole_names(tab)
    tab.screenshot("reloaded")


@needs_chromium
def test_the_settings_view_draws_auroc_against_t_even_after_a_reload(served, tab):
    tab.open(f"{served.base}{view_path(3, SETTINGS)}&compareRunsMode=CHART")
    tab.wait("location.hash.includes('level')")  # The view has put its filter in the address.
    tab.reload()
    page = tab.page(lambda page: 'class="point' in page)
    first = page.split('class="cartesianlayer"')[1]
    assert re.findall(r'class="[xy]title"[^>]*>([^<]*)', first)[:2] == ["t", "auroc"]
    places = re.findall(r'class="point[^"]*" transform="translate\(([\d.]+),', first)
    # For each s and t, `diffusion` and `diffusion_maha` have one setting each.
    assert sorted(Counter(places).values()) == [2 * 2] * len(T)
    tab.screenshot("settings")


@needs_chromium
def test_the_ensemble_leads_to_its_parent_its_members_and_the_report(served, tab):
    tab.open(served.base + view_path(3, WINNERS))
    tab.click(".ag-row a", "ensemble")
    pages.wait_for_run(tab, "ensemble n=100")
    report, member = pages.link(tab, pages.REPORT), pages.link(tab, "Member ")
    tab.screenshot("ensemble")
    tab.click("[role=tab]", "Artifacts")
    tab.click("[artifact-name]", "report.md")
    tab.wait("document.body.innerText.includes('Path:')")
    assert pages.link(tab, pages.REPORT) == report
    tab.screenshot("artifacts")

    [parent] = search(served, "3", "tags.level = 'ensemble'")
    for address in (member, f"{served.base}#/experiments/3/runs/{parent['info']['run_id']}"):
        tab.open(address)
        tab.wait(f"document.body.innerText.includes('{re.search('runs/([0-9a-f]+)', address)[1]}')")
        assert pages.link(tab, pages.REPORT) == report
    pages.follow_to_report(tab)


@needs_chromium
def test_an_efficiency_study_shows_its_winners_best_first(served, tab):
    best = table(served.moved, "best").merge(table(served.moved, "robustness"), on=["size", "seed"])
    assert best["dev_score"].nunique() > 1
    tab.open(served.base + view_path(1, WINNERS))
    columns = [pages.column(tab, f"metrics.`{name}`", rows=4) for name in ("dev_score", "id_test")]
    shown = list(zip(*(map(float, column) for column in columns), strict=True))
    assert sorted(shown) == sorted(zip(best["dev_score"], best["id_score"], strict=True))
    assert [dev for dev, _ in shown] == sorted(best["dev_score"], reverse=True)
    assert "0.003" in pages.column(tab, "params.`learning_rate`", rows=4)
    tab.screenshot("efficiency")


def test_a_damaged_mlflow_database_is_kept_and_rebuilt(efficiency, with_database, tmp_path):
    folder, warnings = with_database(shutil.copytree(efficiency.folder, tmp_path / "run")), []
    assert MlflowSync(folder).finish() is None
    shutil.rmtree(folder / "mlflow-artifacts")
    (folder / "mlflow.db").write_bytes(half := (folder / "mlflow.db").read_bytes()[:200_000])
    assert ui.synced_experiment(folder, efficiency.manifest, warnings.append).experiment_id == "1"
    assert "mlflow.db was damaged, and is made anew" in warnings[0]
    assert (folder / "mlflow.db.damaged-1").read_bytes() == half
    assert len(list(folder.glob("mlflow-artifacts/*/*/report.html"))) == 1


def test_a_port_in_use_or_a_wrong_folder_is_refused(efficiency, tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, errors = command("ui", efficiency.folder, "--port", taken.getsockname()[1])
    assert (status, "Choose another --port" in errors) == (2, True)
    status, _, errors = command("ui", tmp_path)
    assert (status, "not a run folder" in errors) == (2, True)
