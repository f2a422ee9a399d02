import base64
import re
import subprocess
import sys
import zlib

import pandas as pd
import pytest
from typer.testing import CliRunner

import oodsweep
from oodsweep.analysis.efficiency.figures import setting_figure
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.report import write_report
from oodsweep.analysis.run import Run
from oodsweep.analysis.style import series_styles
from oodsweep.core.errors import InputError
from oodsweep.core.storage.manifest import TrialRecord
from oodsweep.sweeps.cli.main import app
from support.efficiency_runs import BASE, BETTER, ZERO_SHOT, Planted, RunBuilder, planted_run

pytestmark = pytest.mark.slow

AWKWARD = "=<script>$\\x$_&{{7*7}}"


def files(folder, part):
    return {path.name: path.read_bytes() for path in (folder / part).iterdir()}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    series = [BASE, BETTER, Planted(AWKWARD, 4, -1), ZERO_SHOT]
    builder = planted_run(
        tmp_path_factory.mktemp("run"), series, ["imdb", "../c r"], sizes=[32, 2048]
    )
    texts = {"notes": [f"note {AWKWARD}"], "warnings": ["from planning"], "study": {"k": AWKWARD}}
    return builder.folder, write_report(builder.save(name=AWKWARD, **texts))


def test_a_full_report_has_its_files(full):
    folder, content = full
    stems = {
        "learning-sst2",
        "curves-sst2-imdb",
        "curves-sst2-_c_r",
        "grid",
        "correlation",
        "search",
    }
    assert set(files(folder, "figures")) == {f"{s}.{end}" for s in stems for end in ("png", "pdf")}
    assert {"trials.csv", "best.csv", "effective_robustness.tex"} <= set(files(folder, "tables"))
    robustness = pd.read_csv(folder / "tables/robustness.csv")
    assert len(robustness) == 2 * (3 * 2 * 3 + 3)
    assert f"'{AWKWARD}" in set(robustness["series"])
    assert list(content.headline["series"]) == [AWKWARD, "better", "base", "untrained"]
    assert content.warnings[0] == "from planning"


def test_the_page_is_self_contained_and_text_stays_text(full):
    folder, _ = full
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count("<script>") == 1
    assert "note =&lt;script&gt;$\\x$_&amp;{{7*7}}" in page
    assert [source[:22] for source in re.findall(r'src="([^"]*)"', page)] == [
        "data:image/png;base64,"
    ] * 7
    assert re.findall(r'<a href="([^"]*)"', page) == ["#warnings"]
    packed = dict(re.findall(r'data-file="([^"]*)" data-digest="\w*" data-packed="([^"]*)"', page))
    for path in [*folder.glob("tables/*"), *folder.glob("figures/*.pdf")]:
        text = packed[f"{path.parent.name}/{path.name}"]
        assert zlib.decompress(base64.b64decode(text)) == path.read_bytes()
    assert re.findall("<h2>(.*)</h2>", page)[0] == "Answer"
    assert "with <code>oodsweep export</code>" in page
    assert not re.search("<details[^>]* open", page)


def test_the_page_shows_the_metric_once_and_the_csv_keeps_both_columns(full):
    page = (full[0] / "report.html").read_text(encoding="utf-8").replace("<wbr>", "")
    assert ">id_score<" in page
    assert ">id_accuracy<" not in page
    assert {"id_score", "id_accuracy"} <= set(pd.read_csv(full[0] / "tables/id_means.csv"))


def test_the_two_panels_show_the_scores(full):
    pool = Pool([Run(full[0])])
    top, bottom = setting_figure(pool, "sst2", "imdb").axes
    assert top.get_xlim() == bottom.get_xlim()
    assert [label.get_text() for label in top.get_yticklabels()] == ["2,048", "32", "0"]
    colour = series_styles(pool.series)["better"]["color"]
    fit, seeds, means = (line for line in bottom.lines if line.get_color() == colour)
    own = pool.scores.query("series == 'better' and ood == 'imdb'")[["id_score", "ood_score"]]
    assert seeds.get_xydata() == pytest.approx(own.to_numpy())
    assert means.get_xydata()[0] == pytest.approx(own[:3].mean().to_numpy())
    assert fit.get_ydata() == pytest.approx(BETTER.ood_score(fit.get_xdata()), abs=1)
    assert len(bottom.collections) == 3


def test_a_changed_study_leaves_no_stale_files_and_equal_results_give_equal_files(tmp_path):
    design = {"series": [ZERO_SHOT], "seeds": [0], "rows": 20}
    write_report(planted_run(tmp_path / "a", **design).save())
    for name in "ab":
        write_report(planted_run(tmp_path / name, oods=[], **design).save())
    assert set(files(tmp_path / "a", "figures")) == {
        f"{stem}-sst2.{end}" for stem in ("curves", "learning") for end in ("png", "pdf")
    }
    for part in ("tables", "figures"):
        assert files(tmp_path / "a", part) == files(tmp_path / "b", part)


@pytest.mark.parametrize("kind", ["efficiency", "detection"])
def test_a_run_with_no_cell_done(tmp_path, kind):
    builder = RunBuilder(tmp_path)
    trial = TrialRecord(number=0, key="k", params={}, state="failed", error="loss is <nan>")
    builder.cell("bert", 32, 0, {}, state="failed", error="all failed", trials=[trial], winner=None)
    builder.cell("bert", 64, 0, {}, dev_scores=[], state="pending")
    content = write_report(builder.save(kind=kind, detection={} if kind == "detection" else None))
    assert "0 of 2 cells have results, and 1 failed" in content.findings[0]
    assert "loss is &lt;nan&gt;" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert list(pd.read_csv(tmp_path / "tables/trials.csv")["state"]) == ["failed"]
    scores = pd.read_csv(tmp_path / f"tables/{'robustness' if kind == 'efficiency' else kind}.csv")
    assert scores.empty
    assert {"id", "ood", "size", "seed"} <= set(scores)


def test_the_command_takes_a_layout_and_ends_with_the_answer(tmp_path):
    folder = planted_run(tmp_path, [BASE, ZERO_SHOT], [], sizes=[32], seeds=[0], rows=20).save()
    options = ["--width", "3", "--font-size", "8", "--order", "untrained"]
    printed = CliRunner().invoke(app, ["report", str(folder), *options], catch_exceptions=False)
    assert "The best on sst2 dev is untrained" in printed.output
    assert b"/MediaBox [ 0 0 216 " in (folder / "figures/learning-sst2.pdf").read_bytes()
    assert r"\fontsize{8}" in (folder / "tables/scores.tex").read_text(encoding="utf-8")
    before = files(folder, "tables")
    with pytest.raises(InputError, match="'untrained'"):
        oodsweep.report(folder, order=["untraned"])
    assert files(folder, "tables") == before


def test_a_run_whose_baseline_is_not_done(tmp_path):
    builder = planted_run(tmp_path, [BETTER, ZERO_SHOT], sizes=[32, 64], seeds=[0], rows=100)
    builder.cell("base", 32, 0, {}, dev_scores=[], state="pending")
    findings = write_report(builder.save(baseline="base")).findings
    assert "3 of 4 cells" in findings[0]
    assert "no finished seed in common" in findings[2]


def test_the_report_imports_nothing_heavy():
    code = "import sys, oodsweep.analysis.report; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"torch", "ray", "optuna", "mlflow", "oodsweep.sweeps", "sklearn", "scipy.stats"}
    assert not (heavy | {"matplotlib.pyplot"}) & set(loaded.stdout.split())
