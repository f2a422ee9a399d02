"""`report.html` in Chromium, with no other file beside it: on a desktop, a phone and paper."""

import shutil
from functools import partial
from unittest import mock

import pytest

from oodsweep.analysis.render import page
from oodsweep.analysis.report import write_report
from support.browser import devtools, needs_chromium
from support.efficiency_runs import Planted, planted_run
from support.processes import wait_for

pytestmark = [pytest.mark.slow, needs_chromium]

SERIES = [Planted(f"bert_uncased_L-2_H-128_A-2 {name}") for name in ("finetune", "linear_probe")]
A4 = 718
"""The pixels between Chromium's default margins."""
_TABLE = "document.querySelector('[data-file=\"tables/%s.csv\"]').closest('figure, details')"
_RIGHT_EDGES = (
    "[...%s.querySelectorAll('%s')].map(x => [x.textContent, x.getBoundingClientRect().right])"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with mock.patch.object(page, "MOST_ROWS", 20):
        write_report(
            planted_run(folder, SERIES, ["imdb", "yelp"], sizes=[32, 2048], rows=100).save()
        )
    return folder


@pytest.fixture(scope="module")
def tab(run, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("inbox")
    shutil.copy(run / "report.html", elsewhere)
    with devtools(elsewhere) as call:
        target = call("Target.createTarget", url=(elsewhere / "report.html").as_uri())
        tab = partial(call, session=call("Target.attachToTarget", **target, flatten=True))
        loaded = "document.readyState == 'complete' && !!document.querySelector('#repeat')"
        wait_for(lambda: value(tab, loaded), "the page has loaded")
        value(tab, "document.querySelectorAll('details').forEach(x => x.open = true)")
        yield tab


def value(tab, expression):
    reply = tab("Runtime.evaluate", expression=expression, returnByValue=True, userGesture=True)
    assert "exceptionDetails" not in reply, reply
    return reply["result"].get("value")


def show(tab, width, media="screen"):
    tab("Emulation.setEmulatedMedia", media=media)
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 500}
    tab("Emulation.setDeviceMetricsOverride", **screen)


@pytest.mark.parametrize("name", ["tables/trials.csv", "tables/scores.tex", "figures/search.png"])
def test_a_click_on_a_name_saves_that_file(run, tab, tmp_path, name):
    show(tab, 1200)
    tab("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    value(tab, f"document.querySelector('[data-file=\"{name}\"]').click()")
    saved = tmp_path / name.split("/")[1]
    wait_for(lambda: saved.exists() and saved.stat().st_size, "the file is saved")
    assert saved.read_bytes() == (run / name).read_bytes()


def test_a_long_table_shows_all_its_rows_on_request(tab):
    rows = f"{_TABLE % 'trials'}.querySelectorAll('tbody tr')"
    assert value(tab, f"{rows}.length") == 20
    value(tab, f"{_TABLE % 'trials'}.querySelector('[data-rows]').click()")
    wait_for(lambda: value(tab, f"{rows}.length") == 36, "all trials are shown")
    assert value(tab, f"{rows}[35].cells[0].textContent") == SERIES[1].name


def test_a_phone_shows_scores_and_whole_figures_without_scrolling_sideways(tab):
    show(tab, 390)
    assert value(tab, "document.documentElement.scrollWidth") == 390
    first_scores = {"id_means": "id_score", "best_per_series": "id_score", "best": "dev_score"}
    for name, column in first_scores.items():
        assert dict(value(tab, _RIGHT_EDGES % (_TABLE % name, "th")))[column] <= 390, name
    [(_, right)] = value(tab, _RIGHT_EDGES % ("document", "#summary img"))
    assert 320 < right <= 390


def test_a4_paper_cuts_off_no_column(tab):
    show(tab, A4, "print")
    assert max(right for _, right in value(tab, _RIGHT_EDGES % ("document", "th, img"))) <= A4
