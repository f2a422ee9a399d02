import dataclasses
import itertools

import pytest

from oodsweep.analysis.efficiency.cautions import efficiency_doubts
from oodsweep.analysis.efficiency.content import efficiency_content
from oodsweep.analysis.efficiency.findings import efficiency_findings
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.statistics import Statistics
from oodsweep.analysis.efficiency.winners import best_per_series
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.data.examples import Examples
from support.efficiency_runs import (
    BASE,
    BETTER,
    ZERO_SHOT,
    Planted,
    RunBuilder,
    balanced,
    planted_run,
    predictions_scoring,
    tables_of,
)


def told(builder, **manifest):
    """The findings and the warnings, each as one text."""
    pool = Pool([Run(builder.save(**manifest))])
    statistics = Statistics(pool)
    warnings = (doubt.warning for doubt in efficiency_doubts(pool, statistics))
    return "\n".join(efficiency_findings(pool, statistics)), "\n".join(warnings)


@pytest.fixture
def builder(tmp_path):
    builder = RunBuilder(tmp_path)
    builder.split("sst2/test", balanced("sst2", 100))
    return builder


def scoring(percent):
    return {"sst2/test": predictions_scoring(percent, 100)}


def test_differences_are_stated_with_their_direction(tmp_path):
    series = [BASE, BETTER, Planted("worse", ratio=0.5, gain=-3), Planted("same")]
    findings, warnings = told(planted_run(tmp_path, series))
    lines = findings.splitlines()
    better, worse, same = ([line for line in lines[2:] if f" {s.name}" in line] for s in series[1:])
    assert "base needs 1.9" in better[0]
    assert better[0].endswith("over 3 seeds): better is more sample-efficient.")
    assert better[1].endswith("it is more robust.")
    assert worse[0].endswith("worse is less sample-efficient.")
    assert "the difference is -3." in worse[1]
    assert worse[1].endswith("it is less robust.")
    assert all("includes “no difference”" in line for line in same[-2:])
    assert lines[-1].endswith("the more efficient are the more robust.")
    assert warnings == ""


def test_the_manifest_names_the_baseline(tmp_path):
    findings, _ = told(planted_run(tmp_path, seeds=[0]), baseline="better")
    assert "better needs 0.5" in findings


def test_one_seed_gives_no_interval_and_no_verdict(tmp_path):
    findings, warnings = told(planted_run(tmp_path, seeds=[0]))
    assert "one seed, so no interval can be given" in findings
    assert "95%" not in findings
    assert "more robust" not in findings
    assert "fewer than three seeds for base and better" in warnings


def test_ranges_that_do_not_overlap(tmp_path):
    series = [BASE, Planted("far", ratio=1000)]
    findings, warnings = told(planted_run(tmp_path, series, sizes=[32, 128]))
    assert "cannot be compared: their ID ranges do not overlap" in findings
    assert "in 3 of 3 seeds: their ID ranges do not overlap" in warnings


def test_zero_shot_counts_as_one_seed(tmp_path):
    builder = planted_run(tmp_path, [ZERO_SHOT, BASE], sizes=[32, 512])
    findings, warnings = told(builder)
    assert "To equal it, base needs about" in findings
    assert "Only the baseline varies" in findings
    assert warnings == ""
    means = seed_means(Pool([Run(tmp_path)]).cells, ["series", "size"], "id_", PERCENT)
    assert list(means["seeds"]) == [3, 3, 1]
    assert list(means["id_low"].isna()) == [False, False, True]


def test_a_zero_shot_baseline_has_no_curve(tmp_path):
    builder = planted_run(tmp_path, [ZERO_SHOT, BASE], sizes=[32, 512], seeds=[0])
    assert "the baseline has no curve" in told(builder, baseline="untrained")[0]


def test_chance_is_the_largest_class(builder):
    builder.split("sst2/test", Examples(text=["x"] * 100, label=["pos"] * 80 + ["neg"] * 20))
    builder.cell("bert", 32, 0, {"sst2/test": ["pos"] * 100})
    builder.cell("bert", 32, 1, {"sst2/test": ["pos"] * 85 + ["neg"] * 15})
    assert "1 of 2 models is at chance, for bert on sst2 with 32 examples" in told(builder)[1]


def test_many_more_dev_labels(builder):
    builder.cell("bert", 32, 0, scoring(70), dev_rows=872)
    builder.cell("bert", 512, 0, scoring(80), dev_rows=872)
    warnings = told(builder)[1]
    assert "trained on 32 examples were chosen with many more dev labels, up to 872" in warnings
    assert "`dev_ratio`" in warnings


def test_the_best_model_is_chosen_on_dev_and_not_on_test(builder):
    builder.cell("bert", 32, 0, scoring(99), dev_scores=[70])
    builder.cell("bert", 64, 0, scoring(61), dev_scores=[71])
    builder.cell("bert", 128, 0, scoring(90), dev_scores=[71])
    builder.cell("other", 32, 0, scoring(100), dev_scores=[60])
    best = best_per_series(Pool([Run(builder.save())]))
    assert best[["series", "size", "id_score"]].to_numpy().tolist() == [
        ["bert", 64, 61],
        ["other", 32, 100],
    ]


