"""What a metric is given, what it declares, and how it is registered."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError, OodsweepError
from oodsweep.core.plugins.loading import Plugin, plugin_of
from oodsweep.core.plugins.registry import Registry


@dataclass(frozen=True)
class Predictions:
    """One model's predictions for some examples. This is the argument of every metric.

    Attributes:
        predicted: A prediction for each example: a class name, an answer, or whatever else the
            task decodes. `collapse` has been applied to it.
        examples: The examples that were predicted.
        collapse: Predicted classes that count as another label on this set. On HANS, both
            `neutral` and `contradiction` count as `non-entailment`.
        logits: The head's raw outputs as [examples, outputs], or None if the model has none.
        classes: The names of the columns of `logits`.
    """

    predicted: Sequence[Any]
    examples: Examples
    collapse: Mapping[str, str] = field(default_factory=dict)
    logits: np.ndarray | None = None
    classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if len(self.predicted) != len(self.examples):
            raise ValueError(
                f"Got {len(self.predicted)} predictions for {len(self.examples)} examples."
            )
        if not len(self.examples):
            raise ValueError("There are no examples to score.")
        if self.collapse:
            collapsed = [self.collapse.get(name, name) for name in self.predicted]
            object.__setattr__(self, "predicted", collapsed)

    @classmethod
    def of(
        cls,
        outputs: Mapping[str, np.ndarray],
        examples: Examples,
        classes: Sequence[str],
        collapse: Mapping[str, str] | None = None,
    ) -> "Predictions":
        """From the columns of a network's `prediction` pass, whose head has these `classes`."""
        logits = outputs.get("logits") if classes else None
        return cls(outputs["prediction"].tolist(), examples, collapse or {}, logits, classes)

    @property
    def targets(self) -> Sequence[Any]:
        """The right answer for each example, in the task's own form."""
        targets = self.examples.targets()
        if missing := targets.count(None):
            raise ValueError(f"{missing} examples have no label to score against.")
        return targets

    @property
    def groups(self) -> Sequence[str]:
        """Each example's value in the `group` column. Only for metrics with `needs_groups`."""
        if self.examples.group is None:
            raise ValueError("These examples have no groups. Declare `needs_groups=True`.")
        return self.examples.group

    def confidence(self) -> np.ndarray:
        """The softmax probability of each predicted class. Collapsed classes add theirs up."""
        assert self.logits is not None
        logits = self.logits.astype(float)
        probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        columns = np.array([self.collapse.get(name, name) for name in self.classes])
        return (probabilities * (np.array(self.predicted)[:, None] == columns)).sum(axis=1)


Compute = Callable[[Predictions], float]


@dataclass(frozen=True)
class Metric:
    """A registered metric. The arguments of `register_metric` describe its fields."""

    name: str
    compute: Compute
    title: str
    task: str | tuple[str, ...] = "classification"
    higher_is_better: bool = True
    range: tuple[float, float] = (0, 100)
    chance: Callable[[Examples], float] | None = None
    needs_groups: bool = False
    needs_logits: bool = False
    is_mean: bool = False
    is_share: bool = False
    lowest_over: Callable[[Examples], Sequence[Hashable]] | None = None
    is_primary: bool = False

    @property
    def tasks(self) -> tuple[str, ...]:
        """The tasks that it scores."""
        return (self.task,) if isinstance(self.task, str) else self.task

    def score(self, predictions: Predictions) -> float:
        """Compute the metric, and raise `OodsweepError` if it leaves its declared range."""
        value, (low, high) = float(self.compute(predictions)), self.range
        if not (math.isfinite(value) and low - 1e-6 <= value <= high + 1e-6):
            raise OodsweepError(
                f"The metric '{self.name}' gave {value:g}, outside its range of {low:g} to "
                f"{high:g}."
            )
        return value

    def is_better(self, score: float, other: float) -> bool:
        """Whether `score` is strictly better than `other`."""
        return score > other if self.higher_is_better else score < other

    def applies_to(self, predictions: Predictions) -> bool:
        """Whether the predictions have the groups or logits that this metric needs."""
        lacks_groups = self.needs_groups and predictions.examples.group is None
        lacks_logits = self.needs_logits and predictions.logits is None
        return not (lacks_groups or lacks_logits)


METRICS: Registry[Metric] = Registry("metric", "oodsweep.core.metrics")


def register_metric(name: str, **declared: Any) -> Callable[[Compute], Compute]:
    """A decorator that lets a study name a function of `Predictions` as its `metric`.

    Workers call the function on ID dev to rank trials. The report calls it on every test set, and
    on parts of them for groups and intervals, so it must cope with rows that lack some class.

    Args:
        name: What studies and tables call the metric.
        **declared: Any of these:

            - `title`: Its name in a sentence. By default `name`, with spaces for underscores.
            - `task`: The task that it scores, or a tuple of several. By default `classification`.
            - `higher_is_better`: False for an error or a loss. By default True.
            - `range`: Its lowest and highest value. Either may be infinite. By default (0, 100).
            - `chance`: A function from examples to the score that guessing gets on them. By default
              this is the score of the task's constant guess, such as the commonest class.
            - `needs_groups`: Whether it reads `Predictions.groups`.
            - `needs_logits`: Whether it reads `Predictions.logits`.
            - `is_mean`: Whether it is a mean over rows, which makes its interval quicker to
              compute.
            - `is_share`: Whether it is a percentage of right answers, and so has a binomial
              interval.
            - `lowest_over`: If it is the lowest accuracy over parts of the rows, a function from
              examples to each one's part. Its intervals then allow for taking a minimum.
            - `is_primary`: Whether tables put it among the task's main metrics.
    """

    def register(compute: Compute) -> Compute:
        try:
            declared.setdefault("title", name.replace("_", " "))
            metric = Metric(name, compute, **declared)
            low, high = metric.range
        except (TypeError, ValueError) as error:
            raise InputError(f"The metric '{name}' is declared wrongly: {error}.") from None
        if not low < high:
            raise InputError(f"The `range` of the metric '{name}' must go from low to high.")
        METRICS.add(name, metric, plugin_of(compute))
        return compute

    return register


def metrics_of(task: str, plugins: Collection[Plugin] = ()) -> dict[str, Metric]:
    """A task's metrics by name: our own, and those that these plug-ins register."""
    return {name: metric for name, metric in METRICS.given(plugins).items() if task in metric.tasks}


def all_metrics(metrics: Mapping[str, Metric], predictions: Predictions) -> dict[str, float]:
    """The score in each of these metrics that applies to the predictions."""
    return {
        name: metric.score(predictions)
        for name, metric in metrics.items()
        if metric.applies_to(predictions)
    }
