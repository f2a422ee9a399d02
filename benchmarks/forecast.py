"""The time that `plan` foretells, against the time from `run`'s start to its exit.

.venv/bin/python benchmarks/forecast.py STUDY...
"""

import sys
import tempfile
from functools import partial

from timing import OODSWEEP, machine, output_of, timed

from oodsweep.sweeps import api
from oodsweep.sweeps.scheduling.speed import measure_core


def main(*studies: str) -> None:
    print(machine(), measure_core())
    for study in studies:
        with tempfile.TemporaryDirectory() as folder:
            foretold = api.plan(study, folder).forecast.seconds
            taken, _ = timed(partial(output_of, [*OODSWEEP, "run", study, "--out", folder]))
        print(
            f"{study}: {foretold:.0f} s against {taken:.0f} s, {foretold / taken:.2f}×", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
