import pytest

from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import class_names, match_labels
from oodsweep.core.errors import InputError

NLI = ("contradiction", "entailment", "neutral")


def labelled(*labels):
    return Examples(["text"] * len(labels), label=list(labels))


def match(classes, *labels, name="other"):
    return match_labels(classes, labelled(*labels), id_name="mine", name=name)


def file_of(labels):
    return "text;label\n" + "".join(f"row {i};{label}\n" for i, label in enumerate(labels))


def test_class_names_are_sorted_and_skip_unlabelled_rows():
    assert class_names(labelled("b", None, "a", "b")) == ("a", "b")


def test_two_class_nli_collapses():
    for name in ("non-entailment", "not_entailment"):
        assert match(NLI, "entailment", name) == {"neutral": name, "contradiction": name}
    assert match(NLI, "entailment", "neutral") == {}


def test_labels_never_meet_by_position():
    with pytest.raises(InputError, match=r"'0', '1'.*'negative', 'positive'.*`labels`"):
        match(("negative", "positive"), "0", "1")
    with pytest.raises(InputError, match="cannot be scored"):
        match(("entailment", "non-entailment"), *NLI)


def test_numbers_on_another_scale_are_refused_except_within_a_set():
    with pytest.raises(InputError, match="different scales"):
        match(("0", "1", "2"), "0", "1")
    assert match(("0", "1", "2"), "0", "1", name="mine dev") == {}


@pytest.mark.parametrize(
    ("written", "read_as"),
    [
        (["1", "1.0", " +1 ", "1,0", "1e+00"], ["1"] * 5),
        (["Card  Fee", "card fee ", "ＣＡＲＤ FEE"], ["card fee"] * 3),
        (["1.1", "1.10", "1,000"], ["1.1", "1.10", "1,000"]),
        (["-1", "1"], ["-1", "1"]),
        (["-1", "0", "1"], ["-1", "0", "1"]),
        (["-1", "-1"], [None, None]),
        (["-", "+"], ["-", "+"]),
        (["-", "neutral"], [None, "neutral"]),
        (["0", "1", "NaN", "n/a"], ["0", "1", None, None]),
        (["EU", "NA", "#N/A"], ["eu", "na", None]),
    ],
)
def test_spellings_and_placeholders(read, written, read_as):
    assert read("a.csv", file_of(written))[0].label == read_as


def test_minus_one_is_no_label_in_nli_unless_it_is_listed(read):
    content = "premise,hypothesis,label\n" + "".join(f"a,b,{n}\n" for n in (-1, 0, 1, 2))
    assert read("a.csv", content)[0].label == [None, "0", "1", "2"]
    assert read("a.csv", content, labels=[-1, 0])[0].label[0] == "-1"


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (["-1", "0", "1"], "'-1' is read as a class"),
        (["EU", "NA"], "'na' is read as a class"),
        (["card fee", "card_fee."], "'card fee', 'card_fee.' are read as different classes"),
        (["a"] * 5 + ["b"] * 5 + ["lable"], "only one row each has 'lable'"),
    ],
)
def test_doubtful_labels_warn(write, load, written, warning):
    write("a.csv", file_of(written))
    (given,) = load({"test": "a.csv"}, role="ood").warnings
    assert warning in given
