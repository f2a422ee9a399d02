"""Kill a sweep's driver and workers at seeded random moments, and compare with a clean run.

    .venv/bin/python benchmarks/soak.py [--search auto] [--kills 21] [--seed 0] [--keep FOLDER]

The sweep is the automatic search, or TPE with pruning, on a tiny model: in both, each trial depends
on those before it. The clean run has twice the slots, so that idle ones run trials ahead of time.
Exits 0 only if the tables are the clean run's, and Optuna and MLflow hold each trial once.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import optuna

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oodsweep.core.models.loading import silence_libraries
from oodsweep.sweeps.tracking.connection import QUIET
from support.models import save_model
from support.processes import Started, guarded, kill, trial_workers, wait_for
from support.studies import COMMAND, efficiency_study, table
from support.texts import reviews, write_rows

RATES = {"learning_rate": {"low": 1e-4, "high": 3e-2, "log": True}}
SEARCHES = {
    "auto": {
        "sizes": [16, 32, 64],
        "seeds": list(range(8)),
        "search": {"sampler": "auto"},
        "train": {"batch_size": 8},
    },
    "tpe": {
        "sizes": [16, 64],
        "seeds": [0, 1, 2],
        "search": {"sampler": "tpe", "trials": 20, "pruner": "median", "space": RATES},
        "train": {"steps": 60, "batch_size": 8, "max_length": 32},
    },
}
SHARE_TO_SPARE = 0.2
"""The share of the trials left after the last kill, so that the sweep cannot end before it."""


class Soak:
    def __init__(self, study: Path, folder: Path, *options: str) -> None:
        self.out, self.log = folder, folder.with_suffix(".log")
        self.command = [*COMMAND, "run", study, "--out", folder, *options]
        self.env = guarded(folder.parent / "home")
        self.kills: Counter[str] = Counter()
        self.driver = Started(self.command, self.env, self.log)

    def done(self) -> int:
        return len(list(self.out.glob("store/trials/*.json")))

    def strike(self, victim: str, after: int, rng: random.Random) -> None:
        """Kill once `after` trials are done, and a random moment later."""
        delay, choice = rng.random(), rng.random()
        if victim == "starting driver":
            time.sleep(5 + 10 * delay)
        else:
            wait_for(lambda: self.done() >= after, "trials are done", self.driver)
            time.sleep(0.3 * delay)
        if victim == "worker":
            workers = wait_for(lambda: trial_workers(self.driver.family()), "a worker is up")
            kill([workers[int(choice * len(workers))]])
        else:
            assert self.driver.family(), "The sweep ended before the last kill."
            self.driver.popen.kill()
            wait_for(lambda: not self.driver.family(), "the driver's Ray is gone")
            self.driver = Started(self.command, self.env, self.log)
        self.kills[victim] += 1
        print(f"Killed a {victim} with {self.done()} trials done", flush=True)

    def finish(self) -> None:
        assert self.driver.wait() == 0, self.driver.output


def schedule(kills: int, trials: int, rng: random.Random) -> list[tuple[str, int]]:
    """Victims, and how many trials are done before each dies. A third of them are drivers."""
    drivers, early = kills // 4, kills // 3 - kills // 4
    rounds = [["driver", "starting driver"]] * early + [["driver"]] * (drivers - early)
    rounds += [["worker"]] * (kills - drivers - early)
    rng.shuffle(rounds)
    victims = [victim for each in rounds for victim in each]
    apart = (1 - SHARE_TO_SPARE) * trials / kills
    return [(victim, int(n * apart) + rng.randint(1, 2)) for n, victim in enumerate(victims)]


def optuna_states(folder: Path) -> Counter[str]:
    url = f"sqlite:///{folder}/optuna.db"
    studies = [
        optuna.load_study(study_name=n, storage=url) for n in optuna.get_all_study_names(url)
    ]
    return Counter(trial.state.name for study in studies for trial in study.trials)


def mlflow_states(folder: Path) -> Counter[str]:
    os.environ.update(QUIET)
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    experiment = client.get_experiment_by_name("small").experiment_id
    runs = client.search_runs([experiment], "tags.level != 'report'", max_results=50_000)
    return Counter(f"{run.data.tags['level']} {run.info.status}" for run in runs)


def write_study(folder: Path, search: str) -> Path:
    """A fifth of the labels are wrong, as a perfect dev score would end a search at once."""
    silence_libraries()
    model = save_model(folder / "tiny-bert", "bert")
    study = efficiency_study(folder, model, **SEARCHES[search])
    for seed, (split, count) in enumerate({"train": 120, "dev": 200, "test": 200}.items()):
        rows = reviews(count, seed)
        for row in rows[::5]:
            row["label"] = "negative" if row["label"] == "positive" else "positive"
        write_rows(folder / f"films-{split}.jsonl", rows)
    return study


def soak(folder: Path, search: str, kills: int, seed: int) -> bool:
    study, rng, started = write_study(folder, search), random.Random(seed), time.monotonic()
    clean = Soak(study, folder / "clean", "--set", "resources.cpu=0.5")
    with clean.driver:
        clean.finish()
    trials, seconds = len(table(clean.out, "trials")), time.monotonic() - started
    unused = clean.done() - trials
    print(f"Clean run: {trials} trials, and {unused} unused ones, in {seconds:.0f} s", flush=True)
    started = time.monotonic()
    soaked = Soak(study, folder / "soaked")
    try:
        for victim, after in schedule(kills, trials, rng):
            soaked.strike(victim, after, rng)
        soaked.finish()
    finally:
        kill(soaked.driver.family())
    print(f"Kills: {dict(soaked.kills)} in {time.monotonic() - started:.0f} s")

    names = sorted(file.stem for file in clean.out.glob("tables/*.csv"))
    differing = [n for n in names if not table(soaked.out, n).equals(table(clean.out, n))]
    print(f"Tables: {len(names) - len(differing)} of {len(names)} equal", *differing)
    agree = not differing
    for name, states in (("Optuna", optuna_states), ("MLflow", mlflow_states)):
        found, expected = states(soaked.out), states(clean.out)
        print(f"{name}: {dict(found)}", "as in the clean run" if found == expected else expected)
        agree &= found == expected
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--search", choices=SEARCHES, default="auto")
    parser.add_argument("--kills", type=int, default=21)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="A new folder to leave both runs in.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch) / "soak").absolute()
        folder.mkdir(parents=True)
        sys.exit(0 if soak(folder, arguments.search, arguments.kills, arguments.seed) else 1)


if __name__ == "__main__":
    main()
