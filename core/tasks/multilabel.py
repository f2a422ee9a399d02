"""Multi-label classification: any number of labels for each text, also none."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.names import label_name, listed
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable, cell_text
from oodsweep.core.errors import InputError
from oodsweep.core.logistic import fit_logistic
from oodsweep.core.metrics import Metric, Predictions
from oodsweep.core.storage.columns import ragged
from oodsweep.core.tasks.base import register_task
from oodsweep.core.tasks.lists import ListTask, list_in
from oodsweep.core.tasks.word_counts import LOGISTIC, WordCounts

if TYPE_CHECKING:
    from torch import Tensor

_FLAGS = {"1": True, "true": True, "0": False, "false": False, None: False}
"""What the cells of a label's own column may hold. None is an empty cell."""
_ALWAYS = 30.0
"""The baseline's logit for a label that every training row has."""


@register_task
class Multilabel(ListTask):
    """A sigmoid for each label, and one threshold for all of them that is chosen on dev."""

    name = "multilabel"
    metric = "micro_f1"
    problem_type = "multi_label_classification"
    has_threshold = True
    target_columns = ("label", "labels", "tags", "categories", "topics")
    card_summary = "It gives each text a JSON list of the labels above a threshold chosen on dev."

    def prepared(self, table: RawTable, spec: DataSpec) -> RawTable:
        """Where each label has a column of zeros and ones, gather those into a column of lists."""
        if spec.label or table.named(self.target_columns):
            return table
        others = table.named(list(filter(None, [spec.group, spec.weight, spec.domain_column])))
        names = [table.find(name, "labels") for name in spec.labels or ()]
        flags = {}
        for name in names or [name for name in table.columns if name not in others]:
            cells = [label_name(cell_text(cell)) for cell in table.columns[name]]
            strays = set(cells) - set(_FLAGS)
            if strays and (names or ({"0", "1"} <= set(cells) and len(strays) == 1)):
                raise table.diagnostics.error(
                    f"'{name}' holds {listed(sorted(map(str, strays)), 3)}, and a label's column "
                    "holds 0 or 1. Mend it, or list the labels' columns in `labels`."
                )
            if any(cells) and not strays:
                flags[name] = [_FLAGS[cell] for cell in cells]
        if len(flags) < 2:
            return table
        table.diagnostics.note(f"the labels are the columns {listed(flags)}.")
        lists = [list(compress(flags, row)) for row in zip(*flags.values(), strict=True)]
        return replace(table, columns=table.columns | {"labels": lists})

    def parse(self, cell: Any) -> list[str]:
        """Read a list, a list as Python or JSON writes it, or labels joined by `,`, `;` or `|`."""
        if isinstance(cell, dict):
            raise ValueError("list the labels that apply")
        if not isinstance(cell, list):
            text = str(cell_text(cell) if isinstance(cell, float) else cell).strip()
            is_list = text.startswith(("[", "(", "{"))
            cell = list_in(text) if is_list else re.split("[,;|]", text)
        if any(isinstance(item, list | dict) for item in cell):
            raise ValueError("a label is a name or a number")
        labels = list(filter(None, map(label_name, cell)))
        if len(labels) > len(set(labels)) and set(labels) <= set(_FLAGS):
            raise ValueError("list the labels that apply, or give each flag a column of its own")
        return sorted(set(labels))

    def read(self, table: RawTable, column: str, texts: Examples) -> dict[str, list[Any]]:
        """An empty text is a row to which no label applies. A null is a row that is unlabelled."""
        cells: list[Any] = [
            cell.strip() or [] if isinstance(cell, str) else cell for cell in table.columns[column]
        ]
        return super().read(replace(table, columns={column: cells}), column, texts)

    def labels_of(self, target: list[str]) -> list[str]:
        return target

    def renamed(self, target: list[str], names: Mapping[str, str]) -> list[str]:
        return sorted({names[label] for label in target if label in names})

    def strata(self, examples: Examples) -> list[str]:
        """Each example's rarest label, so that small samples have the rare labels too."""
        counts = Counter(chain.from_iterable(examples.targets()))
        return [min(target, key=counts.__getitem__, default="") for target in examples.targets()]

    def head_outputs(self, train: Examples) -> list[str]:
        labels = self.labels_in(train)
        if len(labels) < 2 or all(len(target) == 1 for target in train.targets()):
            raise InputError(
                f"No training row has several of the labels {listed(labels, 5)}. Join a row's "
                "labels with `,`, `;` or `|`, or set `task: classification`."
            )
        return labels

    def encode_targets(self, examples: Examples, outputs: Sequence[str]) -> np.ndarray:
        rows = [[name in target for name in outputs] for target in examples.targets()]
        return np.array(rows, dtype=np.float32)

    def row_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)

    def thresholds(self, logits: np.ndarray, dev: Examples) -> list[float]:
        """Those that predict from a quarter of dev's number of labels to 16 times as many."""
        ranked = np.sort(logits, axis=None)[::-1]
        factors = 2 ** (np.array(sorted(range(-10, 21), key=abs)) / 5)
        counts = np.clip(factors * sum(map(len, dev.targets())), 1, len(ranked) - 1).astype(int)
        return list(dict.fromkeys(((ranked[counts - 1] + ranked[counts]) / 2).tolist()))

    def decode(self, logits: "Tensor", outputs: Sequence[str]) -> np.ndarray:
        return ragged(list(compress(outputs, row)) for row in (logits > 0).tolist())

    def constant_guess(self, examples: Examples) -> list[str]:
        """The commonest labels, as many as give the best micro-F1."""
        counts = Counter(chain.from_iterable(examples.targets())).most_common()
        hits = np.cumsum([0, *(count for _, count in counts)])
        best = np.argmax(hits / (np.arange(len(hits)) * len(examples) + max(hits[-1], 1)))
        return sorted(label for label, _ in counts[:best])

    def simple_baseline(self, train: Examples, dev: Examples, metric: Metric) -> list[Any] | None:
        """A logistic regression on TF-IDF for each label, with one threshold chosen on dev."""
        labels = self.labels_in(train)
        counts = WordCounts.of(train.joined(), len(labels))
        if counts is None or len(labels) * len(dev) < 2:
            return None
        known, new = counts(train.joined()), counts(dev.joined())
        logits = np.full((len(dev), len(labels)), _ALWAYS)
        for number, applies in enumerate(self.encode_targets(train, labels).T):
            if not applies.all():
                logits[:, number] = fit_logistic(known, applies, **LOGISTIC).decision_function(new)
        candidates = (
            [list(compress(labels, row)) for row in logits > threshold]
            for threshold in self.thresholds(logits, dev)
        )
        best = max if metric.higher_is_better else min
        return best(candidates, key=lambda guesses: metric.score(Predictions(guesses, dev)))

    def chance(self, metric: Metric, examples: Examples) -> float:
        """The better of the constant guess and of every label, which is best in macro-F1."""
        guessed = self.guessed(examples)
        every = replace(guessed, predicted=[self.labels_in(examples)] * len(examples))
        scores = [metric.score(guessed), metric.score(every)]
        return max(scores) if metric.higher_is_better else min(scores)

    def guessed(self, examples: Examples) -> Predictions:
        labels, guesses = self.labels_in(examples), [self.constant_guess(examples)] * len(examples)
        return Predictions(guesses, examples, {}, np.zeros((len(examples), len(labels))), labels)
