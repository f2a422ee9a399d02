"""The scores that MLflow's client reads back are those of the report's tables."""

import random
import re

import pytest

from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.sweeps.search.optuna_storage import sqlite_url
from oodsweep.sweeps.tracking.sync import MlflowSync
from support.detection_runs import synthetic_run
from support.studies import Inline, efficiency_study, table
from support.texts import reviews, write_rows

pytestmark = pytest.mark.slow


def synced(folder, with_database):
    """Gives a function that searches the folder's runs."""
    from mlflow import MlflowClient

    assert MlflowSync(with_database(folder)).finish() is None
    client = MlflowClient(sqlite_url(folder / "mlflow.db"))
    return lambda condition: client.search_runs(["1"], condition)


def run_on(rows, folder, model, *, group=None, **keys):
    """Train briefly on 40 of the rows. The others are dev, ID test and the OOD set."""
    rows = random.Random(0).sample(rows, len(rows))
    parts = {"train": rows[:40], "dev": rows[40:60], "test": rows[60:90], "ood": rows[90:]}
    files = {name: write_rows(folder / f"{name}.rows.jsonl", part) for name, part in parts.items()}
    columns = {"group": group} if group else {}
    data = {"gadgets": {"test": files.pop("ood")} | columns, "films": files | columns}
    study = efficiency_study(folder, model, data=data, sizes=[40], search="none", **keys)
    assert Inline().run(study, folder / "run").complete
    return folder / "run"


def tags_of(text):
    return ["B-long" if len(word) > 4 else "O" for word in text.split()]


@pytest.mark.parametrize(
    ("task", "target", "metrics"),
    [
        ("regression", len, ["spearman", "pearson", "rmse"]),
        ("multilabel", lambda text: [x for x in "bfw" if x in text], ["micro_f1", "macro_f1"]),
        ("tokens", tags_of, ["entity_f1"]),
    ],
)
def test_each_metric_of_a_task(tiny, with_database, tmp_path, task, target, metrics):
    rows = [row | {"label": target(row["text"])} for row in reviews(120, 0)]
    out = run_on(rows, tmp_path, tiny(initializer_range=0.1), task=task)
    [winner] = synced(out, with_database)("tags.winner = 'true'")
    [(_, row)] = table(out, "robustness").iterrows()
    for name, prefix in [("id_test", "id_"), ("gadgets", "ood_")]:
        expected = {f"{name}/{metric}": row[prefix + metric] for metric in metrics}
        expected[name] = row[f"{prefix}score"]
        assert 0 not in expected.values()
        found = {key: winner.data.metrics[key] for key in expected}
        assert found == pytest.approx(expected, abs=1e-3)


def test_each_group(tiny, with_database, tmp_path):
    names = {"news": "news", "blogs & more": "blogs _ more"}
    rows = [row | {"site": [*names][n % 3 == 0]} for n, row in enumerate(reviews(120, 0))]
    out = run_on(rows, tmp_path, tiny(initializer_range=0.1), group="site")
    search, groups = synced(out, with_database), table(out, "groups")
    sets = {"films": "id_test", "gadgets": "gadgets"}
    expected = {f"{sets[x.set]}/group/{names[x.group]}": x.score for x in groups.itertuples()}
    assert len(expected) == 4
    assert len(set(expected.values())) > 1
    expected["id_test/worst_group"] = table(out, "robustness")["id_worst_group"][0]
    for condition in ("tags.winner = 'true'", "tags.level = 'cell'"):
        [run] = search(condition)
        assert {key: run.data.metrics[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_the_ensemble_has_a_parent_a_threshold_and_links_to_its_members(with_database, tmp_path):
    run = synthetic_run(tmp_path, seeds=[0, 1], ensemble=True)
    search = synced(tmp_path, with_database)
    by_id = {each.info.run_id: each for each in search("params.seed = '1'")}
    [ensemble] = search("params.detector = 'ensemble' and params.seed = '1'")
    [fitted] = (x for x in DetectionResults(run).selected if x.members and x.seed == 1)
    assert ensemble.data.metrics["threshold"] == fitted.threshold
    parent = by_id[ensemble.data.tags["mlflow.parentRunId"]]
    assert parent.data.metrics["auroc/ensemble/sst2"] == ensemble.data.metrics["auroc/sst2"]
    assert parent.data.tags["current"] == "true"

    weights = {member.detector: member.weight for member in fitted.members}
    assert {x: ensemble.data.metrics[f"weight/tiny/{x}"] for x in weights} == weights
    linked = re.findall(r"Member .*?/runs/(\w+)", ensemble.data.tags["mlflow.note.content"])
    heaviest_first = sorted(filter(weights.get, weights), key=lambda name: -weights[name])
    assert [by_id[each].data.params["detector"] for each in linked] == heaviest_first
    assert {by_id[each].data.tags["selected"] for each in linked} == {"true"}
