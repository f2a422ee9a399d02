"""Label words, as tokens."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import regex

from oodsweep.core.errors import InputError
from oodsweep.core.methods.prompt.templates import Prompt, tokens_within

Word = tuple[int, ...]

_UNSPACED = regex.compile(r"[\p{Line_Break=ID}\p{Line_Break=CJ}\p{Line_Break=SA}]")
"""The letters of scripts that put no space between words, such as Chinese, Japanese and Thai."""


def is_unspaced(prompt: Prompt) -> bool:
    """Whether the label words join the text before them."""
    before = prompt.template.partition("{mask}")[0]
    return not before.endswith(" ") and any(map(_UNSPACED.match, prompt.words.values()))


def word_ids(
    prompt: Prompt, classes: Sequence[str], tokenizer: Any, model: str, space: bool = True
) -> list[Word]:
    """The tokens of each class's word, as it stands after a space, or else within a text."""
    found: list[Word] = []
    for word in (prompt.words[name] for name in classes):
        spaced = tokenizer(f" {word}", add_special_tokens=False)["input_ids"]
        ids = tuple(spaced if space else tokens_within(tokenizer, word))
        if not word.strip() or not ids or tokenizer.unk_token_id in ids:
            raise InputError(
                f"The label word '{word}' must consist of known tokens, and '{model}' reads it as "
                f"{tokenizer.convert_ids_to_tokens(list(ids))}. Choose another in `prompt.words`."
            )
        if ids in found:
            raise InputError(f"Two labels have the same word, '{word}', for '{model}'.")
        found.append(ids)
    return found


def refuse_prefixes(words: dict[Word, str], model: str) -> None:
    """To a model that reads from left to right, a word is likelier than any that it begins."""
    for short, long in permutations(words, 2):
        if long[: len(short)] == short:
            raise InputError(
                f"For '{model}', the label word '{words[long]}' begins with '{words[short]}', and "
                "so could never be the likelier. Choose another in `prompt.words`."
            )
