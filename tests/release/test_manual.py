"""The manual's examples. Those of your-own-data.md run in test_walk_through.py."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml

from oodsweep.sweeps.cli.main import app
from oodsweep.sweeps.config.loading import load_study
from oodsweep.sweeps.config.trainings import extent
from oodsweep.sweeps.config.yaml_reader import read_yaml
from support.studies import Inline, detection_study, efficiency_study
from support.texts import reviews

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUN_AS_WRITTEN = ("export", "predict", "calibrate", "clean", "status", "report")
"""The other commands need a cluster, a server or the reader's own files, and are only parsed."""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [[Path(words[0]).name, *words[1:]] for words in split if words]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []


def test_the_readme_shows_the_quick_starts_own_study():
    shipped = read_yaml((ROOT / "sweeps/studies/quickstart.yaml").read_text("utf-8"), "quickstart")
    del shipped["name"], shipped["description"]
    assert read_yaml(blocks(ROOT / "README.md", "yaml")[0], "README.md") == shipped


def test_commands_and_make_targets_exist_with_their_options():
    known, makefile = typer.main.get_command(app).commands, (ROOT / "Makefile").read_text()
    found = [words for page in PAGES for words in commands(page)]
    assert {"oodsweep", "make"} <= {words[0] for words in found}
    for program, *words in found:
        if program == "oodsweep":
            words = words[: words.index(">")] if ">" in words else words
            known[words[0]].make_context(words[0], words[1:])
        elif program == "make":
            assert f"\n{words[0]}:" in makefile


def test_yaml_examples_are_studies_or_parts_of_one(tmp_path):
    parts = [read_yaml(block, page.name) for page in PAGES for block in blocks(page, "yaml")]
    assert len(parts) > 4
    for part in (part for part in parts if "plugins" not in part):  # test_extending.py runs that.
        kind = "detection" if "ood_dev" in part else "efficiency"
        base = {"kind": kind, "id": "sst2", "ood": "imdb", "models": "m"}
        study = part if "kind" in part else base | part
        study["data"] = {"sst2": "sst2", "imdb": "imdb"} | study.get("data", {})
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
        assert extent(load_study(tmp_path / "study.yaml"))[0] > 0


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    """The run folders that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    for name, model in {"sentiment": "bert", "tiny": "bert", "mini": "roberta"}.items():
        study = efficiency_study(folder, {"name": tiny(model), "label": name}, name=name)
        Inline(mlflow=name == "sentiment").run(study, folder / "runs" / name)
    Inline().run(detection_study(folder, tiny()), folder / "runs" / "support")
    (folder / "new.csv").write_text("Ticket,text\n1,the film was great\n2,rain and wind\n")
    pd.DataFrame(reviews(40, 7)).to_csv(folder / "last-week.csv", index=False)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["export", "mlflow", "report", "resuming", "search"])
def test_examples_run(runs, name, tmp_path, monkeypatch, command):
    page, ran = ROOT / "docs" / f"{name}.md", 0
    monkeypatch.chdir(shutil.copytree(runs, tmp_path / "copy"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    for program, *words in commands(page):
        if program == "oodsweep" and words[0] in RUN_AS_WRITTEN:
            status, _, errors = command(*words)
            assert status == 0, errors
            ran += 1
        elif [program, words[0]] == ["python", "-m"]:
            monkeypatch.setattr(sys, "argv", words[1:])
            monkeypatch.delitem(sys.modules, words[1], raising=False)
            with pytest.raises(SystemExit, match=r"^0$"):
                runpy.run_module(words[1], run_name="__main__")
    shutil.rmtree("detector", ignore_errors=True)  # The Python example exports there too.
    for block in blocks(page, "python"):
        with Inline().patched():
            exec(block, {})
        ran += 1
    assert ran
