"""The time that `plan` foretells, against the time from `run`'s start to its exit.

.venv/bin/python benchmarks/forecast.py STUDY... [--keep FOLDER]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from timing import OODSWEEP, machine, output_of, timed

from oodsweep.sweeps import api
from oodsweep.sweeps.scheduling.core_speed import measure_core


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="Where the run folders stay.")
    arguments = parser.parse_args()
    print(machine(), measure_core())
    for study in arguments.studies:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(arguments.keep or scratch, study.stem)
            foretold = api.plan(study, folder).forecast.seconds
            taken, _ = timed(partial(output_of, [*OODSWEEP, "run", study, "--out", folder]))
        print(
            f"{study}: {foretold:.0f} s against {taken:.0f} s, {foretold / taken:.2f}×", flush=True
        )


if __name__ == "__main__":
    main()
