"""What a task declares: its targets, head, loss, decoding, chance level and stratification."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from statistics import median_low
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.names import label_name, listed
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable
from oodsweep.core.errors import InputError
from oodsweep.core.logistic import fit_logistic
from oodsweep.core.metrics import Metric, Predictions
from oodsweep.core.plugins.loading import describe, plugin_of
from oodsweep.core.plugins.registry import Registry
from oodsweep.core.tasks.word_counts import LOGISTIC, WordCounts

if TYPE_CHECKING:
    from torch import Tensor


class Task:
    """What a model predicts from a text, and how that is learnt and judged.

    A new task sets `name` and `metric`, and writes `row_losses` and `decode`. The defaults of the
    other hooks suit one number for each text. `finetune`, `lora` and `linear_probe` can then do
    the task. The report imports tasks too, so ours import torch only in the hooks that need it.

    Attributes:
        name: What a study's `task` calls it.
        metric: The metric that ranks trials, unless the study names another.
        has_classes: Whether each example has one class, in `Examples.label`. The reader then finds
            and cleans the labels itself, sets are matched by class names, and `shots` applies.
        has_labels: Whether targets hold named labels in some other way, so that a data entry's
            `labels` applies through `labels_of` and `renamed`.
        has_threshold: Whether `decode` gets logits less a threshold, which is chosen on dev from
            `thresholds` and is stored with the weights.
        head: How the names of transformers' model classes for this task end.
        problem_type: What transformers calls the task, so that its pipeline reads an export right.
        target_columns: The column names to look for, if the study sets no `label`.
        pair_is_context: Whether the second text is a long context that several examples share. It
            is then read whole, and its examples stay together in splits and in intervals.
        uses_text_head: Whether one linear head on the whole text can do the task. Methods that
            leave loss and decoding to the task, such as `finetune` and `lora`, need this.
        methods: Methods that stand in for others in this task, such as `span` for `finetune`.
        networks: For methods of ours that need another network in this task, its "module:Class".
        text_format: The `format` of text files other than CSV and JSON, unless the entry sets one.
        result_columns: What an export's `predict` returns, with each column's pandas type.
        card_summary: A sentence for an export's model card on what the model does.
    """

    name: ClassVar[str]
    metric: ClassVar[str]
    has_classes: ClassVar[bool] = False
    has_labels: ClassVar[bool] = False
    has_threshold: ClassVar[bool] = False
    head: ClassVar[str] = "ForSequenceClassification"
    problem_type: ClassVar[str | None] = None
    target_columns: ClassVar[Sequence[str]] = ("label", "target", "score", "rating")
    pair_is_context: ClassVar[bool] = False
    uses_text_head: ClassVar[bool] = True
    methods: ClassVar[Mapping[str, str]] = {}
    networks: ClassVar[Mapping[str, str]] = {}
    text_format: ClassVar[str | None] = None
    result_columns: ClassVar[Mapping[str, str]] = {"prediction": "float64"}
    card_summary: ClassVar[str] = "It gives each text a prediction."

    @property
    def reads_whole(self) -> bool:
        """Whether a text longer than `max_length` is read in windows, and not cut."""
        return self.pair_is_context or not self.uses_text_head

    def prepared(self, table: RawTable, spec: DataSpec) -> RawTable:
        """Rearrange a file's table before its columns are chosen. The reader calls it first."""
        return table

    def parse(self, cell: Any) -> Any:
        """Turn one cell of the label column into a target. `read` calls it on non-empty cells.

        Args:
            cell: A string from a text file, or any JSON value from a typed one.

        Returns:
            Any JSON value. It is kept in `Examples.target`.

        Raises:
            ValueError: If the cell is no valid target. The user is told its row.
        """
        if not np.isfinite(number := float(cell)):
            raise ValueError("it is not a finite number")
        return number

    def target_column(self, table: RawTable, label: str | None) -> str:
        """The column that the study's `label` names, or else the one among `target_columns`."""
        found = [table.find(label, "label")] if label else table.named(self.target_columns)
        if len(found) != 1:
            raise table.diagnostics.error(
                f"the task {self.name} needs one column of targets. Set `label` to one of "
                f"{listed(found or table.columns)}."
            )
        return found[0]

    def read(self, table: RawTable, column: str, texts: Examples) -> dict[str, list[Any]]:
        """Read a file's targets. The reader calls it for every file, unless `has_classes`.

        Args:
            table: The file's raw columns.
            column: The name of the column that holds the targets.
            texts: The texts that were read from the table.

        Returns:
            Further fields of `Examples`, by name. Rows whose target is None are dropped later.
        """
        targets = []
        for row, cell in enumerate(table.columns[column], 1):
            is_empty = cell is None or cell != cell or not str(cell).strip()
            try:
                targets.append(None if is_empty else self.parse(cell))
            except Exception as error:
                raise table.diagnostics.error(
                    f"'{column}' of row {row:,} is {str(cell)[:40]!r}, which the task "
                    f"{self.name} cannot read: {describe(error)}."
                ) from error
        return {"target": targets}

    def labels_of(self, target: Any) -> Sequence[str]:
        """The labels in one target. The reader calls it if `has_labels`."""
        raise NotImplementedError(f"The task '{self.name}' must write `labels_of`.")

    def renames(self, given: Mapping[str, str]) -> Mapping[str, str]:
        """The part of a data entry's `labels` that `renamed` is to apply. By default all of it."""
        return given

    def renamed(self, target: Any, names: Mapping[str, str]) -> Any:
        """One target with new names for its labels, and without those that `names` lacks."""
        raise NotImplementedError(f"The task '{self.name}' must write `renamed`.")

    def check_set(self, train: Examples, other: Examples, metric: Metric) -> None:
        """Refuse an OOD set that the study's metric cannot score. Planning calls it.

        Raises:
            InputError: With the reason, which follows the names of the two sets.
        """

    def strata(self, examples: Examples) -> Sequence[Hashable] | None:
        """What splits and subsamples keep in proportion, such as the class. Planning calls it.

        Returns:
            A value for each example, or None to sample without strata.
        """
        return None

    def head_outputs(self, train: Examples) -> Sequence[str]:
        """Name the outputs of the model's head. Planning calls it with all the training examples.

        Returns:
            A name for each output. They become `config.classes`, and the columns of the logits.
        """
        return [self.name]

    def own_outputs(self, labels: Sequence[str], outputs: Sequence[str]) -> Sequence[str]:
        """Name the outputs of a checkpoint's own head, for `as_is`. Planning calls it.

        Args:
            labels: What the checkpoint calls them, in order.
            outputs: What `head_outputs` returned.

        Raises:
            InputError: If that head cannot do the task on this data.
        """
        names = [label_name(label) or "" for label in labels]
        if len(set(names)) < len(names):
            raise InputError(f"its labels {listed(labels)} do not all differ.")
        require_labels(outputs, names, "its head")
        return names

    def target_scale(self, train: Examples) -> tuple[float, float] | None:
        """A mean and a deviation to standardise targets and logits by, before `row_losses`.

        Planning calls it with each cell's training examples. `decode` gets the targets' own scale.
        """
        return None

    def encode_targets(self, examples: Examples, outputs: Sequence[str]) -> np.ndarray:
        """Turn targets into numbers for `row_losses`. A worker calls it once for each split.

        Args:
            examples: Examples that all have a target.
            outputs: What `head_outputs` returned.

        Returns:
            An array of one or two dimensions, with a row for each example.
        """
        return np.array(examples.targets(), dtype=np.float32)

    def row_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Compute the loss. The network calls it at every training step.

        Args:
            logits: The head's outputs as [rows, outputs], in float32.
            targets: These rows of what `encode_targets` returned.

        Returns:
            One loss for each row.
        """
        raise NotImplementedError(f"The task '{self.name}' must write `row_losses`.")

    def decode(self, logits: "Tensor", outputs: Sequence[str]) -> "Tensor | np.ndarray":
        """Turn the head's outputs into predictions. The network calls it on every scored batch.

        Args:
            logits: The head's outputs as [rows, outputs].
            outputs: What `head_outputs` returned.

        Returns:
            One prediction for each row. Metrics get them as `Predictions.predicted`.
        """
        raise NotImplementedError(f"The task '{self.name}' must write `decode`.")

    def thresholds(self, logits: np.ndarray, dev: Examples) -> Sequence[float]:
        """The thresholds to try on dev's logits, if `has_threshold`. A tie goes to the earlier."""
        return [0.0]

    def constant_guess(self, examples: Examples) -> Any:
        """The best prediction for these examples that does not read their text.

        The report calls it for the level of chance and for the trivial baseline.
        """
        return median_low(examples.targets())

    def simple_baseline(self, train: Examples, dev: Examples, metric: Metric) -> list[Any] | None:
        """Predict dev from words alone, without a pretrained model. The report calls it.

        Args:
            train: A cell's training examples.
            dev: Its dev examples. Their targets may be used only as a trial uses them: to choose a
                threshold.
            metric: The study's metric.

        Returns:
            A prediction for each row of dev, or None if there is no such baseline or it is slow.
            By default, a task with classes has logistic regression on TF-IDF, and others have none.
        """
        classes = len(set(train.label or ()))
        counts = WordCounts.of(train.joined(), classes) if classes > 1 else None
        if counts is None:
            return None
        model = fit_logistic(counts(train.joined()), train.label, **LOGISTIC)
        return model.predict(counts(dev.joined())).tolist()

    def guessed(self, examples: Examples) -> Predictions:
        """The constant guess for every example, with logits that favour nothing."""
        outputs = self.head_outputs(examples)
        guesses = [self.constant_guess(examples)] * len(examples)
        return Predictions(guesses, examples, {}, np.zeros((len(examples), len(outputs))), outputs)

    def chance(self, metric: Metric, examples: Examples) -> float:
        """The score in a metric that a model reaches on these examples without reading them."""
        return metric.chance(examples) if metric.chance else metric.score(self.guessed(examples))

    def fitted_loss(self, outputs: int) -> float:
        """The training loss above which the report calls a winner under-trained.

        Args:
            outputs: The number of the head's outputs.

        Returns:
            By default infinity, as nothing is known of the scale of a new task's loss.
        """
        return np.inf

    def scoring_unit(self, dev: Examples) -> str | None:
        """Name the unit that dev is scored in, if not the usual one. It enters stored keys."""
        return None

    def judged(self, predictions: Predictions) -> dict[str, Any]:
        """The columns that `oodsweep.predictions` shows beside each test example."""
        return {"prediction": predictions.predicted}

    def results(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The `result_columns` of an export, from the columns of the `prediction` pass."""
        return {name: outputs[name] for name in self.result_columns}

    def from_result(self, prediction: Any) -> Any:
        """Undo `results` for one cell of `prediction`, so that `evaluate` can score it."""
        return prediction


def require_labels(needed: Collection[str], known: Collection[str], holder: str) -> None:
    """Raise `InputError` unless the labels that `holder` knows include all the needed ones."""
    if missing := [label for label in needed if label not in known]:
        raise InputError(
            f"{holder} has the labels {listed(known)}, and lacks {listed(missing)}. Rename with "
            f"`labels` in the data entry, as in `labels: {{{missing[0]}: NAME, ...}}`."
        )


TASKS: Registry[Task] = Registry("task", "oodsweep.core.tasks")
T = TypeVar("T", bound=type[Task])


def register_task(task: T) -> T:
    """A class decorator that lets a study name a task.

    Args:
        task: A subclass of `Task` with a `name` of its own, and a `metric`.
    """
    if "name" not in vars(task) or not hasattr(task, "metric"):
        raise InputError(f"{task.__name__} needs a `name` of its own, and a `metric`.")
    TASKS.add(task.name, task(), plugin_of(task))
    return task
