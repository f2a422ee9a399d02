"""Scores of predicted classes and answers, in percent."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import fsum
from types import MappingProxyType
from unicodedata import category

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.words import is_unspaced, split_characters

_ARTICLES = re.compile(r"\b(a|an|the)\b")
_PUNCTUATION = str.maketrans("", "", string.punctuation)


def task_scores(
    predictions: Sequence[str],
    examples: Examples,
    collapse: Mapping[str, str] = MappingProxyType({}),
) -> dict[str, float]:
    """`f1` and `exact_match` where the examples have answers, else `accuracy` and `macro_f1`.

    `collapse` renames predicted classes before they are compared, as HANS needs.
    """
    if len(predictions) != len(examples):
        raise ValueError(f"Got {len(predictions)} predictions for {len(examples)} examples.")
    if len(examples) == 0:
        raise ValueError("There are no examples to score.")
    if examples.answers is not None:
        return _answer_scores(predictions, examples.answers, _by_characters(examples))
    labels = [label for label in examples.label or [] if label is not None]
    if len(labels) != len(examples):
        raise ValueError(f"{len(examples) - len(labels)} examples have no label to score against.")
    return _class_scores([collapse.get(name, name) for name in predictions], labels)


def _class_scores(predictions: Sequence[str], labels: Sequence[str]) -> dict[str, float]:
    """Macro-F1 is the mean of 2·TP / (predicted + true) over the classes among the labels.

    A class that is only ever predicted costs recall but adds no term, so that all models are
    averaged over the same classes.
    """
    true, predicted = Counter(labels), Counter(predictions)
    hits = Counter(a for a, b in zip(labels, predictions, strict=True) if a == b)
    f1 = [2 * hits[name] / (predicted[name] + count) for name, count in true.items()]
    return {"accuracy": 100 * hits.total() / len(labels), "macro_f1": 100 * fsum(f1) / len(f1)}


def counts_characters(examples: Examples) -> bool:
    """Whether the F1 of any of these questions is over characters."""
    return examples.answers is not None and any(_by_characters(examples))


def _by_characters(examples: Examples) -> list[bool]:
    """The context decides, so that an answer and its prediction are split in the same way."""
    contexts = examples.pair or examples.text
    unspaced = {context: is_unspaced(context) for context in set(contexts)}
    return [unspaced[context] for context in contexts]


def _answer_scores(
    predictions: Sequence[str], answers: Sequence[list[str]], by_characters: Sequence[bool]
) -> dict[str, float]:
    """SQuAD's metrics (Rajpurkar et al. 2016): each the best over the accepted answers.

    A question with no answer that has any word left is answered by the empty string alone.
    """
    f1, exact = [], 0
    for prediction, accepted, unspaced in zip(predictions, answers, by_characters, strict=True):
        guess = _words(prediction, unspaced)
        golds = [words for answer in accepted if (words := _words(answer, unspaced))] or [()]
        exact += guess in golds
        f1.append(max(_overlap(guess, gold) for gold in golds))
    return {"f1": 100 * fsum(f1) / len(f1), "exact_match": 100 * exact / len(f1)}


@lru_cache(maxsize=2**16)  # The same gold answers are scored against every model.
def _words(answer: str, unspaced: bool) -> tuple[str, ...]:
    """Lower case, without ASCII punctuation and English articles.

    In a script without spaces: characters, without any punctuation (Lewis et al. 2020, MLQA).
    """
    plain = answer.lower().translate(_PUNCTUATION)
    if unspaced:
        return tuple(split_characters("".join(x for x in plain if category(x)[0] != "P")))
    return tuple(_ARTICLES.sub(" ", plain).split())


def _overlap(guess: Sequence[str], gold: Sequence[str]) -> float:
    """F1 between two bags of words."""
    if not guess or not gold:
        return float(guess == gold)
    return 2 * (Counter(guess) & Counter(gold)).total() / (len(guess) + len(gold))
