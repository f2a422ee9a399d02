"""docs/how-many-labels.md as it is written. Trials run in this process."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.studies import Inline, table

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
def test_the_tutorial_says_how_many_labels(tmp_path, monkeypatch, command):
    page = (DOCS / "how-many-labels.md").read_text("utf-8")
    study, commands = re.findall(r"```\w+\n(.*?)```", page, re.S)
    monkeypatch.chdir(shutil.copytree(DOCS / "example", tmp_path / "example"))
    Path("study.yaml").write_text(study)
    for line in commands.splitlines():
        with Inline().patched():
            status, _, errors = command(*shlex.split(line)[1:])
        assert status == 0, errors
    means = table("run", "id_means")
    assert set(zip(means["method"], means["shots"], strict=True)) == {
        (method, shots) for method in ("linear_probe", "lora") for shots in (1, 2, 4)
    }
    assert table("run", "labels_needed")["target"].tolist() == [90, 90]
