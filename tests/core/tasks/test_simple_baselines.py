"""What each task predicts from words alone."""

from oodsweep.core.data.examples import Examples
from oodsweep.core.metrics import METRICS
from oodsweep.core.tasks import TASKS
from oodsweep.core.tasks.tokens.tags import entities_of, words_of


def baseline(name, train, dev):
    return TASKS[name].simple_baseline(train, dev, METRICS[TASKS[name].metric])


def tagged(sentences):
    entities = [entities_of(text, words_of(text), tags.split()) for text, tags in sentences]
    return Examples([text for text, _ in sentences], target=entities)


def test_a_word_gets_its_commonest_tag_and_a_new_word_none():
    train = tagged(
        [("New York", "B-loc I-loc"), ("in York", "O B-per"), ("New York", "B-loc I-loc")]
    )
    dev = tagged([("New York or Rome", "B-loc I-loc O B-loc")])
    assert baseline("tokens", train, dev) == [dev.target[0][:1]]


def test_pairs_are_ranked_by_shared_words_even_if_train_lacks_them():
    train = Examples(["a b", "c d", "e f"], ["a b", "c x", "y z"], target=[5.0, 3.0, 1.0])
    dev = Examples(["p q"] * 3, ["r s", "p s", "q p"], target=[1.0, 3.0, 5.0])
    low, middle, high = baseline("regression", train, dev)
    assert low + 1 < middle < high - 1


def test_a_label_that_every_row_has_is_always_predicted():
    targets = [["all", "fee"], ["all", "card"], ["all"]]
    rows = Examples(["the fee", "the card", "the rest"], target=targets)
    assert baseline("multilabel", rows, rows) == targets


def test_texts_without_words_have_no_baseline():
    rows = Examples(["?", "!"], target=[1.0, 2.0])
    assert baseline("regression", rows, rows) is None
