"""An MLflow run as plain values, which can be built without importing MLflow."""

from dataclasses import dataclass, field

KEY_TAG = "oodsweep.key"
"""The tag by which a run is found again, in every later sync."""
NAME_TAG = "oodsweep.name"
"""The name that we last gave a run. If the run has another, a user has renamed it."""
CURVES = ("train_loss", "dev_score")
"""A trial's metrics by step."""


@dataclass(frozen=True)
class Input:
    """A data set that a run used. Its name and digest identify it.

    Attributes:
        name: The split's name, such as `sst2/train`.
        digest: The hash of its examples.
        source: Its file in the store.
        rows: How many examples it has.
        context: What the run used it for: `training`, `validation` or `testing`.
    """

    name: str
    digest: str
    source: str = field(default="", compare=False)
    rows: int = field(default=0, compare=False)
    context: str = field(default="", compare=False)


@dataclass
class Entry:
    """What an MLflow run holds, or should hold.

    Attributes:
        name: Its name, unless a user has given it another.
        status: MLflow's word for it: RUNNING, FINISHED, FAILED or KILLED.
        started: In milliseconds since 1970.
        ended: Likewise, or None while it runs.
        tags: Its tags. An empty text removes a tag.
        params: Its parameters.
        scores: The metrics that have one value.
        curves: The metrics that have a value for each of several steps.
        inputs: The data sets that it used.
        files: Small text artifacts by name. They are written whenever its tags or status change.
        id: MLflow's ID of the run, which is empty until the run exists.
    """

    name: str
    status: str
    started: int
    ended: int | None
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    curves: dict[str, dict[int, float]] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    id: str = ""

    @property
    def key(self) -> str:
        return self.tags[KEY_TAG]
