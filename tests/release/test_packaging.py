"""What is declared in two places stays in step."""

import inspect
import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import Specifier

from oodsweep.core.extras import EXTRAS
from oodsweep.sweeps import api
from oodsweep.sweeps.config.json_schema import study_schema
from oodsweep.sweeps.config.loading import load_study, resolved
from oodsweep.sweeps.config.shipped import shipped_studies
from oodsweep.sweeps.config.yaml_reader import read_yaml

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs" / "study.schema.json").read_text("utf-8"))
SMALLEST = {"kind": "efficiency", "data": {"a": "sst2"}, "id": "a", "models": "m", "sizes": 32}
RELEASED = {
    "run": "study out overrides address store optuna mlflow retry_failed listener",
    "plan": "study out overrides store",
    "status": "folder",
    "report": "folder",
    "clean": "folder dry_run",
    "submit": "study out address overrides store optuna mlflow retry_failed env with_files",
    "fetch": "store out run",
    "export": "folder to id model method detector size seed",
}


def test_the_install_commands_name_what_the_extras_hold():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = declared["optional-dependencies"]
    del extras["dev"], extras["docs"]  # No message tells a user to install these.
    assert extras == {name: [requirement] for name, requirement in EXTRAS.items()}


def test_the_oldest_tested_versions_are_the_oldest_allowed():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, declared)}
    lines = (ROOT / "tests" / "versions" / "oldest.txt").read_text().splitlines()
    for pinned in (Requirement(line) for line in lines if not line.startswith("#")):
        [pin] = pinned.specifier
        assert Specifier(f">={pin.version}") in list(allowed[pinned.name])


@pytest.mark.parametrize("name", RELEASED)
def test_released_arguments_keep_their_names_and_order(name):
    released = RELEASED[name].split()
    assert list(inspect.signature(getattr(api, name)).parameters)[: len(released)] == released


def test_every_public_name_is_documented():
    page = (ROOT / "docs" / "python-api.md").read_text("utf-8")
    assert [name for name in api.__all__ if f"`{name}" not in page] == []


def test_the_schema_file_is_current():
    assert study_schema() == SCHEMA, "Run: oodsweep schema > docs/study.schema.json"


def test_the_schema_takes_every_study_of_ours_and_the_short_forms():
    validator = jsonschema.Draft202012Validator(SCHEMA)
    validator.check_schema(SCHEMA)
    validator.validate(SMALLEST)
    for file in [*shipped_studies().values(), *ROOT.glob("docs/results/*.yaml")]:
        validator.validate(read_yaml(file.read_text("utf-8"), file.name))
        validator.validate(resolved(load_study(file)))


@pytest.mark.parametrize(
    "change",
    [{"sedes": [0]}, {"train": {"steps": 0}}, {"detectors": ["mahal"]}, {"models": [{"nam": "m"}]}],
)
def test_the_schema_refuses_mistakes(change):
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(SMALLEST | change)


def test_a_wheel_would_hold_every_file_of_the_package():
    patterns = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files, shipped = set(), set()
    for top in ("core", "sweeps", "analysis"):
        files |= {file for file in (ROOT / top).rglob("*.*") if file.suffix != ".pyc"}
        for package in (file.parent for file in (ROOT / top).rglob("__init__.py")):
            name = ".".join(("oodsweep", *package.relative_to(ROOT).parts))
            own = [*patterns["package-data"]["*"], *patterns["package-data"].get(name, ()), "*.py"]
            shipped |= {file for pattern in own for file in package.glob(pattern)}
    assert files == shipped
