import itertools

import pytest

from oodsweep.analysis.scale import PERCENT, Scale
from oodsweep.analysis.search.edges import edge_warnings
from oodsweep.analysis.search.history import history_figure
from oodsweep.analysis.search.importance import importance_table
from oodsweep.core.storage.manifest import CellRecord, Manifest, Range, TrialRecord


def cell(trials, space, winner=0, seed=0):
    records = [
        TrialRecord(number=number, key="k", params=params, state="complete", dev_score=score)
        for number, (params, score) in enumerate(trials)
    ]
    names = {"name": str(seed), "id": "a", "model": "m", "method": "finetune", "series": "m"}
    return CellRecord(
        **names, size=8, seed=seed, space=space, state="done", trials=records, winner=winner
    )


def manifest(*cells, kind="efficiency"):
    return Manifest(name="x", kind=kind, splits={}, pairings=[], cells=list(cells))


def won_by(value, space, seed=0, other_score=1.0):
    return cell([({"lr": value}, 2.0), ({"lr": 0.002}, other_score)], {"lr": space}, seed=seed)


@pytest.mark.parametrize(
    ("value", "space", "side"),
    [
        (0.1, [0.002, 0.1, 0.01], "upper"),
        (0.01, [0.002, 0.1, 0.01], None),
        (0.001, [0.001, 0.002, 0.1], "lower"),
        (0, [0, 0.002, 0.1], None),
        (0.001, Range(low=1e-4, high=1, log=True), None),
        (0.001, Range(low=1e-4, high=1), "lower"),
        (0.8, Range(low=1e-4, high=1, log=True), "upper"),
        (0.002, [0.002], None),
    ],
)
def test_edges(value, space, side):
    warnings = edge_warnings(manifest(won_by(value, space)), PERCENT)
    assert [f"best lr is at the {side} edge" in text for text in warnings] == [True] * bool(side)


def test_a_tie_with_an_inner_value_is_no_edge():
    assert edge_warnings(manifest(won_by(0.1, [0.001, 0.002, 0.1], other_score=2.0)), PERCENT) == []


def test_the_warning_counts_every_winner_that_the_table_shows_at_the_edge():
    space = [0.001, 0.002, 0.1]
    cells = won_by(0.1, space, 0), won_by(0.1, space, 1, other_score=2.0), won_by(0.002, space, 2)
    (warning,) = edge_warnings(manifest(*cells), PERCENT)
    assert "in 2 of 3 cells" in warning


def test_of_two_choices_only_the_majority_is_an_edge():
    cells = [won_by(value, [1, 2], seed) for seed, value in enumerate([1, 2, 2])]
    (warning,) = edge_warnings(manifest(*cells), PERCENT)
    assert "upper edge of the search space (2) in 2 of 3 cells" in warning


def test_importance_finds_the_planted_parameter_despite_differences_between_cells():
    grid = list(itertools.product([1, 2, 3], [8, 16]))
    cells = [
        cell([({"lr": lr, "batch": b}, 30 * seed - (lr - 2) ** 2) for lr, b in grid], {}, seed=seed)
        for seed in range(2)
    ]
    table = importance_table(manifest(*cells)).set_index("parameter")
    assert table["importance"].to_dict() == pytest.approx({"lr": 100, "batch": 0})


def test_two_trials_are_too_few_for_importance():
    assert importance_table(manifest(won_by(1, [1, 2])))["importance"].isna().all()


@pytest.mark.parametrize(("sign", "line"), [(1, [1, 1, 0]), (-1, [2, 0, 0])])
def test_history_knows_which_way_is_better(sign, line):
    trials = [({"lr": 1}, 3.0), ({"lr": 2}, 1.0), ({"lr": 3}, 4.0)]
    figure = history_figure(manifest(cell(trials, {})), Scale(sign=sign))
    assert list(figure.axes[0].lines[1].get_ydata()) == line


def test_words_and_booleans_have_no_edges_and_an_axis_of_their_own():
    space = {"pooling": list("edcba"), "normalise": [True, False]}
    grid = itertools.product(*space.values())
    trials = [({"pooling": p, "normalise": n}, float(p == "e")) for p, n in grid]
    searched = manifest(cell(trials, space))
    assert edge_warnings(searched, PERCENT) == []
    assert importance_table(searched)["importance"].tolist() == pytest.approx([0, 100])
    ticks = [
        [t.get_text() for t in axes.get_xticklabels()]
        for axes in history_figure(searched, PERCENT).axes
    ]
    assert ticks[1:] == [["False", "True"], list("abcde")]


def test_a_perfect_dev_score_needs_no_wider_search():
    searched = manifest(
        cell([({"lr": 1}, 100.0), ({"lr": 2}, 3.0), ({"lr": 3}, 2.0)], {"lr": [1, 2, 3]})
    )
    assert edge_warnings(searched, Scale(range=(0, 200)))
    assert edge_warnings(searched, PERCENT) == []
