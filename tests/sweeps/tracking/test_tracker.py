"""What MLflow's own client reads of a run."""

import json
import math
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from oodsweep.analysis.run import Run
from oodsweep.core.jobs.trials import TrialResult, result_file
from oodsweep.core.storage import live_curve
from oodsweep.sweeps import api
from oodsweep.sweeps.cluster import worker
from oodsweep.sweeps.search.optuna_storage import sqlite_url
from oodsweep.sweeps.tracking import sync
from oodsweep.sweeps.tracking.database import prepare_database
from oodsweep.sweeps.tracking.sync import MlflowSync, linked_run
from oodsweep.sweeps.tracking.views import view_tags
from support import studies
from support.detection_runs import RunBuilder, variant
from support.processes import wait_for
from support.released import ARCHIVES
from support.studies import Inline, Killed, efficiency_study, table

pytestmark = pytest.mark.slow


def client_of(folder):
    from mlflow import MlflowClient

    return MlflowClient(sqlite_url(folder / "mlflow.db"))


def runs(folder, condition=""):
    return client_of(folder).search_runs(["1"], condition)


def inputs(run):
    return {each.dataset.name: each.tags[0].value for each in run.inputs.dataset_inputs}


def sweep(folder, sets, ts=(100, 700)):
    """ID scores are 0 to 3. At t = 100 an OOD set has 0.5 and 1.5, and at t = 700 2.5 and 9."""
    (folder / "store").mkdir(exist_ok=True)
    oods = [f"{name}/test" for name in ("chooser", *sets)]
    builder = RunBuilder(folder, {"a/train": 8, "a/dev": 4, "a/test": 4} | dict.fromkeys(oods, 2))
    inside = dict.fromkeys(["a/dev", "a/test"], (0, 1, 2, 3))
    outside = {100: (0.5, 1.5), 700: (2.5, 9)}
    builder.cell(
        {f"t{t}": inside | dict.fromkeys(oods, outside[t]) for t in ts},
        [variant("diffusion", {f"t{t}": 1}, s=20, t=t, lam=0.9) for t in ts],
        method="diffusion",
        parameters=4_400_000,
        noise="word",
        beta=(1e-4, 0.02),
    )
    run = builder.save(ood_dev="chooser/test")
    assert MlflowSync(folder).finish() is None
    return run


def test_each_setting_has_a_run_with_its_parameters_and_scores(with_database, tmp_path):
    run = sweep(with_database(tmp_path), ["b"])
    [cell] = runs(tmp_path, "tags.level = 'cell'")
    [chosen], [other] = (runs(tmp_path, f"tags.selected = '{x}'") for x in ("true", "false"))
    assert chosen.data.params == {
        **{"id": "a", "model": "m", "parameters": "4400000", "size": "8", "seed": "0"},
        **{"detector": "diffusion", "noise": "word", "beta": "0.0001-0.02", "beta_end": "0.02"},
        **{"s": "20", "t": "700", "lambda": "0.9"},
    }
    # OOD is above ID in 3 + 4 of 8 pairs, or in 1 + 2. The threshold is 3.
    for setting, auroc, far95 in [(chosen, 87.5, 50), (other, 37.5, 100)]:
        assert setting.data.metrics == {
            **dict.fromkeys(["dev_auroc", "auroc", "auroc/b"], auroc),
            **dict.fromkeys(["far95", "far95/b"], far95),
            "threshold": 3,
        }
        assert setting.data.tags["mlflow.parentRunId"] == cell.info.run_id
    assert cell.data.metrics == {"auroc/diffusion/b": 87.5, "far95/diffusion/b": 50}
    assert cell.data.params["beta"] == "(0.0001, 0.02)"
    assert inputs(chosen) == {
        **{"a/train": "training", "a/dev": "validation", "chooser/test": "validation"},
        **{"a/test": "testing", "b/test": "testing"},
    }
    assert linked_run(tmp_path, run.done[0], None)[1] == cell.info.run_id


def edit_twice(folder):
    sweep(folder, ["b"])
    sweep(folder, ["c+d", "c@d"], ts=[100])
    sweep(folder, ["c+d", "c@d"], ts=[100])


def test_an_edited_study_leaves_no_score_or_choice_that_is_out_of_date(with_database, tmp_path):
    edit_twice(with_database(tmp_path))
    assert len(runs(tmp_path)) == 4  # The cell, two settings and the report.
    [chosen], [gone] = runs(tmp_path, "tags.selected = 'true'"), runs(tmp_path, "params.t = '700'")
    assert (chosen.data.params["t"], gone.data.tags["current"]) == ("100", "false")
    assert chosen.info.run_name == "diffusion n=8"  # It was "diffusion t=100 n=8".
    by_set = {name: v for name, v in chosen.data.metrics.items() if name.startswith("auroc/")}
    assert math.isnan(by_set.pop("auroc/b"))
    assert list(by_set.values()) == [37.5, 37.5]


