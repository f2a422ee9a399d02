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
        (["01", "1", "2"], "'01', '1' are read as different classes"),
        (["0", "2", "2,0", "0,2"], "'2,0', '0,2' is not one label"),
        (["0", "1", "0,2"], "'0,2' is not one label"),
        (["fee", "Fee | Card", "card"], "'Fee | Card' is not one label"),
        (["['a', 'b']", "['c']"], "is not one label"),
        ([f"{n / 7:.2f}" for n in range(20)] * 2, "looks like a regression target"),
        ([str(n * n) for n in range(20)], "looks like a regression target"),
        (["a"] * 5 + ["b"] * 5 + ["lable"], "only one row each has 'lable'"),
    ],
)
def test_doubtful_labels_warn(write, load, written, warning):
    write("a.csv", file_of(written))
    (given,) = load({"test": "a.csv"}, role="ood").warnings
    assert warning in given


@pytest.mark.parametrize(
    "written",
    [["fees, charges", "cards"], ["1,0", "0,0"], [str(n) for n in range(77)] * 2, ["01", "02"]],
)
def test_ordinary_labels_do_not_warn(write, load, written):
    write("a.csv", file_of(written))
    assert load({"test": "a.csv"}, role="ood").warnings == []


def test_a_list_of_labels_is_no_decimal_number(write, load):
    write("a.csv", file_of(["0", "2", "2,0"]))
    assert load({"test": "a.csv"}, role="ood").splits["test"].label == ["0", "2", "2,0"]
    assert load({"test": "a.csv", "labels": [0, 2]}, role="ood").splits["test"].label == ["0", "2"]


def test_leading_zeros_count_only_where_a_split_has_both_forms(write, load):
    for name, labels in [("both", ["01", "1"]), ("padded", ["01", "02"]), ("plain", ["1", "2"])]:
        write(f"{name}.csv", file_of(labels))

    def labels(train, test, **more):
        entry = {"train": f"{train}.csv", "dev": f"{train}.csv", "test": f"{test}.csv", **more}
        splits = load(entry).splits
        return splits["train"].label, splits["test"].label

    assert labels("padded", "plain") == (["1", "2"], ["1", "2"])
    assert labels("plain", "padded", labels={"01": "a", 2: "b"}) == (["a", "b"], ["a", "b"])
    assert labels("both", "padded") == (["01", "1"], ["01", "02"])
    assert labels("both", "padded", labels={"01": "a", 1: "b"}) == (["a", "b"], ["a"])
    with pytest.raises(InputError, match="name the classes"):
        match(("01", "1"), "1")


def test_a_set_knows_how_its_files_spell_each_class(write, load):
    write("a.csv", file_of(["card fee", "Card Fee", "Card Fee ", "Card Fee", "007", "X"]))
    entry = {"test": "a.csv", "labels": {"card fee": "card fee", "007": "007", "x": "other"}}
    spellings = load(entry, role="ood").spellings
    assert spellings == {"card fee": "Card Fee", "7": "007", "other": "other"}
