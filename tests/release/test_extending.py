"""docs/extending.md as it is written, from a folder outside the checkout."""

import csv
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.studies import oodsweep, table

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "extending.md").read_text("utf-8")
FILES = dict(re.findall(r"`(\w+\.(?:py|yaml))`[^`]*?(?:`\w+`[^`]*?)*```\w+\n(.*?)```", PAGE, re.S))


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(DOCS / "example", tmp_path, dirs_exist_ok=True)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_each_example_is_under_forty_lines():
    assert list(FILES) == ["smoothing.py", "centroid.py", "study.yaml", "test_mine.py"]
    assert max(text.count("\n") for text in FILES.values()) < 40


@pytest.mark.slow
def test_the_examples_run_on_ray_through_to_predict(folder):
    [commands] = re.findall(r"```bash\n(.*?)```", PAGE, re.S)
    for line in commands.splitlines():
        done = oodsweep(*shlex.split(line)[1:], cwd=folder)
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
