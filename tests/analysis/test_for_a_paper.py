"""Whole reports at the width of a column: their LaTeX tables, their figures and their numbers."""

import io
import re
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.text import Text

from oodsweep.analysis.content import Plot, frames_of
from oodsweep.analysis.detection.content import detection_content
from oodsweep.analysis.efficiency.content import efficiency_content
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.layout import Layout
from oodsweep.analysis.render.latex import to_latex
from oodsweep.analysis.run import Run
from oodsweep.analysis.search.content import search_content
from oodsweep.core.errors import InputError
from support.detection_runs import BETA, synthetic_run
from support.efficiency_runs import BASE, BETTER, ZERO_SHOT, Planted, planted_run
from support.latex import cells_of, compiled, needs_pdflatex, overflows, paper_tables

pytestmark = pytest.mark.slow

LONG = "sentence-transformers/all-MiniLM-L6-v2 $50%_情感 linear_probe"
FAR = "reviews_of_books_from_2018_to_2023 & #more"
COLUMN = {"width": 3.03, "font_size": 8}


@pytest.fixture(scope="module")
def efficiency(tmp_path_factory):
    series = [BASE, BETTER, Planted(LONG, 4, -1), ZERO_SHOT]
    builder = planted_run(
        tmp_path_factory.mktemp("run"), series, ["imdb", FAR], rows=400, sizes=[32, 256, 2048]
    )
    run, layout = Run(builder.save(target=75)), Layout(**COLUMN, order=(LONG, "better"))
    content = efficiency_content(Pool([run], layout=layout))
    content.sections += search_content(run, layout).sections
    return content


@pytest.fixture(scope="module")
def detection(tmp_path_factory):
    design = {"oods": ["multi30k", FAR], "sizes": [10, 100], "seeds": [0, 1], "rows": 20}
    design |= {"betas": [(1e-3, 0.2), BETA], "t": [500, 700], "lambdas": [0.5, 0.99]}
    run = synthetic_run(tmp_path_factory.mktemp("run"), **design, analyses=True, quote_paper=True)
    return detection_content(run, Layout(**COLUMN, order=("length", "diffusion")))


def plots_of(content):
    items = (item for section in content.sections for item in section.items)
    return {item.name: item.figure for item in items if isinstance(item, Plot)}


@needs_pdflatex
@pytest.mark.parametrize(("layout", "width"), [(Layout(), "345pt"), (Layout(**COLUMN), "3.03in")])
def test_every_table_compiles_within_its_width(efficiency, detection, tmp_path, layout, width):
    assert paper_tables(efficiency).keys() == {
        *("scores", "scores_by_size", "differences", "sample_efficiency", "zero_shot_worth"),
        *("effective_robustness", "correlation", "labels_needed", "datasets"),
    }
    assert paper_tables(detection).keys() == {
        *("datasets", "restored_by_t", "generation", "token_statistics", "restored_by_set"),
        *("detectors", "auroc_by_lambda", "by_beta", "auroc_by_size", "paper_comparison"),
    }
    tables = [*paper_tables(efficiency).values(), *paper_tables(detection).values()]
    files = [file for table in tables for file in to_latex(table, layout)]
    assert overflows(compiled(tmp_path, files, width)) == []


@pytest.mark.parametrize("kind", ["efficiency", "detection"])
def test_every_figure_has_the_width_and_its_text_lies_within_it(request, kind):
    for name, figure in plots_of(request.getfixturevalue(kind)).items():
        figure.savefig(io.BytesIO(), format="raw", dpi=figure.dpi)
        assert figure.get_figwidth() == 3.03, name
        page = figure.bbox.padded(2)
        for part in [*figure.legends, *figure.axes]:
            box = part.get_tightbbox()
            assert page.contains(*box.min), name
            assert page.contains(*box.max), name
        for axes in figure.axes:
            assert min(axes.bbox.size) > 0.5 * figure.dpi, name
            low, high = axes.get_xlim()
            labels = [x for x in axes.get_xticklabels(which="both") if x.get_text()]
            level = [
                x for x in labels if low <= x.get_position()[0] <= high and not x.get_rotation()
            ]
            boxes = sorted((x.get_window_extent() for x in level), key=lambda box: box.x0)
            assert all(left.x1 < right.x0 for left, right in pairwise(boxes)), name
        sizes = {x.get_fontsize() for x in figure.findobj(Text) if x.get_text() and x.get_visible()}
        assert sizes == {8}, name


def test_the_order_is_that_of_legends_and_rows_but_not_of_csv_files(efficiency, detection):
    [legend] = plots_of(efficiency)["learning-sst2"].legends
    assert [text.get_text() for text in legend.get_texts()][1:4] == ["better", "base", "untrained"]
    cells = cells_of(paper_tables(efficiency)["scores"])
    rows = [row for block, row, on in cells if (block, on) == ("32 training examples", "imdb")]
    assert rows == [LONG, "better", "base"]
    assert frames_of(efficiency.sections)["id_means"]["series"][0] == "base"
    rows = dict.fromkeys(row for _, row, _ in cells_of(paper_tables(detection)["detectors"]))
    axes = plots_of(detection)["detectors_trec"].axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == list(rows)
    assert list(rows)[:2] == ["length", "diffusion"]


