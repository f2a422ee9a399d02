"""When Ray starts early, and how its workers are made. test_interruptions.py does it with Ray."""

import contextlib
import json
import subprocess
import sys

import pytest

from oodsweep.sweeps.cluster import startup, worker_stub
from oodsweep.sweeps.config.loading import load_study

PROGRAM = """
import os, subprocess, sys
from oodsweep.sweeps.cluster.fork_server import fork_server

sys.loaded = "before the fork"
with fork_server(os.environ["OODSWEEP_FORK_SERVER"]):
    subprocess.run(sys.argv[1:])
subprocess.run(sys.argv[1:])
"""


@pytest.mark.parametrize(("overrides", "starts"), [({}, 0), ({"seeds": [7]}, 1)])
def test_a_finished_study_does_not_start_ray(reference, monkeypatch, overrides, starts):
    started = []
    monkeypatch.setattr(
        startup, "embedded_ray", lambda fork: contextlib.nullcontext(started.append(fork))
    )
    with startup.head_start(load_study(reference.study, overrides), reference.folder, wanted=True):
        assert started == [True] * starts


def test_the_api_and_the_command_leave_torch_to_the_head_start():
    program = "import oodsweep.sweeps.api, oodsweep.sweeps.cli.live, oodsweep.sweeps.cli.summaries"
    program += ", sys, oodsweep.sweeps.cluster.startup as s"
    program += "; print(s.is_fresh(), 'matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True False\n"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
def test_a_worker_is_forked_or_else_started_as_ray_would(tmp_path, monkeypatch):
    (tmp_path / "default_worker.py").write_text(
        "import os, sys; print(sys.loaded, os.environ['GIVEN'], sys.argv[1:], flush=True)"
    )
    (tmp_path / "setup_worker.py").write_text("import sys; print('anew', len(sys.argv[1:]))")
    context = f"--serialized-runtime-env-context={json.dumps({'env_vars': {'GIVEN': 'by Tune'}})}"
    stub = [sys.executable, worker_stub.__file__, tmp_path / "default_worker.py", "--port=1"]
    monkeypatch.setenv(worker_stub.SOCKET_VARIABLE, "fork")
    command = [sys.executable, "-c", PROGRAM, *stub, context, "--language=PYTHON"]
    shown = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)
    assert shown.splitlines() == ["before the fork by Tune ['--port=1']", "anew 4"]
