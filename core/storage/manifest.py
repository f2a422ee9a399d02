"""`manifest.json`: what the current study consists of, and where its results lie in the store.

The driver writes it as a run goes on. Status, calibration, the report and the MLflow sync read
nothing else to find results, so earlier versions of the study cannot leak into them.
"""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from oodsweep.core.data.diagnostics import ReadColumns
from oodsweep.core.errors import InputError
from oodsweep.core.plugins.loading import Plugin
from oodsweep.core.plugins.options import value_text
from oodsweep.core.schema import Schema, Several, T, stored_as
from oodsweep.core.storage.migrations import RUN_FORMAT, upgrade_manifest
from oodsweep.core.storage.store import Store, write_atomically

MANIFEST_FILE = "manifest.json"
OWN_STORE = "store"

Number = int | float
Value = bool | int | float | str
"""The value of a searched setting or option."""
Role = Literal["choice", "final", "fold"]
Rule = Literal["id_dev", "ood_dev", "oracle"]
"""What a cell's trials are chosen on: ID dev, a further OOD set, or the tested set's own dev."""
CHECK = "check"
"""The split of a final cell without a test: a few training rows, for `export` to check itself."""
AS_UNKNOWN = "as_unknown"
"""A final cell's split of its dev rows again, each scored by a fit that lacks the row's class."""
UNKNOWN_TRAIN = "unknown_train"
"""The rows of no class that a cell's scorers learn from. They are not scored under this name."""
TrialState = Literal["running", "complete", "pruned", "failed"]


class SplitRecord(Schema):
    """The rows of one split, such as an ID set's test rows."""

    digest: str
    """The hash of the rows, with which `Store.read_examples` opens them."""
    rows: int
    labels: dict[str, int] = {}
    """How many rows each class has."""


class AuditRecord(Schema):
    """What a person should see of a split before trusting scores on it."""

    example: str
    """One parsed row, cut short."""
    words: dict[str, int]
    """Quantiles of the length in words."""
    duplicates: int
    """Rows that repeat an earlier one, apart from case, spacing and punctuation."""
    shared: dict[str, int] = {}
    """By other split, the rows of this one that occur there too."""
    truncated: dict[str, float] = {}
    """By series, the percentage of a sample that is longer than `max_length`."""


class PairingRecord(Schema):
    """An ID set and an OOD set that it is tested against."""

    id: str
    ood: str
    data: str
    """The split that stands for the OOD set: a key of `Manifest.splits`."""
    collapse: dict[str, str] = {}
    """Predicted classes that count as another label on this set, as on HANS."""
    source: str | None = None
    """The data entry that both sets were made from, by its `leave_out` or `shifts`."""
    shift: str | None = None
    """A sentence on how they were made, which starts with "Natural" or "Synthetic"."""
    domain: str | None = None
    """The value of `leave_out` that the OOD set has."""


class Range(Schema):
    """An interval from which a search draws values, on a log scale if `log` is set."""

    low: Number
    high: Number
    log: bool = False
    integer: bool | None = None
    """Set by planning for a method's option that takes whole numbers."""


ListOrRange = Annotated[
    Annotated[Several[T], Field(min_length=1), Tag("<choices>")] | Annotated[Range, Tag("<range>")],
    Discriminator(lambda value: "<range>" if isinstance(value, dict | Range) else "<choices>"),
]


class TrialRecord(Schema):
    """One trial of a cell's search: its parameters, and how it ended."""

    number: int
    """The trial's number in its Optuna study."""
    key: str
    params: dict[str, Value]
    """The searched hyperparameters."""
    state: TrialState
    dev_score: float | None = None
    """The study's metric on ID dev in percent; in a detection study, the ID dev loss."""
    seconds: float | None = None
    error: str | None = None
    device: str | None = None
    precision: str | None = None
    layout: str | None = None
    """Where and how it ran: the device's name, `fp32` or the like, and the engine's ranks."""


class OutputRecord(Schema):
    """Per-example outputs of one pass of a cell's model over one split.

    | `name` | Columns |
    |---|---|
    | `prediction` | `prediction`: a class name or an answer |
    | `logits` | `logits`, `features`: the classifier's output and input, as matrices |
    | `features` | `features`: mean-pooled hidden states, as a matrix |
    | `masked_loss` | `loss` |
    | `reconstruction` | `mse`, `ce`: means over tokens at `t`; `tokens`: their number |
    | `restoration` | `token`, `restored`: lists of token strings at `t`, without special tokens |
    | `vocabulary` | `token`: lists of token strings, without special tokens |
    | `generation` | `text`; `nll` (summed) and `tokens` under the judge; the same for the split's
    own text as `real_text`, `real_nll`, `real_tokens`. One row a sample, not an example |
    """

    name: str = stored_as("probe")
    data: str
    """A key of `Manifest.splits`."""
    s: int | None = None
    options: dict[str, Any] = {}
    """The options of the pass, such as diffusion's `t`."""
    file: str
    """The store file, which `Store.read_columns` opens."""


