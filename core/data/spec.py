"""One entry of a study's `data`: where a set is, and how to read it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationError, model_validator

from oodsweep.core.data.names import label_name, number_value, written_name
from oodsweep.core.data.table import cell_text
from oodsweep.core.errors import InputError
from oodsweep.core.schema import Schema, Several

Split = Literal["train", "dev", "test", "ood"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test", "ood")
_FILE = re.compile(
    r"[./~].*|.*\.(csv|tsv|txt|jsonl?|ndjson|ya?ml|gz|bz2|xz|xlsx|parquet)(#.*)?", re.IGNORECASE
)


def looks_like_file(name: str) -> bool:
    """Whether a data entry that is one string is a path, and not a catalogue name or hub id."""
    return _FILE.fullmatch(name) is not None


def _strings(value: Any) -> Any:
    """Lets one value stand for a list of one."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, Path | bool) else item for item in values]


def _renames(value: Any) -> Any:
    """Read `labels` as a map from old names to new. A list keeps its names."""
    if isinstance(value, list | tuple):
        value = {cell_text(label): label for label in value}
    if not isinstance(value, dict):
        return value
    renames: dict[str, str] = {}
    for old, new in value.items():
        key, name = written_name(cell_text(old)), written_name(cell_text(new))
        if key is None or name is None or isinstance(new, list | dict):
            raise ValueError(f"`labels` maps one label to one name, not {old!r} to {new!r}")
        if renames.setdefault(key, name) != name:
            raise ValueError(f"`labels` renames '{key}' twice")
    return renames


Strings = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_strings), Field(min_length=1)
]
Renames = Annotated[dict[str, str], BeforeValidator(_renames), Field(min_length=1)]


class DrawnClasses(Schema):
    """Classes that each seed draws anew to play the unknown."""

    share: float = Field(gt=0, lt=1, description="The share of the classes to draw.")


HoldOut = Annotated[
    Annotated[Strings, Tag("<labels>")] | Annotated[DrawnClasses, Tag("<share>")],
    Discriminator(lambda x: "<share>" if isinstance(x, dict | DrawnClasses) else "<labels>"),
]


class DateShift(Schema):
    """Training on the past, and testing on the future."""

    date: str = Field(description="The column of dates, such as 2024-03-31, or of numbers.")


