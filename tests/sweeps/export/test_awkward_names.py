"""Users' text stays text, from a real run to everything that is made of it."""

import csv
import html
import json
import re
import shutil

import pytest

from oodsweep.core.export.predictor import Predictor
from support.browser import needs_chromium, rendered
from support.studies import Inline, efficiency_study
from support.texts import GADGETS, reviews, write_rows

pytestmark = pytest.mark.slow

STUDY = "<script>document.title='ran'</script> & [bold]co[/bold]"
ID, OOD, MODEL = "=1+1 $x^$ ..", "_o<img src=x> 50%|#\\", "@m [red]\x1b[31m{a}"
LABELS = {"positive": "=good()", "negative": "<b>bad</b>"}

# Runs inside the page: sorts a column of numbers both ways, and leaves what it saw in the DOM.
INSPECT = """<script>addEventListener("load", () => {
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  const heading = [...document.querySelectorAll("th")].find(
    (x) => x.innerText == "size" && x.closest("table").tBodies[0].rows.length == 3,
  );
  const sorted = () => {
    heading.querySelector("button").click();
    const rows = [...heading.closest("table").tBodies[0].rows];
    return rows.map((row) => Number(row.cells[heading.cellIndex].dataset.value));
  };
  document.body.dataset.seen = JSON.stringify({
    up: sorted(), down: sorted(), title: document.title, text: document.body.innerText,
    widths: [...document.images].map((image) => image.naturalWidth),
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  });
});</script>"""


@pytest.fixture(scope="module")
def awkward(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")

    def rows(name, count, *subjects):
        made = reviews(count, len(name), *subjects)
        return write_rows(folder / name, [x | {"text": f"<i>{x['text']}"} for x in made])

    data = {
        ID: {"train": rows("train", 90), "test": rows("test", 40), "labels": LABELS},
        OOD: {"test": rows("ood", 40, GADGETS), "labels": LABELS},
    }
    changes = {"name": STUDY, "data": data, "id": [ID], "ood": [OOD], "search": {}}
    changes |= {"models": [{"name": tiny(), "label": MODEL}], "sizes": [2, 16, 64]}
    study = efficiency_study(folder, tiny(), **changes)
    assert Inline(report=True).run(study, folder / "run").complete
    return folder / "run"


def test_files_and_tables(awkward):
    names = [path.name for part in ("tables", "figures") for path in (awkward / part).iterdir()]
    assert any(name.startswith("curves") for name in names)
    assert all(re.fullmatch(r"[\w-]+\.\w+", name) for name in names)
    for file in awkward.glob("tables/*.csv"):
        with file.open(encoding="utf-8", newline="") as lines:
            assert not [x for row in csv.reader(lines) for x in row if x.startswith(("=", "@"))]
    latex = re.sub(r" |\\\\", "", (awkward / "tables/scores.tex").read_text("utf-8"))  # Names wrap.
    assert r"\$x\textasciicircum{}\$" in latex
    assert r"\_o\textless{}imgsrc=x\textgreater{}50\%\textbar{}\#\textbackslash{}" in latex
    assert "<i>" not in (page := (awkward / "report.html").read_text("utf-8"))
    assert "&lt;i&gt;" in page


def test_the_terminal_and_the_card(awkward, command, tmp_path):
    for arguments in (
        ["plan", awkward.with_name("study.yaml"), "--out", awkward],
        ["status", awkward],
        ["export", awkward, "--to", tmp_path, "--id", ID],
    ):
        status, printed, _ = command(*arguments)
        assert (status, "@m [red]" in printed, "\x1b" in printed) == (0, True, False)
    card = (tmp_path / "README.md").read_text("utf-8")
    assert not re.search(r"[<\x1b]|(?<!\\)[\[$]", card)
    assert Predictor(tmp_path).predict("a great film")["prediction"][0] in LABELS.values()


@needs_chromium
def test_the_report_in_a_browser(awkward, tmp_path):
    alone = shutil.copy(awkward / "report.html", tmp_path)
    with (tmp_path / "report.html").open("a", encoding="utf-8") as file:
        file.write(INSPECT)
    page = rendered(f"file://{alone}", tmp_path)
    seen = json.loads(html.unescape(re.search(r'data-seen="(.*?)"', page)[1]))
    assert seen["title"] == f"{STUDY} · oodsweep"
    assert all(name in seen["text"] for name in (ID, OOD, *LABELS.values()))
    assert seen["up"] == seen["down"][::-1] == [2, 16, 64]
    assert min(seen["widths"]) > 0
    assert seen["overflow"] == 0
