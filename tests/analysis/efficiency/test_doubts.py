import pytest

from oodsweep.analysis.efficiency.content import efficiency_content
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.training import training_doubts
from oodsweep.analysis.efficiency.trivial import trivial_doubts, trivial_table
from oodsweep.analysis.run import Run
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.data.examples import Examples
from oodsweep.core.jobs.trials import TrialResult, result_file
from oodsweep.core.storage.store import examples_file
from support.efficiency_runs import RunBuilder, balanced
from support.latex import cells_of, paper_tables


@pytest.fixture
def builder(tmp_path):
    builder = RunBuilder(tmp_path)
    builder.split("sst2/test", balanced("sst2", 10))
    return builder


def trained(builder, size, steps, *endings):
    """A cell whose trials end at these losses. The first wins."""
    builder.cell("bert", size, 0, {}, dev_scores=[80, 70, 60][: len(endings)])
    for trial, loss in zip(builder.cells[-1].trials, endings, strict=True):
        losses = {steps // 2: 0.69, steps: loss}
        result = TrialResult(state="complete", steps=steps, losses=losses, started=0, seconds=1)
        builder.store.write_record(result_file(trial.key), result)


def warnings(builder):
    return [doubt.warning for doubt in training_doubts([Run(builder.save())])]


def test_a_small_size_with_few_steps_and_a_high_loss_draws_both_warnings(builder):
    trained(builder, 32, 6, 0.62, 0.68)
    trained(builder, 2048, 384, 0.2, 0.5)
    under, steps = warnings(builder)
    assert "under-trained for bert on sst2 with 32 examples" in under
    assert "loss of up to 0.62" in under
    assert "has 6 steps with 32 examples and 384 with 2,048" in steps


def test_equal_steps_draw_no_warning_about_the_curve(builder):
    trained(builder, 32, 100, 0.36)  # Two classes have fitted at ln 2 / 2 = 0.347.
    trained(builder, 2048, 100, 0.6)
    [under] = warnings(builder)
    assert "with 32 and 2,048 examples" in under


def test_a_winner_that_beat_a_well_fitted_trial_is_not_under_trained(builder):
    trained(builder, 32, 60, 0.48, 0.08)
    trained(builder, 2048, 384, 0.34)
    assert warnings(builder) == []


@pytest.mark.parametrize(
    ("good", "bad"), [("a good film.", "a bad film."), ("电影很好", "电影很差")]
)
def test_trivial_baselines_are_fitted_on_the_subsample_and_judged_on_dev(builder, good, bad):
    train = Examples(text=[good] * 3 + [bad] * 2, label=["pos"] * 3 + ["neg"] * 2)
    dev = Examples(text=[f"{good} 啊"] * 4 + [f"{bad} 啊"] * 6, label=["pos"] * 4 + ["neg"] * 6)
    for part in (train, dev):
        builder.store.write_examples(part)
    files = [examples_file(part.digest) for part in (train, dev)]
    for series, score in {"fine": 100, "weak": 70, "useless": 40}.items():
        builder.cell(series, 5, 0, {}, dev_scores=[score], files=files, dev_rows=10)
    table = trivial_table([Run(builder.save())])
    assert table[["majority", "bag_of_words"]].to_numpy().tolist() == [[40, 100]] * 3
    [doubt] = trivial_doubts(table, PERCENT)
    assert doubt.detail == (
        "A bag-of-words model on the same examples beats useless on sst2 with 5 "
        "examples; weak on sst2 with 5 examples (on dev, 100.0 against 40.0 at worst). A "
        "constant guess does as well as useless on sst2 with 5 examples (on dev, 40.0 "
        "against 40.0)."
    )


def test_a_model_that_follows_the_labels_is_no_constant_guess_though_both_miss_a_group(builder):
    labels, groups = ["neg", "pos"] * 50, ["large"] * 96 + ["small"] * 4
    rows = Examples(text=[f"text {row}" for row in range(100)], label=labels, group=groups)
    builder.split("sst2/test", rows)
    builder.store.write_examples(train := Examples(text=[".", "!"], label=labels[:2]))
    files = [examples_file(part.digest) for part in (train, rows)]
    for series, guesses in {"able": labels[:96] + ["neg"] * 4, "constant": ["neg"] * 100}.items():
        builder.cell(series, 2, 0, {"sst2/test": guesses}, dev_scores=[0], files=files)
    content = efficiency_content(Pool([Run(builder.save(metric="worst_group"))]))
    [warning] = [text for text in content.warnings if "constant guess" in text]
    assert "as constant on sst2" in warning
    assert "able" not in warning
    printed = cells_of(paper_tables(content)["group_label_means"])
    row = {heading: text for (_, series, heading), text in printed.items() if series == "able"}
    assert (row["small, pos"], row["All rows"], row["Worst group"]) == ("0.0", "98.0", "0.0")
