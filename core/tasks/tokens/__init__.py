"""Token classification: the entities of each text, such as its persons and places."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.names import listed
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable
from oodsweep.core.errors import InputError
from oodsweep.core.metrics import Metric, Predictions
from oodsweep.core.tasks.base import register_task, require_labels
from oodsweep.core.tasks.lists import ListTask, list_in
from oodsweep.core.tasks.tokens.tags import (
    OUTSIDE,
    Entity,
    entities_of,
    plain_tag,
    tags_of,
    words_of,
)


@register_task
class Tokens(ListTask):
    """Tags each word. A target is a list of entities, whichever scheme of tags the file has."""

    name = "tokens"
    metric = "entity_f1"
    head = "ForTokenClassification"
    uses_text_head = False
    networks = {
        "finetune": f"{__name__}.network:Tagger",
        "lora": f"{__name__}.network:LoraTagger",
        "linear_probe": f"{__name__}.network:ProbeTagger",
        "as_is": f"{__name__}.network:AsIsTagger",
    }
    text_format = "conll"
    target_columns = ("tags", "ner_tags", "ner", "labels", "label")
    card_summary = "It gives each text a JSON list of its entities, with their places in `text`."

    def prepared(self, table: RawTable, spec: DataSpec) -> RawTable:
        """Join each list of words into a text, and give tags the names that `labels` has."""
        given = [table.find(name, "text") for name in spec.text or () if name != "text"]
        texts = given or table.named(["tokens", "words"]) or table.named(["text", "sentence"])
        if len(texts) != 1 or spec.pair:
            raise table.diagnostics.error(
                f"the task tokens reads one column of words, of {listed(table.columns)}. Set "
                "`text` to it, and no `pair`."
            )
        words, tags = texts[0], self.target_column(table, spec.label)
        # The entry may number whole tags, as in `{0: O, 1: B-PER}`.
        names = {old: new for old, new in spec.renames.items() if old.isdecimal()}
        text = words if given else "text"
        columns = {text if name == words else name: x for name, x in table.columns.items()}
        columns[text] = [
            " ".join("_".join(str(word).split()) or "_" for word in _items(cell) or ())
            for cell in table.columns[words]
        ]
        columns[tags] = [
            cell and [names.get(str(tag), tag) for tag in cell]
            for cell in map(_items, table.columns[tags])
        ]
        return replace(table, columns=columns)

    def parse(self, cell: Any) -> list[str]:
        return [plain_tag(tag) for tag in cell]

    def read(self, table: RawTable, column: str, texts: Examples) -> dict[str, list[Any]]:
        targets = []
        for row, tags in enumerate(super().read(table, column, texts)["target"]):
            text = texts.text[row]
            if tags is not None and len(tags) != len(text.split()):
                raise table.diagnostics.error(
                    f"row {row + 1:,} has {len(text.split())} words and {len(tags)} tags."
                )
            targets.append(tags and entities_of(text, words_of(text), tags))
        return {"target": targets}

    def labels_of(self, target: list[Entity]) -> list[str]:
        return [entity["type"] for entity in target]

    def renamed(self, target: list[Entity], names: Mapping[str, str]) -> list[Entity]:
        return [x | {"type": names[x["type"]]} for x in target if x["type"] in names]

    def renames(self, given: Mapping[str, str]) -> Mapping[str, str]:
        """Numbers stand for whole tags, which `prepared` has named already."""
        return {old: new for old, new in given.items() if not old.isdecimal()}

    def strata(self, examples: Examples) -> list[bool]:
        return list(map(bool, examples.targets()))

    def head_outputs(self, train: Examples) -> list[str]:
        if not self.labels_in(train):
            raise InputError("No training row has an entity. Check `label` and `labels`.")
        return [OUTSIDE, *(f"{place}-{kind}" for kind in self.labels_in(train) for place in "BI")]

    def own_outputs(self, labels: Sequence[str], outputs: Sequence[str]) -> list[str]:
        try:
            tags = self.parse(labels)
        except ValueError as error:
            raise InputError(f"of its labels, {error}.") from None
        needed, known = (sorted({tag[2:] for tag in each} - {""}) for each in (outputs, tags))
        require_labels(needed, known, "its head")
        return tags

    def constant_guess(self, examples: Examples) -> list[Entity]:
        return []

    def simple_baseline(self, train: Examples, dev: Examples, metric: Metric) -> list[list[Entity]]:
        """Give each word its commonest tag in train, and a word that train lacks no entity."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text, entities in zip(train.text, train.targets(), strict=True):
            for word, tag in zip(text.split(), tags_of(words_of(text), entities), strict=True):
                counts[word][tag] += 1
        commonest = {word: tags.most_common(1)[0][0] for word, tags in counts.items()}
        return [
            entities_of(text, words_of(text), [commonest.get(x, OUTSIDE) for x in text.split()])
            for text in dev.text
        ]

    def guessed(self, examples: Examples) -> Predictions:
        return Predictions([[]] * len(examples), examples)


def _items(cell: Any) -> list[Any] | None:
    """A cell's words or tags: a list, one that was written to a text file, or joined by spaces."""
    if cell is None or isinstance(cell, list):
        return cell
    text = str(cell).strip()
    is_list = text.startswith(("['", '["')) or text.strip("0123456789, \n") == "[]"
    return list_in(text) if is_list and text.endswith("]") else text.split() or None