class ChoiceRecord(Schema):
    """The trial that a selection rule chose in a cell. An oracle chooses once for each OOD set."""

    rule: Rule
    trial: int
    outputs: list[OutputRecord]
    """That trial's predictions for the test sets that the choice is for."""


class TermRecord(Schema):
    """One scorer of a detector, with its weight in the sum."""

    scorer: str = stored_as("signal")
    """A key of `CellRecord.scorers`."""
    weight: float


class VariantRecord(Schema):
    """One setting of a detector: a weighted sum of a cell's scorers."""

    detector: str
    s: int | None = None
    options: dict[str, Any] = {}
    """Those that tell it from the detector's other settings, such as `t` and `lambda`."""
    terms: list[TermRecord]
    standardise: bool = False
    """Whether each term is standardised on ID dev before it is weighted."""


class ScorerRecord(Schema):
    """How a scorer's scores were made, so that an export can make more."""

    kind: str
    """The name of its class."""
    settings: dict[str, Any]
    weights: str | None = None
    """The store file of the trained weights."""
    reference: str | None = None
    """The digest of the examples that it is fitted on."""
    unknown: str | None = None
    """The digest of the examples of no class that it is fitted on too."""


class CellRecord(Schema):
    """One cell: a model and method on one ID set, at one size and seed, with its search."""

    name: str
    """Unique, and the name of the cell's Optuna study."""
    id: str
    model: str
    """The model's display name; `none` for detectors without one."""
    checkpoint: str | None = None
    revision: str | None = None
    parameters: int | None = None
    method: str
    series: str
    """The display name of the model with this method."""
    size: int
    seed: int
    shots: int | None = None
    """The examples for each class, if the study gives them in place of sizes."""
    options: dict[str, Any] = {}
    """The method's options that tell this cell from others, such as `noise` and `beta`."""
    role: Role | None = None
    """Set only where held-out classes are drawn at random. Detectors are chosen with the `choice`
    cell, and the `final` cell trains on all classes. Neither has a part in the test scores."""
    fold: int | None = None
    """The number of a cell with the role `fold`, which is trained without that fold of the rows."""
    cross_fitted: bool = False
    """Whether its dev split has training rows. Each is then scored by a fit that left it out: in
    the cell's own scoring job, or by its `fold` cells if its model learns."""
    unknown: list[str] = []
    """The classes that were drawn to be held out of training, and treated as OOD."""
    splits: dict[str, SplitRecord] = {}
    """Its own rows of the splits that the draw narrows. `Manifest.split` looks here first."""
    steps: int | None = None
    """The winner's optimiser steps, if it took any."""
    dev_rows: int = 0
    settings: dict[str, Value] = {}
    """The training settings, which a trial's `params` override."""
    space: dict[str, list[Value] | Range] = {}
    budget: int = 0
    """How many trials its search has in all."""
    tuned: list[str] = []
    """The parameters that the automatic search finds."""
    capped: Literal["budget", "chance"] | None = None
    """Why that search stopped short: its budget ran out, or no setting was better than chance."""
    shortlisted_by: str | None = None
    """With transfer, the name of the cell whose ranking chose this one's settings."""
    inherited: int = 0
    """How many of its trials were taken over from a narrower search space."""
    state: Literal["pending", "done", "failed"] = "pending"
    error: str | None = None
    trials: list[TrialRecord] = []
    winner: int | None = None
    """The `number` of the best trial. It and those below are set once the cell is done."""
    outputs: list[OutputRecord] = []
    choices: list[ChoiceRecord] = []
    """What each selection rule chose. It is empty in a study that has only ID dev to choose on."""
    scorers: dict[str, dict[str, str]] = stored_as("signals", default={})
    """Scorer, then split, to a store file with the column `score`, where higher means OOD."""
    variants: list[VariantRecord] = []
    files: list[str] = []
    """Other store files that the cell uses: its subsamples, and what its scorers are fitted on."""
    config: dict[str, Any] | None = stored_as("recipe", default=None)
    """The cell's `ModelConfig`, whose model is at `checkpoint`."""
    weights: str | None = None
    """The store file of the winner's last scored weights."""
    definitions: dict[str, ScorerRecord] = {}
    """By the keys of `scorers`."""

    @property
    def title(self) -> str:
        """How messages name the cell."""
        shown = (f" {name}={value_text(value)}" for name, value in self.options.items())
        variety = "".join(part for part in shown if part not in self.series)
        number = "" if self.fold is None else f" {self.fold}"
        role = f" ({self.role}{number})" if self.role else ""
        return f"{self.id} {self.series}{variety} n={self.size} seed={self.seed}{role}"

    @property
    def best(self) -> TrialRecord | None:
        """The winning trial, once the cell is done."""
        return next((trial for trial in self.trials if trial.number == self.winner), None)


