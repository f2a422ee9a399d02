"""Running one trial: train, keep snapshots, and score on ID dev."""

import math
import time
from collections.abc import Callable, Collection
from statistics import fmean

from oodsweep.core.store import Store
from oodsweep.core.training.engine import Engine
from oodsweep.core.training.inference import dev_score
from oodsweep.core.training.inputs import load_inputs
from oodsweep.core.training.loop import train
from oodsweep.core.training.weights import save_weights
from oodsweep.core.trials import Snapshots, Trial, TrialResult, is_better, snapshots_file

CURVE_POINTS = 50
CHECKS = (0.25, 0.5, 0.75)
"""The shares of training after which a trial may be pruned."""


def fit(
    trial: Trial,
    engine: Engine,
    store: Store,
    *,
    keep: Collection[int] = (),
    beat: float | None = None,
    should_prune: Callable[[list[float]], bool] | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> TrialResult:
    """Run a trial, and store the weights at the steps in `keep`, or else the last ones.

    The last weights are not written if the dev score is worse than `beat`.
    """
    started = time.time()
    dev = load_inputs(store, trial.recipe, trial.dev)
    losses: dict[int, float] = {}
    checks: dict[int, float] = {}
    files: dict[int, str] = {}
    step = total = 0

    def finish(score: float, pruned: bool = False) -> TrialResult:
        store.write_record(snapshots_file(trial.key), Snapshots(files=files, steps=total))
        return TrialResult(
            state="pruned" if pruned else "complete",
            dev_score=score,
            steps=step,
            losses=losses,
            checks=checks,
            started=started,
            seconds=time.time() - started,
        )

    if trial.settings is None or trial.train is None:
        return finish(dev_score(engine, *dev))

    _, rows = load_inputs(store, trial.recipe, trial.train)
    total = trial.settings.total_steps(len(rows["input_ids"]))
    check_steps = {math.ceil(share * total) for share in CHECKS} - {total}
    recent: list[float] = []
    for step, loss in train(engine, rows, trial.settings, trial.recipe.seed):
        recent.append(loss)
        if step % math.ceil(total / CURVE_POINTS) == 0 or step == total:
            losses[step], recent = fmean(recent), []
        if should_prune and step in check_steps:
            checks[step] = dev_score(engine, *dev)
            if should_prune(list(checks.values())):
                return finish(checks[step], pruned=True)
        if step in keep and step < total:
            files[step] = save_weights(store, trial.key, engine.weights())
        on_progress(step / total)

    score = dev_score(engine, *dev)
    beaten = beat is not None and is_better(beat, score, trial.recipe)
    if not beaten and (total in keep or not keep):
        files[total] = save_weights(store, trial.key, engine.weights())
    return finish(score)