def test_a_mean_is_the_same_in_the_terminal_the_figure_and_the_table(efficiency):
    models = frames_of(efficiency.sections)["robustness"].query("series == @LONG and size == 2048")
    printed = cells_of(paper_tables(efficiency)["scores"])
    block, terminal = ("2,048 training examples", LONG), efficiency.headline.iloc[0]
    imdb = models[models["ood"] == "imdb"]
    for scores, heading, column in [
        (imdb["id_score"], "sst2 (ID)", "ID test"),
        (imdb["ood_score"], "imdb", "OOD imdb"),
    ]:
        mean = f"{np.mean(scores):.1f}"
        assert printed[*block, heading] == f"{mean}±{np.std(scores, ddof=1):.1f}"
        assert terminal[column] == mean
    by_seed = models.groupby("seed")["ood_score"].mean()
    assert printed[*block, "OOD mean"] == f"{by_seed.mean():.1f}±{by_seed.std():.1f}"
    axes = plots_of(efficiency)["learning-sst2"].axes[0]
    assert any(
        line.get_ydata()[-1] == pytest.approx(imdb["id_score"].mean()) for line in axes.lines
    )


def test_the_answer_has_the_numbers_of_the_terminal_and_the_tables(efficiency, tmp_path):
    needed = cells_of(paper_tables(efficiency)["labels_needed"])["", LONG, "sst2"]
    size, low, high = re.findall(r"\d+", needed)
    assert re.search(f"about {size} labels .* {low} to {high}", efficiency.summary.answer[0])
    builder = planted_run(tmp_path, sizes=[32, 2048], rows=400, noise=2)
    content = efficiency_content(Pool([Run(builder.save())]))
    on_id, on_ood, *comparisons = content.summary.answer
    for name, sentence in zip(
        ["sample_efficiency", "effective_robustness"], comparisons, strict=True
    ):
        [printed] = cells_of(paper_tables(content)[name]).values()
        value, low, high = re.findall(r"[-+.\d]+", printed)
        assert f" {value} " in sentence
        assert f"{low} to {high}" in sentence
    assert f" is {content.headline['ID test'][0]} (" in on_id
    assert f" is {content.headline['OOD imdb'][0]} on imdb (" in on_ood


def test_the_band_of_a_learning_curve_is_the_interval_of_the_table(efficiency):
    axes = plots_of(efficiency)["learning-sst2"].axes[0]
    corners = np.concatenate([band.get_paths()[0].vertices for band in axes.collections])
    for row in frames_of(efficiency.sections)["id_means"].query("size > 0").itertuples():
        for end in (row.id_low, row.id_high):
            assert np.isclose(corners, [row.size, end]).all(axis=1).any()
            assert axes.get_ylim()[0] < end < axes.get_ylim()[1]


def test_the_correlation_figure_has_the_intervals_of_the_table(efficiency):
    bars = [
        x
        for lines in plots_of(efficiency)["correlation"].axes[0].collections
        for x in lines.get_segments()
    ]
    for row in (
        frames_of(efficiency.sections)["effective_robustness"]
        .query("series == 'better'")
        .itertuples()
    ):
        assert any(np.allclose(bar[:, 1], [row.low, row.high]) for bar in bars if len(bar))


def test_lambda_is_drawn_at_each_selected_t_and_its_panel_says_which(detection):
    chosen = frames_of(detection.sections)["selected_settings"].query(
        "detector == 'diffusion_maha'"
    )
    assert 500 in set(chosen["t"])
    titles = " ".join(axes.get_title() for axes in plots_of(detection)["auroc_by_lambda"].axes)
    assert set(re.findall(r"t=(\d+)", titles)) == {"500", "700"}


def test_both_tables_of_thresholds_follow_one_rule(detection):
    frames, key = frames_of(detection.sections), ["detector", "size"]
    rejected = frames["thresholds"].groupby(key)["rejected: multi30k"].mean()
    others = frames["open_set_thresholds"].query("acceptance == 95 and ood == 'multi30k'")
    assert others["recommended"].iloc[0]
    accepted = others.set_index(key)["unknown_accepted"]
    assert accepted.to_dict() == pytest.approx((100 - rejected).to_dict())


def test_a_detector_has_the_same_scores_in_the_terminal_and_in_both_tables(detection):
    printed = cells_of(paper_tables(detection)["detectors"])
    table = (
        frames_of(detection.sections)["detectors"].merge(detection.headline).query("size == 100")
    )
    assert len(table) == 5
    for row in table.to_dict("records"):
        for column, heading in {"mean": "Mean", FAR: FAR}.items():
            both = (printed[block, row["detector"], heading] for block in ("AUROC ↑", "FAR95 ↓"))
            assert " / ".join(both).replace("±", " ± ") == row[column]
        assert printed["AUROC ↑", row["detector"], "Mean"].startswith(f"{row['auroc']}±")


def test_the_lowest_false_alarm_rate_is_the_best(detection):
    entries = paper_tables(detection)["detectors"].entries
    for block, pick in {"AUROC ↑": max, "FAR95 ↓": min}.items():
        cells = [cell for *place, cell in entries if place[::2] == [block, "Mean"]]
        best = max(cells, key=lambda cell: cell.merit)
        assert float(best.text) == pick(float(cell.text) for cell in cells)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"width": 219}, "inches"),
        ({"width": 1}, "2.5"),
        ({"width": float("nan")}, "inches"),
        ({"font_size": 0}, "font size"),
        ({"order": ("beter",)}, "'better'"),
    ],
)
def test_a_wrong_layout_is_refused(options, named):
    with pytest.raises(InputError, match=named):
        Layout(**options).check_order(["base", "better"])