class DetectionRecord(Schema):
    """What calibration and the report need to know of a detection study."""

    ood_dev: str | None = None
    """The split that settings are chosen with: a key of `Manifest.splits`."""
    acceptance: float = 95.0
    """The percentage of ID dev that the threshold accepts."""
    ensemble: bool = False
    score: Literal["mse+ce", "ce"] = "mse+ce"
    """What counts as the reconstruction loss."""
    quote_paper: bool = False
    """Whether the report shows the diffusion paper's published numbers beside its own."""


class Manifest(Schema):
    """A study as it was planned, and how far each of its cells has got."""

    format: int = RUN_FORMAT
    name: str
    kind: Literal["efficiency", "detection"]
    task: str = "classification"
    metric: str | None = None
    scoring_plugins: list[Plugin] = []
    """The plug-ins that register the task or one of its metrics. The report needs their code."""
    baseline: str | None = None
    """The series that others are compared with, in an efficiency study."""
    select: list[Rule] = ["id_dev"]
    """The selection rules. The first chooses each cell's winner."""
    axes: Literal["logit", "probit"] = "logit"
    target: float | None = None
    """The ID score for which the report says how many labels it takes."""
    detection: DetectionRecord | None = None
    store: str = OWN_STORE
    """A URI, or a path from the run folder."""
    splits: dict[str, SplitRecord]
    """By `<set>/<split>`. Every ID set has `train`, `dev` and `test`."""
    by_position: list[str] = []
    """The ID sets that are split as runs of formats 1 and 2 were: by the rows' places in the file,
    and with a final model that learns from train alone. A run keeps that while its data stays."""
    audit: dict[str, AuditRecord] = {}
    """By the keys of `splits`."""
    spellings: dict[str, dict[str, str]] = {}
    """By ID set, each class as the user's files write it."""
    columns: dict[str, ReadColumns] = {}
    """By ID set, the columns that its training data was read from."""
    pairings: list[PairingRecord]
    cells: list[CellRecord]
    notes: list[str] = []
    """How the data was read, and other choices made for the user."""
    warnings: list[str] = []
    study: dict[str, Any] = {}
    """The resolved study file."""
    study_file: str | None = None
    """Where it was read from, as a path from the run folder."""
    default_sampler: Literal["auto", "given"] = "given"
    """What a study that names no sampler gets in this folder, for as long as the folder lasts."""
    versions: dict[str, str] = {}

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        """A run folder's manifest. Raises `InputError` if it is missing, damaged or too new."""
        try:
            return cls.parse((folder / MANIFEST_FILE).read_bytes(), str(folder / MANIFEST_FILE))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is not a run folder: it has no {MANIFEST_FILE}.") from None

    @classmethod
    def parse(cls, text: bytes, origin: str) -> "Manifest":
        """A manifest of any format, from its JSON. `origin` names its file in errors."""
        try:
            return cls.model_validate(upgrade_manifest(json.loads(text), origin))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{origin} is damaged, or is not an oodsweep manifest. If it is a run's, delete it "
                "and run the study again, with the same --store if it had one. Finished work is "
                "reused."
            ) from error

    @property
    def is_finished(self) -> bool:
        """Whether every cell is done or has failed."""
        return all(cell.state != "pending" for cell in self.cells)

    def has_same_study(self, other: "Manifest") -> bool:
        """Whether both have the same settings and data, however far each run has got."""
        dump = partial(Manifest.model_dump, mode="json", include={"study", "splits"})
        return dump(self) == dump(other)

    def folds_of(self, cell: CellRecord) -> list[CellRecord]:
        """The `fold` cells, if any, whose dev rows make up a final cell's, in that order."""
        same = ("id", "model", "method", "options", "size", "shots")
        return [
            other
            for other in (self.cells if cell.role == "final" else ())
            if other.role == "fold" and all(getattr(other, x) == getattr(cell, x) for x in same)
        ]

    def split(self, name: str, cell: CellRecord) -> SplitRecord:
        """The rows of a split that a cell was scored on, which its draw may have narrowed."""
        return cell.splits.get(name) or self.splits[name]

    def save(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST_FILE, self.model_dump_json().encode())

    def open_store(self, folder: Path) -> Store:
        """The store of the run in `folder`."""
        return open_store(folder, self.store)


def open_store(folder: Path, location: str) -> Store:
    """The store at a URI, or at a path from the run folder."""
    return Store(location if "://" in location else folder.absolute() / location)
