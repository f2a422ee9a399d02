"""Which of a table's columns hold the text and the label."""

from collections.abc import Sequence
from typing import Any

from oodsweep.core.data.names import SPLIT_NAMES, bare, is_number, label_name, listed
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable
from oodsweep.core.data.words import split_words

_PAIRS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "pair"),
    ("text", "textpair"),
    ("question", "context"),
    ("question", "passage"),
    ("question", "sentence"),
]
# In each list of names, an earlier group wins; two columns from one group are ambiguous.
_TEXTS = [
    ["text"],
    [
        *("sentence", "review", "reviewtext", "message", "utterance", "content", "body"),
        *("comment", "tweet", "document", "question", "query", "description"),
    ],
]
_LABELS = [
    ["label", "labels", "goldlabel", "coarselabel", "labelcoarse"],
    ["class", "category", "intent", "sentiment", "target", "topic", "polarity", "labeltext"],
    ["rating", "overall", "stars"],
]
_IDS = ["id", "idx", "index", "unnamed0"]
KNOWN_NAMES = {name for group in [*_PAIRS, *_TEXTS, *_LABELS, _IDS] for name in group}


def has_known_name(column: str) -> bool:
    return bare(column) in KNOWN_NAMES


def text_columns(table: RawTable, spec: DataSpec) -> tuple[list[str], str | None]:
    """The columns that make up the text, and the one that holds the second of a pair."""
    pair = table.find(spec.pair, "pair") if spec.pair else None
    if spec.text:
        return [table.find(name, "text") for name in spec.text], pair
    for first, second in _PAIRS:
        firsts, seconds = table.named([first]), table.named([second])
        if len(firsts) == len(seconds) == 1 and pair in (None, seconds[0]):
            return firsts, seconds[0]
    taken = {pair, spec.label and table.find(spec.label, "label")}
    free = [column for column in table.columns if column not in taken]
    named = [[column for column in table.named(names) if column in free] for names in _TEXTS]
    found = next(filter(None, named), None) or _likely_texts(table, free)
    if len(found) != 1:
        raise table.diagnostics.error(
            f"which column is the text: {listed(found or table.columns)}? Set `text` to its name "
            "or number (and `pair` to the second of a pair)."
        )
    others = [c for c in free if c not in found and _words(table.columns[c]) >= 4]
    if others:
        table.diagnostics.note(
            f"the text in {listed(others)} is not used; `text` can join columns."
        )
    return found, pair


def label_candidates(table: RawTable, spec: DataSpec, taken: Sequence[str | None]) -> list[str]:
    """The label column, or several if it is ambiguous, or none."""
    if spec.label:
        column = table.find(spec.label, "label")
        if column in taken:
            raise table.diagnostics.error(f"'{column}' cannot be both the text and the label.")
        return [column]
    group = spec.group and table.find(spec.group, "group")
    free = [column for column in table.columns if column not in (*taken, group)]
    for names in _LABELS:
        if found := [column for column in table.named(names) if column in free]:
            return found
    found = [c for c in free if bare(c) not in _IDS and _is_categorical(table.columns[c])]
    if len(found) == 1 and not found[0].startswith("column "):
        table.diagnostics.warn(f"only '{found[0]}' looks like a label; set `label` to confirm it.")
    return found


def _likely_texts(table: RawTable, free: list[str]) -> list[str]:
    if len(free) == 1:
        return free
    words = {column: _words(table.columns[column]) for column in free}
    wordy = [column for column in free if words[column] > 1.5 and bare(column) not in _IDS]
    varied = [column for column in wordy if not _is_categorical(table.columns[column])]
    return varied or wordy


def _spread(values: list[Any]) -> list[Any]:
    """A thousand or so values from all over a column, which may be sorted."""
    return values[:: max(1, len(values) // 1000)]


def _words(values: list[Any]) -> float:
    """The mean number of words with letters in them."""
    texts = [value[:300] for value in _spread(values) if isinstance(value, str) and value]
    words = sum(any(map(str.isalpha, word)) for text in texts for word in split_words(text))
    return words / max(1, len(texts))


def _is_categorical(values: list[Any]) -> bool:
    if any(isinstance(value, list | dict) for value in values):
        return False
    distinct = {name for name in map(label_name, set(values)) if name}
    if not distinct or distinct <= set(SPLIT_NAMES):
        return False
    if len(distinct) <= len(values) / 2:
        return True
    # In a handful of rows labels need not repeat; row numbers count up.
    counts_up = all(map(is_number, distinct)) and len(distinct) == len(values) > 2
    return len(values) < 20 and _words(values) <= 1.5 and not counts_up