def test_a_small_dev_set_does_not_win_by_luck(builder):
    builder.cell("bert", 8, 0, scoring(60), dev_scores=[100], dev_rows=8)
    builder.cell("bert", 512, 0, scoring(80), dev_scores=[80], dev_rows=512)
    assert list(best_per_series(Pool([Run(builder.save())]))["size"]) == [512]


def test_zero_shot_models_alone_draw_no_advice_on_sizes(tmp_path):
    other = dataclasses.replace(ZERO_SHOT, name="other")
    assert "not compared" not in told(planted_run(tmp_path, series=(ZERO_SHOT, other)))[1]


def test_a_baseline_that_bends_draws_a_warning(builder):
    builder.pair("sst2", "imdb", balanced("imdb", 100))
    for series in ("base", "other"):
        for size, inside, outside in [(10, 60, 60), (100, 70, 60), (1000, 80, 80)]:
            shifted = {"imdb/test": predictions_scoring(outside, 100)}
            builder.cell(series, size, 0, scoring(inside) | shifted)
    # The slope is 1 and the intercept -0.147, so at 70 the line gives 66.8.
    assert "The line of base fits badly: its own models miss it by 6.8" in told(builder)[1]


def test_an_ood_set_where_all_are_at_chance_does_not_make_the_answer(builder):
    for name in ("hans", "imdb"):
        builder.pair("sst2", name, balanced(name, 1000))
    for seed, (size, score) in itertools.product(range(3), [(10, 60), (100, 70), (1000, 80)]):
        for series, guessed in [("base", 30), ("other", 50)]:
            outside = {"hans/test": guessed + seed, "imdb/test": score + seed}
            shifted = {name: predictions_scoring(value, 1000) for name, value in outside.items()}
            builder.cell(series, size, seed, scoring(score + seed) | shifted)
    content = efficiency_content(Pool([Run(builder.save())]))
    gains = tables_of(content)["effective_robustness"].set_index("ood")
    assert gains.loc["hans", "low"] > 0
    answer = " ".join(content.summary.answer)
    assert "at chance) and 61.0 on imdb (" in answer
    assert answer.count("at chance") == 1
    assert "base by +0.00 points on imdb" in answer
    assert "more robust" not in answer
    assert content.summary.figure == "curves-sst2-imdb"


def test_a_series_that_leads_by_guessing_is_not_called_more_robust(builder):
    builder.pair("sst2", "cr", balanced("cr", 1000))
    for seed, (size, score) in itertools.product(range(3), [(10, 60), (100, 70), (1000, 80)]):
        for series, outside in [("base", score - 35), ("guess", 50), ("good", score), ("bad", 5)]:
            shifted = {"cr/test": predictions_scoring(outside + seed, 1000)}
            builder.cell(series, size, seed, scoring(score + seed) | shifted)
    content = efficiency_content(Pool([Run(builder.save())]))
    assert tables_of(content)["effective_robustness"].set_index("series").loc["guess", "low"] > 0
    answer = " ".join(content.summary.answer)
    assert "good is more robust" in answer
    assert "bad is less robust" in answer
    assert "guess is" not in answer
    findings, warnings = told(builder)
    (sentence,) = (line for line in findings.splitlines() if line.startswith("Robustness of guess"))
    assert sentence.endswith("it is ahead, but at chance there.")
    assert "not clearly above chance: guess in sst2 → cr." in warnings


def test_what_transfer_shared_is_said_beside_the_intervals(tmp_path):
    builder = planted_run(tmp_path, sizes=[32, 512], seeds=[0, 1], rows=100)
    first = builder.cells[0]
    builder.cells[2] = builder.cells[2].model_copy(update={"shortlisted_by": first.name})
    content = efficiency_content(Pool([Run(builder.save())]))
    texts = {section.title: section.text for section in content.sections}
    for text in (" ".join(content.summary.certainty), texts["Comparisons"], texts["Scores"]):
        assert "The seeds share that shortlist" in text


def test_hans_is_told_by_label_and_heuristic(builder):
    labels, groups = ["pos", "neg"] * 4, ["overlap"] * 4 + ["subsequence"] * 4
    builder.pair("sst2", "hans", Examples(text=list("abcdefgh"), label=labels, group=groups))
    builder.cell("bert", 32, 0, scoring(80) | {"hans/test": ["pos"] * 7 + ["neg"]})
    content = efficiency_content(Pool([Run(builder.save())]))
    assert content.findings[1].endswith(
        "on neg rows, 0.0 for overlap and 50.0 for subsequence; "
        "on pos rows, 100.0 for overlap and 100.0 for subsequence."
    )
    assert list(tables_of(content)["group_label_means"]["score"]) == [0, 100, 50, 100]
