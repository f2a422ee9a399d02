"""What the common report code needs of an efficiency study. `kinds.Kind` describes each part."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from scipy.special import softmax

from oodsweep.analysis.content import Content
from oodsweep.analysis.efficiency.content import efficiency_content
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.layout import Layout
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import Scale
from oodsweep.analysis.scores import dev_predictions, sets_tested, stored_predictions
from oodsweep.analysis.tables import describe_cell, in_a_cell, in_order
from oodsweep.core.storage.manifest import CellRecord, PairingRecord

TRIAL_OPTIONS = ()


def content(run: Run, layout: Layout) -> Content:
    return efficiency_content(Pool([run], layout=layout))


def dev_scale(run: Run) -> Scale:
    return Scale.of(run.metric)


def predictions(run: Run, on_dev: bool) -> Iterator[Any]:
    def read(cell: CellRecord, test: PairingRecord) -> tuple[Any, ...]:
        found = dev_predictions(run, cell) if on_dev else stored_predictions(run, cell, test)
        rows = range(len(found.examples)) if on_dev else run.scored.numbers(cell.id, test.data)
        columns = run.task.judged(found)
        if run.task.has_classes and found.logits is not None:
            by_class = softmax(found.logits.astype(float), axis=1)
            columns |= {f"probability:{x}": by_class[:, n] for n, x in enumerate(found.classes)}
        return rows, found.examples, columns

    for cell in in_order(run.done):
        setting = {name: in_a_cell(value) for name, value in cell.options.items()}
        for test in sets_tested(run, cell)[: 1 if on_dev else None]:
            names = describe_cell(cell) | {"set": test.ood}
            yield names, setting | {"selected": True}, partial(read, cell, test)
