"""What each pruner saves, and what it costs in accuracy, on the same random trials.

.venv/bin/python benchmarks/pruning.py STUDY
"""

import sys
import tempfile

from timing import machine

from oodsweep.sweeps import api

SPACE = {"learning_rate": {"low": 1e-5, "high": 3e-3, "log": True}}
SEARCH = {"sampler": "random", "trials": 10, "startup_trials": 3, "space": SPACE}
PRUNERS: list[dict[str, str]] = [
    {},
    {"pruner": "median"},
    {"pruner": "median", "check_rows": "auto"},
    {"pruner": "halving"},
]


def main(study: str) -> None:
    print(machine())
    for keys in PRUNERS:
        overrides = {"sizes": [512], "seeds": [0, 1, 2, 3], "search": SEARCH | keys}
        with tempfile.TemporaryDirectory() as folder:
            tables = api.run(study, folder, overrides=overrides).tables
        trials, scores = tables["trials"], tables["robustness"].groupby("seed")["id_score"].first()
        pruned = (trials["state"] == "pruned").sum()
        print(
            f"{keys or 'No pruner'}: {pruned} of {len(trials)} pruned, "
            f"{trials['seconds'].sum():.0f} s in trials, ID test {scores.mean():.1f} "
            f"({', '.join(f'{score:.1f}' for score in scores)})",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
