"""Prompt templates: their form, the built-in ones, and filling them with tokens."""

import string
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field, field_validator

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.schema import Schema

FILTERS: dict[str, Callable[[str], str]] = {
    "": lambda text: text,
    "unpunctuated": lambda text: text.rstrip(".!?,;: "),
    "lowered": lambda text: text[:1].lower() + text[1:],
}


def _parse(template: str) -> list[tuple[str, str | None, str]]:
    return [(text, name, form or "") for text, name, form, _ in string.Formatter().parse(template)]


class Prompt(Schema):
    template: str = Field(
        description="Text with {text}, {mask} and, for pairs, {pair}. {text:unpunctuated} drops "
        "the final punctuation, and {pair:lowered} lowers the first letter."
    )
    words: dict[str, str] = Field(description="For each label, the word that fills the mask.")

    @field_validator("template")
    @classmethod
    def _check_fields(cls, template: str) -> str:
        fields = [(name, form) for _, name, form in _parse(template) if name is not None]
        names = [name for name, _ in fields]
        if names.count("mask") != 1:
            raise ValueError(f"the template needs exactly one {{mask}}, and is '{template}'")
        if "text" not in names:
            raise ValueError(f"the template needs {{text}}, and is '{template}'")
        for name, form in fields:
            if name not in ("text", "pair", "mask") or form not in FILTERS:
                raise ValueError(
                    f"the template has the unknown field '{name}{form and ':'}{form}'; the fields "
                    "are text, pair and mask, and the filters unpunctuated and lowered"
                )
        return template

    @property
    def has_pair(self) -> bool:
        return any(name == "pair" for _, name, _ in _parse(self.template))

    @property
    def ends_with_mask(self) -> bool:
        """Whether nothing but punctuation follows the mask."""
        return not self.template.partition("{mask}")[2].strip(" .!?\"'\n")

    def for_classes(self, classes: Sequence[str]) -> "Prompt":
        """This prompt with the words of these classes alone."""
        words = {label.casefold(): word for label, word in self.words.items()}
        if missing := [name for name in classes if name.casefold() not in words]:
            raise InputError(
                f"The prompt has no word for the label '{missing[0]}'; it has words for "
                f"{', '.join(self.words)}. Rename the labels with `labels`, or give `prompt.words`."
            )
        return Prompt(template=self.template, words={c: words[c.casefold()] for c in classes})


_SENTIMENT = Prompt(
    template="{text} It was {mask}.",
    words=dict.fromkeys(["negative", "neg", "0"], "terrible")
    | dict.fromkeys(["positive", "pos", "1"], "great"),
)
BUILT_IN = {
    "sentiment": _SENTIMENT,
    "nli": Prompt(
        template="{text:unpunctuated}? {mask}, {pair:lowered}",
        words={"entailment": "Yes", "neutral": "Maybe", "contradiction": "No"},
    ),
}
BUILT_IN_CAUSAL = {
    "sentiment": _SENTIMENT,
    "nli": Prompt(
        template="{text}\nQuestion: {pair} True, False, or Neither?\nAnswer: {mask}",
        words={"entailment": "True", "neutral": "Neither", "contradiction": "False"},
    ),
}


def fill(
    prompt: Prompt,
    examples: Examples,
    tokenizer: Any,
    max_length: int,
    *,
    causal: bool,
    mask: list[int] | None = None,
    spare: int = 0,
    space: bool = True,
) -> list[tuple[list[int], int]]:
    """Each example's token ids, and the position whose output predicts the label word.

    Only the user's text is ever truncated, the longer field first. A causal model's input ends
    just before the mask. `mask` replaces the tokenizer's mask token, `spare` tokens are left for
    the rest of a label word, and without `space` the template's text joins what precedes it.
    """
    before, after = special_tokens(tokenizer)
    pieces: list[list[list[int]]] = [[before] * len(examples)]
    fields, mask_piece = [], 0
    for literal, name, form in _parse(prompt.template):
        # A space belongs to the word after it, in vocabularies that mark spaces.
        gap, words = " " * literal.endswith(" "), literal.rstrip(" ")
        [tokens] = _tokens(tokenizer, [words])
        if not space and len(pieces) > 1:
            tokens = tokens_within(tokenizer, words)
        pieces.append([tokens] * len(examples))
        if name == "mask":
            mask_piece = len(pieces)
            if causal:
                break
            pieces.append([[tokenizer.mask_token_id] if mask is None else mask] * len(examples))
        elif name is not None:
            fields.append(len(pieces))
            texts = [gap + FILTERS[form](text) for text in getattr(examples, name)]
            pieces.append(_tokens(tokenizer, texts))
    if not causal:
        pieces.append([after] * len(examples))

    taken = sum(len(piece[0]) for n, piece in enumerate(pieces) if n not in fields)
    room = max_length - taken - spare
    if room < len(fields):
        raise InputError(f"max_length {max_length} leaves no room for text beside the template.")
    filled = []
    for row in map(list, zip(*pieces, strict=True)):
        left = room
        for done, n in enumerate(sorted(fields, key=[len(piece) for piece in row].__getitem__)):
            row[n] = row[n][: left // (len(fields) - done)]
            left -= len(row[n])
        position = sum(map(len, row[:mask_piece])) - causal
        filled.append(([token for piece in row for token in piece], position))
    return filled


def tokens_within(tokenizer: Any, text: str) -> list[int]:
    """The tokens of a text that goes on from another. SentencePiece would open it with a space."""
    for anchor in ("1", "。"):
        alone, joined = _tokens(tokenizer, [anchor, anchor + text])
        if joined[: len(alone)] == alone and tokenizer.unk_token_id not in alone:
            return joined[len(alone) :]
    return _tokens(tokenizer, [text])[0]


def _tokens(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    return tokenizer(texts, add_special_tokens=False, truncation=False)["input_ids"]


def special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The tokens that the tokenizer puts before and after a text."""
    sample = tokenizer("a", return_special_tokens_mask=True)
    plain = [n for n, special in enumerate(sample["special_tokens_mask"]) if not special]
    return sample["input_ids"][: plain[0]], sample["input_ids"][plain[-1] + 1 :]
