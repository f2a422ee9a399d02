"""The API on the embedded Ray, in a program that has imported Ray first."""

import json
import sys
from pathlib import Path

import pytest

from support.processes import ONE_CORE, Started, guarded, wait_for

pytestmark = pytest.mark.slow

PROGRAM = """
import json, signal, sys, time
from pathlib import Path

import psutil
import ray.tune

from oodsweep.sweeps import api
from oodsweep.sweeps.scheduling.progress import Listener
from support.processes import titles

study, out, notes = map(Path, sys.argv[1:])
seen = {"titles": set(), "listening": set(), "workers": set()}

def titled(start):
    children = psutil.Process().children(recursive=True)
    return {process.pid for process, title in titles(children).items() if title.startswith(start)}

class Watcher(Listener):
    def begin(self, manifest, progress):
        from oodsweep.sweeps.cluster import dispatch  # Not sooner, as it imports torch.

        dispatch.PAUSES = (0.5, 0.5)
        deadline = time.monotonic() + 60
        while not titled("ray::IDLE") and time.monotonic() < deadline:
            time.sleep(0.1)
        seen["warm"] = titled("ray::IDLE")

    def change(self, before, after):
        seen["workers"] |= titled("ray::Implicit")
        for process in psutil.Process().children(recursive=True) + [psutil.Process()]:
            try:
                seen["titles"].add(" ".join(process.cmdline()))
                sockets = process.net_connections()
            except psutil.NoSuchProcess:
                continue
            seen["listening"] |= {s.laddr.ip for s in sockets if s.status == "LISTEN"}

obstacle = out / "store" / "weights"
obstacle.parent.mkdir(parents=True)
obstacle.touch()
try:
    api.run(study, out, listener=Watcher())
except api.OodsweepError as error:
    seen["error"] = str(error)
seen["failed"] = int(api.status(out)["failed"].sum())
obstacle.unlink()
seen["complete"] = api.run(study, out).complete
seen["sigterm_is_default"] = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
notes.write_text(json.dumps(seen, default=sorted))
"""


def test_a_run_whose_workers_cannot_write_and_then_another(reference, tmp_path):
    out, notes, home = tmp_path / "run", tmp_path / "notes.json", tmp_path / "home"
    # In case the embedded Ray ever starts a dashboard: with this file it asks no cloud.
    env = guarded(home, RAY_USAGE_STATS_REPORT_URL="disabled", **ONE_CORE)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    command = [sys.executable, "-c", PROGRAM, reference.study, out, notes]
    with Started(command, env, tmp_path / "log", cwd=Path(__file__).parents[2]) as program:
        assert program.wait() == 0, program.output
        wait_for(lambda: not program.family(), "its Ray is gone")
    assert program.output == ""

    seen = json.loads(notes.read_text())
    assert seen["error"].startswith(f"Could not write {out}/store/weights/")
    assert seen["failed"] == 0
    assert seen["complete"]
    reference.assert_same(out)

    assert any("raylet" in title for title in seen["titles"])
    assert not any("dashboard/dashboard.py" in title for title in seen["titles"])
    assert {ip.removeprefix("::ffff:") for ip in seen["listening"]} == {"127.0.0.1"}
    assert not (home / ".ray").exists()
    assert seen["sigterm_is_default"]
    assert set(seen["warm"]) & set(seen["workers"]), "Tune used no worker that started early."
