"""One text a line, with or without a label in front."""

import re
from collections import Counter

from oodsweep.core.data.formats.decoding import split_lines
from oodsweep.core.data.names import counted, is_number, listed
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import Remarks, Table

FASTTEXT = "__label__"
_TREC = re.compile(r"([A-Z]+):[a-z]+")
_LABEL_WORDS = {"pos", "neg", "positive", "negative", "neutral", "spam", "ham"}


def read_lines(text: str, spec: DataSpec, remarks: Remarks) -> Table:
    numbered = [(number, line.strip()) for number, line in enumerate(split_lines(text), 1)]
    lines = [line for _, line in numbered if line]
    if blank := len(numbered) - len(lines):
        remarks.note(f"skipped {counted(blank, 'blank line')}.")
    firsts = [line.split(maxsplit=1)[0] for line in lines]
    if spec.format == "lines" or not lines:
        return Table({"text": lines}, remarks)
    if spec.format != "labelled_lines":
        odd = {first for first in set(firsts) if not _looks_like_label(first)}
        unlabelled = sum(first in odd for first in firsts)
        if unlabelled > len(lines) / 5 or _are_line_numbers(firsts):
            counts = Counter(firsts)
            if len(counts) <= min(200, len(lines) / 10) and min(counts.values()) > 2:
                remarks.warn(
                    f"every line starts with one of {listed(counts, 5)}. Set `format` to "
                    "`labelled_lines` if those are labels, or to `lines` if they are text."
                )
            remarks.note("one text a line, without labels.")
            return Table({"text": lines}, remarks)
        if unlabelled:
            number, line = next(item for item in numbered if item[1] and item[1].split()[0] in odd)
            raise remarks.error(
                f"most lines start with a label, but line {number} does not: '{line[:40]}'. "
                "Mend it, or set `format` to `lines` or `labelled_lines`."
            )
        remarks.note("each line's first word is its label; `format: lines` keeps it as text.")
    texts = [line[len(first) :].lstrip() for first, line in zip(firsts, lines, strict=True)]
    if several := next((rest for rest in texts if rest.startswith(FASTTEXT)), None):
        raise remarks.error(f"a line has more than one label: '{several[:40]}'. Keep one.")
    names = {first: _label(first) for first in set(firsts)}
    return Table({"label": [names[first] for first in firsts], "text": texts}, remarks)


def _looks_like_label(word: str) -> bool:
    return (
        is_number(word)
        or word.startswith(FASTTEXT)
        or word.lower() in _LABEL_WORDS
        or _TREC.fullmatch(word) is not None
    )


def _are_line_numbers(firsts: list[str]) -> bool:
    distinct = set(firsts)
    return len(distinct) > max(5, 0.9 * len(firsts)) and all(map(is_number, distinct))


def _label(word: str) -> str:
    """TREC's `COARSE:fine` gives the coarse label."""
    return coarse[1] if (coarse := _TREC.fullmatch(word)) else word.removeprefix(FASTTEXT)