class DataSpec(Schema):
    """A catalogue name, a hub id, one file, or files by split."""

    source: str | None = Field(
        None, description="A catalogue name or a hub id. Files given beside it replace the hub's."
    )
    config: str | None = Field(None, description="The configuration of a hub data set.")
    revision: str | None = Field(None, description="The revision of a hub data set.")
    splits: dict[Split, str] | None = Field(
        None, description="A hub data set's own name for a split, as in `{test: validation}`."
    )
    train: Strings | None = Field(None, description="Training data: a path, a glob or a list.")
    dev: Strings | None = Field(
        None, description="Data for choosing settings. Default: a seeded tenth of `train`."
    )
    test: Strings | None = Field(
        None, description="Data for the reported score. Default: a seeded fifth of `train`."
    )
    ood: Strings | None = Field(
        None, description="What stands for the set when it is used as OOD. Default: `test`."
    )
    text: Strings | None = Field(
        None, description="The text or question column, by name or number from 1. A list is joined."
    )
    pair: str | None = Field(None, description="The column of the second text, or of the context.")
    label: str | None = Field(
        None,
        description="The label or answer column. `filename` labels rows by their file, and `none` "
        "reads no labels.",
    )
    labels: Renames | None = Field(
        None, description="New names for labels, or a list to keep. Other labels are dropped."
    )
    classes: Literal["as_written", "by_value"] | None = Field(
        None,
        description="Confirms that each label is a class, where labels look like lists or "
        "measurements. `as_written` keeps `1`, `01` and `1.0` apart, and `by_value` merges them.",
    )
    group: str | None = Field(
        None, description="A column of groups, for scores by group and for methods that read them."
    )
    weight: str | None = Field(
        None, description="A column of each row's weight in training, for methods that read it."
    )
    leave_out: str | None = Field(
        None,
        description="A column of domains. Each in turn is the OOD set, after training on the rest.",
    )
    shifts: Several[Literal["typos", "length", "topic"] | DateShift] | None = Field(
        None,
        description="OOD sets to make from this one: `typos`, `length`, `topic`, `{date: COLUMN}`.",
    )
    hold_out: HoldOut | None = Field(
        None,
        description="Labels to remove from every split, or `{share: 0.25}` to draw them by the "
        "seed. Their test rows become an OOD set.",
    )
    unknown: Strings | None = Field(
        None,
        description="Labels that mean 'none of these'. Their rows are no class: in a detection "
        "study they become an OOD set, and a detector with `unknown_weight` learns from them.",
    )
    name_examples: bool | None = Field(
        None,
        description="Where classes are drawn, trains on each class's name too, if it is words.",
    )
    limit: int | None = Field(
        None, gt=0, description="The size of a seeded random sample of each evaluation split."
    )
    format: Literal["table", "json", "lines", "labelled_lines", "documents", "conll"] | None = (
        Field(None, description="How to read text files. Default: from their content.")
    )
    encoding: str | None = Field(None, description="The encoding of text files, such as `cp1251`.")
    delimiter: str | None = Field(
        None, min_length=1, max_length=1, description="The character between a table's columns."
    )
    header: bool | None = Field(None, description="Whether a table's first row names its columns.")
    quoting: bool | None = Field(None, description="Whether quotes in a table enclose fields.")
    quote: str | None = Field(
        None, min_length=1, max_length=1, description='The character that quotes. Default: `"`.'
    )

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {"train" if looks_like_file(value) else "source": value}

    @model_validator(mode="after")
    def _check_dialect(self) -> Self:
        if self.quote and (self.quote.isspace() or self.quote in (self.delimiter, "\\")):
            raise ValueError("`quote` cannot be a space, a backslash or the delimiter")
        return self

    @model_validator(mode="after")
    def _check_shifts(self) -> Self:
        if self.leave_out and self.shifts:
            raise ValueError("`leave_out` and `shifts` each need an entry of their own")
        if sum(isinstance(shift, DateShift) for shift in self.shifts or ()) > 1:
            raise ValueError("`shifts` can have one `date`")
        return self

    @classmethod
    def for_reading(cls, settings: Mapping[str, Any]) -> Self:
        """Make an entry from a command's flags or a function's arguments. None means not given.

        Raises:
            InputError: If a setting is invalid. It names the key.
        """
        given = {key: value for key, value in settings.items() if value not in (None, [])}
        if given.get("delimiter") == "\\t":
            given["delimiter"] = "\t"
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            key = f"`{first['loc'][0]}`: " if first["loc"] else ""
            raise InputError(f"{key}{first['msg'].removeprefix('Value error, ')}.") from None

    @model_validator(mode="before")
    @classmethod
    def _keep_listed_spellings_apart(cls, value: Any) -> Any:
        """A `labels` that lists both `01` and `1` says that they differ."""
        if isinstance(value, dict) and isinstance(value.get("labels"), dict | list | tuple):
            numbers = [number_value(name) for name in _renames(value["labels"])]
            if any(number is not None and numbers.count(number) > 1 for number in numbers):
                return value | {"classes": value.get("classes") or "as_written"}
        return value

    def class_name(self, label: str | None) -> str | None:
        """The class that a label stands for, in a file or in this entry. None if it is empty."""
        name = written_name(label)
        if self.classes == "as_written":
            return name
        number = number_value(name or "") if self.classes == "by_value" else None
        return label_name(name) if number is None else f"{number.normalize():f}"

    @property
    def renames(self) -> dict[str, str]:
        """The new name of each class that `labels` lists."""
        pairs = (self.labels or {}).items()
        return {self.class_name(old) or old: self.class_name(new) or new for old, new in pairs}

    @property
    def label_column(self) -> str | None:
        """The column that `label` names."""
        return None if self.label == "none" else self.label

    @property
    def domain_column(self) -> str | None:
        """The column that `leave_out` or a shift by date names."""
        dates = (shift.date for shift in self.shifts or () if isinstance(shift, DateShift))
        return next(dates, self.leave_out)

    @property
    def is_shifted(self) -> bool:
        """Whether OOD sets are made from it."""
        return bool(self.leave_out or self.shifts)

    @property
    def holds_out(self) -> bool:
        """Whether some classes play the unknown, be they named or drawn."""
        return self.hold_out is not None

    @property
    def held_labels(self) -> tuple[str, ...]:
        """The labels that `hold_out` names."""
        given = self.hold_out if isinstance(self.hold_out, tuple) else ()
        return tuple(self.class_name(label) or label for label in given)

    @property
    def unknown_labels(self) -> tuple[str, ...]:
        """The labels that `unknown` names."""
        return tuple(self.class_name(label) or label for label in self.unknown or ())

    @property
    def held_share(self) -> float | None:
        """The share of the classes that each seed holds out, if they are drawn."""
        return self.hold_out.share if isinstance(self.hold_out, DrawnClasses) else None

    def paths(self) -> dict[str, tuple[str, ...]]:
        """The paths and globs of each split that has any."""
        return {split: given for split in SPLITS if (given := getattr(self, split))}

    def anchored(self, folder: Path) -> Self:
        """The same set, with relative paths starting at `folder`."""
        update = {
            split: tuple(str(folder.absolute() / Path(path).expanduser()) for path in paths)
            for split, paths in self.paths().items()
        }
        return self.model_copy(update=update)
