"""The commands of docs/your-own-data.md, as written. Trials run in this process."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from oodsweep.sweeps import driver
from support.studies import Inline

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.slow
def test_from_a_messy_file_to_predictions(tmp_path, monkeypatch, command, capsys):
    monkeypatch.chdir(shutil.copytree(DOCS / "example", tmp_path / "example"))
    monkeypatch.setattr(driver, "execute", Inline()._execute)
    page, printed = (DOCS / "your-own-data.md").read_text("utf-8"), {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "yaml":
            Path("study.yaml").write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, {})
            printed["python"] = capsys.readouterr().out
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                status, printed[arguments[0]], errors = command(*arguments)
                assert (program, status) == ("oodsweep", 0), errors
    assert list(printed) == ["data", "plan", "run", "export", "predict", "python"]
    assert "190 rows, 0 unlabelled" in printed["data"]
    assert "on dev data" in printed["export"]
    assert "True" in printed["python"]
    flagged = pd.read_csv("flagged.csv", index_col="Ticket")
    assert list(flagged) == ["row", "text", "score", "ood", "tokens"]
    assert flagged["text"][2001] == "Refund I was charged twice for the sofa."
    assert flagged["score"].idxmax() == 2003
    assert flagged["ood"][2003]
    assert pd.isna(flagged["score"][2004])
