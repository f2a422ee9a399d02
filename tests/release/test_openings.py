"""Every page says what it is for, and gives a valid example by the end of its first section.

test_manual.py checks the options of all commands, and the keys of all parts of studies.
"""

import re
import shutil
from pathlib import Path

import pytest

import oodsweep
import oodsweep.testing
from oodsweep.core.data.sets import load_set
from oodsweep.core.tasks import TASKS
from oodsweep.sweeps.config.loading import load_study
from support.studies import Inline

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.compile(r"```(bash|python|yaml)\n(.*?)```", re.S)


def opening(page):
    return "\n## ".join(page.read_text("utf-8").split("\n## ")[:2])


def openings(language):
    """The pages whose first example is in this language, each with that example."""
    found = {page.stem: EXAMPLE.search(opening(page)) for page in sorted(DOCS.glob("*.md"))}
    return {name: match[2] for name, match in found.items() if match and match[1] == language}


STUDIES = {name: text for name, text in openings("yaml").items() if "kind:" in text}
PROGRAMS = openings("python")


@pytest.fixture
def in_the_example_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DOCS / "example", tmp_path / "example"))


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.stem)
def test_a_page_opens_with_a_paragraph_and_an_example(page):
    title, paragraph, *_ = opening(page).split("\n\n")
    assert title.startswith("# ")
    assert not paragraph.startswith(("#", "```", "|"))
    assert EXAMPLE.search(opening(page))


@pytest.mark.parametrize("page", STUDIES)
@pytest.mark.usefixtures("in_the_example_folder")
def test_an_opening_study_is_valid_and_can_read_its_files(page):
    Path("study.yaml").write_text(STUDIES[page])
    study = load_study("study.yaml")
    task = TASKS[study.task] if study.kind == "efficiency" else None
    for name, spec in study.data.items():
        if spec.paths():
            is_id = name in study.id
            assert load_set(name, spec, task=task, as_id=is_id, as_ood=not is_id).splits


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(PROGRAMS.keys() - {"extending"}))  # test_extending.py's.
@pytest.mark.usefixtures("in_the_example_folder")
def test_an_opening_program_runs_and_prints(page, capsys):
    with Inline().patched():
        exec(PROGRAMS[page], {})
    assert capsys.readouterr().out


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: oodsweep\.(\S+)", (DOCS / "api.md").read_text("utf-8"), re.M)
    contracts = [f"testing.{name}" for name in oodsweep.testing.__all__]
    assert sorted(listed) == sorted({*dir(oodsweep), *contracts} - {"__version__"})
