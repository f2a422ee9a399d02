"""A study with and without transfer: the seconds in trials, and ID test scores by size.

.venv/bin/python benchmarks/transfer.py STUDY...
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import OODSWEEP, machine, output_of, timed


def measure(study: str, transfer: bool) -> tuple[float, pd.Series]:
    """The seconds in trials, and the mean over seeds of each size's score. Nothing is reused."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*OODSWEEP, "run", study, "--out", folder, "--set", f"search.transfer={transfer}"]
        whole, _ = timed(lambda: output_of(command))
        trials, means = (
            pd.read_csv(Path(folder, "tables", f"{n}.csv")) for n in ("trials", "id_means")
        )
    seconds = trials["seconds"].sum()
    print(
        f"transfer={transfer}: {len(trials)} trials, {seconds:.0f} s in them, {whole:.0f} s in all"
    )
    return seconds, means.groupby("size")["id_score"].mean()


def main(*studies: str) -> None:
    print(machine())
    for study in studies:
        print(study, flush=True)
        (whole, full), (part, shared) = measure(study, False), measure(study, True)
        table = pd.DataFrame({"full": full, "transfer": shared, "difference": shared - full})
        print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())
        print(f"{whole / part:.2f} times less time in trials", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