def content(folder):
    """What the folder's runs hold, by key, apart from their IDs and times."""
    client, found = client_of(folder), {}
    for run in runs(folder):
        tags = dict(run.data.tags)
        tags["linked"] = bool(tags.pop("mlflow.note.content", None))
        parent = tags.pop("mlflow.parentRunId", None)
        histories = map(partial(client.get_metric_history, run.info.run_id), run.data.metrics)
        assert tags["oodsweep.key"] not in found
        found[tags["oodsweep.key"]] = (
            *(run.info.status, tags, run.data.params, inputs(run)),
            [file.path for file in client.list_artifacts(run.info.run_id)],
            parent and client.get_run(parent).info.run_name,
            sorted((point.key, point.step, point.value) for each in histories for point in each),
        )
    return found


def test_a_sync_that_is_killed_after_any_request_is_completed_without_duplicates(
    efficiency, with_database, tmp_path
):
    from mlflow import MlflowClient

    cell = efficiency.done[0].model_copy(update={"trials": [efficiency.done[0].best]})
    manifest = efficiency.manifest.model_copy(
        update={"cells": [cell], "store": efficiency.store.location}
    )
    for name in ("whole", "killed"):
        manifest.save(with_database(tmp_path / name))
    assert MlflowSync(tmp_path / "whole").finish() is None

    def dying(method):
        def call(*arguments):
            method(*arguments)
            if method.__name__ != "log_batch" or any(arguments[2:]):
                raise Killed

        return call

    kills = 0
    names = ["create_run", "log_batch", "log_inputs"]
    with mock.patch.multiple(MlflowClient, **{n: dying(getattr(MlflowClient, n)) for n in names}):
        for _ in range(20):
            try:
                assert MlflowSync(tmp_path / "killed").finish() is None
                break
            except Killed:
                kills += 1
    assert kills == 2 + 3 + 3  # The report's run has no inputs.
    assert content(tmp_path / "killed") == content(tmp_path / "whole")


def linked_files(folder, run):
    """The folder with the files of the run that this run's description links to."""
    holder = re.search(r"/runs/(\w+)/artifacts/report.html", run.data.tags["mlflow.note.content"])
    return Path(url2pathname(urlparse(client_of(folder).get_run(holder[1]).info.artifact_uri).path))


def test_a_users_edits_stay_and_a_moved_folder_links_to_its_own_report(with_database, tmp_path):
    run = sweep(first := with_database(tmp_path / "first"), ["b"])
    [chosen], client = runs(first, "tags.selected = 'true'"), client_of(first)
    assert chosen.info.run_name == "diffusion t=700 n=8"
    client.update_run(chosen.info.run_id, name="Mine")
    sweep(first, ["b"], ts=[700])  # We would now call it "diffusion n=8".
    note = f"{chosen.data.tags['mlflow.note.content']} Deployed in May."
    client.set_tag(chosen.info.run_id, "mlflow.note.content", note)
    moved = shutil.copytree(first, tmp_path / "moved 100% here")
    (moved / "report.html").write_text("The copy's")
    (moved / "tables").mkdir()
    (moved / "tables" / "detection.csv").write_text("auroc")
    assert MlflowSync(moved).finish() is None

    after = client_of(moved).get_run(chosen.info.run_id)
    assert after.info.run_name == "Mine"
    assert after.data.tags["mlflow.note.content"].count("All winners") == 1
    assert after.data.tags["mlflow.note.content"].endswith(" Deployed in May.")
    assert len(runs(moved)) == len(runs(first))
    [files] = {linked_files(moved, each) for each in runs(moved, "tags.level != 'report'")}
    assert files.is_relative_to(moved)
    assert (files / "report.html").read_text() == "The copy's"
    assert (files / "tables" / "detection.csv").exists()
    assert not list(first.rglob("report.html"))
    assert linked_run(moved, run.done[0], None)[1] == files.parent.name


def test_a_database_of_a_later_mlflow_is_kept_and_made_anew(with_database, tmp_path):
    with closing(sqlite3.connect(with_database(tmp_path) / "mlflow.db")) as database, database:
        database.execute("PRAGMA user_version = 9000000")
        database.execute("UPDATE alembic_version SET version_num = 'unheard'")
    later = (tmp_path / "mlflow.db").read_bytes()
    assert "a later version of MLflow" in prepare_database(tmp_path / "mlflow.db")
    assert (tmp_path / "mlflow.db.later-1").read_bytes() == later
    sweep(tmp_path, ["b"])
    assert len(runs(tmp_path, "tags.level = 'setting'")) == 2


