"""An export is kept only if, loaded afresh, it gives what the sweep stored."""

from pathlib import Path

import numpy as np

from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated, StoredScores
from oodsweep.core.errors import OodsweepError
from oodsweep.core.export.predictor import Predictor
from oodsweep.core.manifest import CellRecord

ROWS = 32
"""Of ID test, evenly spaced. The choice has been made by now."""


def check_export(run: Run, chosen: CellRecord | Calibrated, folder: Path) -> int:
    """Returns the number of rows compared."""
    split, predictor = f"{chosen.id}/test", Predictor(folder)
    count = run.manifest.splits[split].rows
    rows = np.unique(np.linspace(0, count - 1, ROWS).round().astype(int))
    examples = run.examples(split).take(rows)
    if isinstance(chosen, Calibrated):
        assert predictor.detector is not None
        scorers = StoredScores(run.manifest, run.store)
        stored = [scorers.read(term.key, split) for term in chosen.terms]
        fresh, _ = predictor.detector.measure(examples.text)
    else:
        file = next(o.file for o in chosen.outputs if (o.name, o.data) == ("prediction", split))
        name = "score" if predictor.record.kind == "qa" else "logits"
        stored, fresh = [run.store.read_columns(file)[name]], [predictor.outputs(examples)[name]]
    for before, now in zip(stored, fresh, strict=True):
        # Other batches and other hardware round float32 differently.
        if not np.allclose(now, before[rows], rtol=1e-4, atol=1e-6 + 0.01 * before.std()):
            raise OodsweepError(
                f"The export does not reproduce the sweep's scores on {split}: they differ by up "
                f"to {np.abs(now - before[rows]).max():.3g}. Nothing was written. If oodsweep or "
                "transformers has changed since the run, run the study into a new folder."
            )
    return len(rows)
