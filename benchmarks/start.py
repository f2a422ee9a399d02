"""The time to a study's first training step against a bare Ray script, and to run it again.

.venv/bin/python benchmarks/start.py STUDY
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import OODSWEEP, TINY, alternate, machine, output_of, spread, timed

# Ray as it comes, but on loopback and without the dashboard process, which contacts the outside.
BARE = f"""
import os, secrets, tempfile, time
from unittest import mock
os.environ |= {{"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}}
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
import ray

@ray.remote
def load():
    from transformers import AutoModelForSequenceClassification as auto
    auto.from_pretrained("{TINY}", local_files_only=True)
    return time.time()

with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init("local", include_dashboard=False, log_to_driver=False, _temp_dir=folder)
    print(ray.get(load.remote()))
    ray.shutdown()
"""
ONE_STEP = ["--set", "train={steps: 1}", "--set", "sizes=[32]", "--set", "seeds=[0]"]


def bare() -> float:
    started = time.time()
    return float(output_of([sys.executable, "-c", BARE]).split()[-1]) - started


def ours(study: str, again: list[float]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command, started = [*OODSWEEP, "run", study, "--out", folder, *ONE_STEP], time.time()
        output_of(command)
        results = [json.loads(f.read_text()) for f in Path(folder).glob("store/trials/*.json")]
        again.append(timed(lambda: output_of(command))[0])
    return min(result["started"] for result in results) - started


def main(study: str) -> None:
    print(machine())
    again: list[float] = []
    times = alternate({"oodsweep": lambda: ours(study, again), "bare": bare}, 3)
    ratio = median(times["oodsweep"]) / median(times["bare"])
    print(f"First step: {spread(times['oodsweep'])}; bare {spread(times['bare'])}: {ratio:.2f}×")
    print(f"Running the finished study again: {spread(again)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