def test_losses_and_test_scores_show_while_the_sweep_runs(
    tiny, with_database, tmp_path, monkeypatch
):
    study, out = efficiency_study(tmp_path, tiny(), search={}), with_database(tmp_path / "out")
    monkeypatch.setattr(live_curve, "WRITE_EVERY", 0)
    monkeypatch.setattr(sync, "WRITE_EVERY", 0.2)
    monkeypatch.setattr("support.processes.PATIENCE", 60)
    halfway = []

    def count(where):
        with closing(sqlite3.connect(out / "mlflow.db")) as db:
            query = f"SELECT count(*) FROM latest_metrics JOIN runs USING (run_uuid) WHERE {where}"
            return db.execute(query).fetchone()[0]

    def watch(share):
        if share == 0.5:
            wait_for(
                lambda: count("key = 'train_loss' AND step = 6 AND status = 'RUNNING'"), "loss"
            )
            wait_for(lambda: count("key = 'gadgets'") == 2 * len(halfway), "the test scores")
            halfway.append(share)

    runner = Inline(mlflow=True)

    def watched(job, store):
        return worker.do_job(job, store, watch if hasattr(job, "trial") else lambda share: None)

    monkeypatch.setattr(studies, "do_job", watched)
    runner.run(study, out)
    assert len(halfway) == 2
    api.clean(out)
    assert not list(out.glob("store/curves/*"))

    run, scores = Run(out), table(out, "robustness").set_index("size")
    for cell in run.done:
        [winner] = runs(out, f"tags.winner = 'true' and params.size = '{cell.size}'")
        parent = client_of(out).get_run(winner.data.tags["mlflow.parentRunId"])
        result = run.store.read_record(result_file(cell.best.key), TrialResult)
        curve = client_of(out).get_metric_history(winner.info.run_id, "train_loss")
        assert sorted((point.step, point.value) for point in curve) == list(result.losses.items())
        for each in (winner, parent):
            assert each.data.metrics["id_test"] == scores.loc[cell.size, "id_score"]
            assert each.data.metrics["gadgets"] == scores.loc[cell.size, "ood_score"]
            assert each.info.start_time == int(1000 * result.started)
            assert each.info.end_time == int(1000 * (result.started + result.seconds))
            assert set(inputs(each)) == {"films/train", "films/dev", "films/test", "gadgets/test"}
            assert (linked_files(out, each) / "study.resolved.yaml").exists()


def test_the_winners_view_puts_the_lowest_error_first(efficiency):
    def ascending(run):
        return json.loads(view_tags(run)["mlflow.sharedViewState.winners"])["orderByAsc"]

    error = SimpleNamespace(higher_is_better=False)
    assert not ascending(efficiency)
    assert ascending(SimpleNamespace(manifest=efficiency.manifest, metric=error))


def test_a_trial_that_is_run_again_sheds_its_failure(efficiency, with_database, tmp_path):
    folder = with_database(shutil.copytree(efficiency.folder, tmp_path / "run"))
    run, cell = Run(folder), efficiency.done[0]
    good = run.store.read(file := result_file(cell.trials[0].key))
    failure = {"state": "failed", "error": "No.", "seconds": 1.0}
    run.store.write_record(file, TrialResult(started=0, **failure))
    trials = [cell.trials[0].model_copy(update=failure), *cell.trials[1:]]
    failed = cell.model_copy(update={"trials": trials})
    run.manifest.model_copy(update={"cells": [failed]}).save(folder)
    assert MlflowSync(folder).finish() is None
    [before] = runs(folder, "attributes.status = 'FAILED' and tags.error = 'No.'")

    run.store.write(file, good)
    run.manifest.save(folder)
    assert MlflowSync(folder).finish() is None
    after = client_of(folder).get_run(before.info.run_id)
    assert (after.info.status, after.data.tags.get("error")) == ("FINISHED", None)
    assert after.data.metrics["dev_score"] == cell.trials[0].dev_score


def test_the_first_releases_runs_keep_all_that_they_had(tmp_path):
    with tarfile.open(ARCHIVES / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "efficiency" / "run"
    if prepare_database(folder / "mlflow.db"):
        pytest.skip("The installed MLflow is older than the one that wrote the archive.")
    before = runs(folder)
    assert MlflowSync(folder).finish() is None
    after = {run.info.run_id: run for run in runs(folder)}
    assert len(after) == len(before) > 0
    for old in before:
        new = after[old.info.run_id]
        for part in ("tags", "params", "metrics"):
            assert getattr(old.data, part).items() <= getattr(new.data, part).items()
        assert new.info.run_name == old.info.run_name
        assert "films/train" in inputs(new)
        assert ("id_test" in new.data.metrics) >= (new.data.tags["winner"] == "true")
