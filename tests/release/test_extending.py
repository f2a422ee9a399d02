"""docs/extending.md as it is written, from a folder outside the checkout."""

import csv
import inspect
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.metrics import balanced_accuracy_score, mean_squared_error

import oodsweep as package
from support.processes import ONE_CORE
from support.studies import Inline, efficiency_study, oodsweep, table

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "extending.md").read_text("utf-8")
FILES = dict(re.findall(r"`(\w+\.(?:py|yaml))`[^`]*?(?:`\w+`[^`]*?)*```\w+\n(.*?)```", PAGE, re.S))
PLUGINS = ["smoothing.py", "centroid.py", "balanced.py", "counts.py"]


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(DOCS / "example", tmp_path, dirs_exist_ok=True)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_each_example_is_under_forty_lines():
    assert list(FILES) == [*PLUGINS, "study.yaml", "test_mine.py"]
    assert max(text.count("\n") for text in FILES.values()) < 40


def test_the_documented_signatures_are_the_real_ones():
    hooks = re.findall(r"`(Method|Network|Classifier|FrozenModel|Task)\.(\w+)\((.*?)\)`", PAGE)
    assert len(hooks) > 15
    for owner, hook, documented in hooks:
        real = inspect.signature(getattr(getattr(package, owner), hook)).parameters
        assert [name for name in real if name != "self"] == re.findall(r"\w+", documented), hook


@pytest.mark.parametrize(("task", "metric"), [(None, "balanced_accuracy"), ("counts", None)])
def test_the_metric_and_the_task_score_a_study(tiny, folder, task, metric):
    keys = {"metric": metric} if metric else {"task": task}
    study = efficiency_study(folder, tiny(), plugins=PLUGINS[2:], sizes=[16], **keys)
    for file in folder.glob("*.jsonl"):
        file.write_text(file.read_text().replace('"positive"', "3").replace('"negative"', "1"))
    Inline().run(study, folder / "run")
    rows = package.predictions(folder / "run", set="films")
    if task:
        expected = mean_squared_error(rows["target"], rows["prediction"])
    else:
        expected = 100 * balanced_accuracy_score(rows["label"], rows["prediction"])
    assert table(folder / "run", "id_means")["id_score"][0] == pytest.approx(expected)


@pytest.mark.slow
def test_the_examples_run_on_ray_through_to_predict(folder):
    [commands] = re.findall(r"```bash\n(.*?)```", PAGE, re.S)
    for words in map(shlex.split, commands.splitlines()):
        shorter = ["--set", "train.steps=3"] if words[1] == "run" else []
        done = oodsweep(*words[1:], *shorter, env=ONE_CORE, cwd=folder)
        assert done.returncode == 0, done.stderr
    assert set(table(folder / "run", "trials")["amount"]) == {0.05, 0.2}
    assert set(table(folder / "run", "detection")["p"].dropna()) == {1, 2}
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert len({row["score"] for row in rows}) == len(rows) > 2

    assert not list((folder / "model").rglob("*.py"))
    without = oodsweep("predict", "model", "new.csv", "--plugin", "centroid.py", cwd=folder)
    assert without.returncode == 2
    assert "needs the plug-in smoothing.py: give its path with --plugin" in without.stderr


@pytest.mark.slow
def test_an_outsider_can_run_the_contracts(folder):
    command = [sys.executable, "-m", "pytest", "-q", "test_mine.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "11 passed" in done.stdout, done.stdout
