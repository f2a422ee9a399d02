"""`--mlflow URL`, against a separate MLflow server that stores the artifacts too."""

import re
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from oodsweep.sweeps.tracking.sync import MlflowSync
from support import mlflow_pages as pages
from support.browser import browser_tab, needs_chromium
from support.processes import free_port
from support.servers import PASSWORD, leaks, mlflow_server
from support.studies import Inline

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(reference, tmp_path_factory):
    """A study that was run while the server was down, and again once it was up."""
    from mlflow import MlflowClient

    root, port = tmp_path_factory.mktemp("lab"), free_port()
    base, url = f"http://127.0.0.1:{port}", f"http://lab:{PASSWORD}@127.0.0.1:{port}"
    out = shutil.copytree(reference.folder, root / "run")
    while_down = Inline(mlflow=True).run(reference.study, out, mlflow=url)
    with mlflow_server(root / "server", port):
        results = Inline(mlflow=True, report=True).run(reference.study, out, mlflow=url)
        assert "MLflow" not in "".join(results.warnings)
        client = MlflowClient(base)
        yield SimpleNamespace(
            **{"root": root, "out": out, "base": base, "url": url, "client": client},
            while_down=while_down,
            runs=lambda condition="": client.search_runs(["1"], condition),
        )


def test_the_server_catches_up_once_it_is_back(lab):
    assert lab.while_down.complete
    assert lab.while_down.warnings[-1].startswith("MLflow is not up to date")
    levels = Counter(run.data.tags["level"] for run in lab.runs())
    assert levels == {"cell": 4, "trial": 8, "report": 1}
    assert {run.info.status for run in lab.runs()} == {"FINISHED"}
    assert not (lab.out / "mlflow.db").exists()
    assert PASSWORD not in "".join(lab.while_down.warnings)
    assert leaks(lab.root) == []


def contents(folder, *names):
    files = (file for name in names for file in [folder / name, *(folder / name).rglob("*")])
    return {file.relative_to(folder): file.read_bytes() for file in files if file.is_file()}


def test_every_run_links_to_the_one_copy_of_the_latest_report(lab, tmp_path, capfd):
    [holder] = (run.info.run_id for run in lab.runs("tags.level = 'report'"))
    notes = [run.data.tags["mlflow.note.content"] for run in lab.runs()]
    assert {re.search(r"/runs/(\w+)/artifacts/report.html", note)[1] for note in notes} == {holder}

    lab.client.log_text(holder, "An earlier report's", "tables/gone.csv")
    lab.client.log_text(holder, "A user's", "notes.txt")
    assert MlflowSync(lab.out, lab.url).finish() is None
    assert len(lab.runs()) == len(notes)
    fetched = Path(lab.client.download_artifacts(holder, "", str(tmp_path)))
    own = contents(lab.out, "report.html", "study.resolved.yaml", "tables", "figures")
    assert contents(fetched, ".") == own | {Path("notes.txt"): b"A user's"}
    assert {file.suffix for file in own} >= {".html", ".csv", ".tex", ".pdf"}
    assert len(list((lab.root / "server").rglob("report.html"))) == 1
    assert capfd.readouterr() == ("", "")


@needs_chromium
def test_a_trial_leads_to_the_winners_and_they_to_the_report(lab, tmp_path):
    trial = lab.runs("tags.level = 'trial' and tags.winner = 'false'")[0]
    with browser_tab(tmp_path) as tab:
        tab.open(f"{lab.base}/#/experiments/1/runs/{trial.info.run_id}")
        winners = pages.link(tab, "All winners")
        tab.click("div, span, button", "Model training")  # As docs/mlflow.md advises.
        tab.wait("!!document.querySelector('.ag-row')")
        tab.open(winners)
        opening = pages.column(tab, "metrics.`dev_score`", rows=4)
        winner = pages.column(tab, pages.NAME, rows=4)[0]
        tab.click("button", "Override saved view")  # Likewise.
        tab.wait("!document.body.innerText.includes('a shared view')")
        tab.click(".ag-row a", winner)
        pages.wait_for_run(tab, winner)
        assert pages.has_training_layout(tab)
        tab.screenshot("winner")
        pages.follow_to_report(tab)
        tab.back()
        assert pages.column(tab, "metrics.`dev_score`", rows=4) == opening


def test_two_run_folders_share_an_experiment_and_leave_each_other_alone(lab, reference):
    other = shutil.copytree(lab.out, lab.root / "other")
    Inline(mlflow=True).run(reference.study, other, mlflow=lab.url, overrides={"seeds": [0]})
    assert Counter(run.data.tags["current"] for run in lab.runs()) == {"true": 13 + 7}
