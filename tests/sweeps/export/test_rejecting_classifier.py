"""From one file of labelled texts to a classifier that rejects."""

import json
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions

import numpy as np
import pandas as pd
import pytest
import transformers
import yaml

from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.run import Run
from oodsweep.core.export.predictor import Predictor
from oodsweep.core.models.config import OutputSpec
from oodsweep.sweeps.config import intents
from oodsweep.sweeps.config.loading import load_study
from oodsweep.sweeps.export.choice import Wanted, choose_detector
from oodsweep.sweeps.export.exporting import export
from oodsweep.sweeps.planning import datasets, inputs
from support.studies import Inline, detection_study
from support.texts import BAD, FILLER, FILMS, GADGETS, RECIPES, WEATHER, prose, write_rows

pytestmark = pytest.mark.slow

TOPICS = {"Films": FILMS, "My Gadgets": GADGETS, "WEATHER": WEATHER, "Food": RECIPES, "Bad": BAD}


def tickets(path, rows=60):
    made = [
        row | {"label": label}
        for label, words in TOPICS.items()
        for row in prose(rows, 0, [*words, *FILLER[:2]])
    ]
    return write_rows(path, made)


@pytest.fixture(scope="module")
def made(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("intents")
    data = {"films": {"train": tickets(folder / "tickets.jsonl"), "hold_out": {"share": 0.25}}}
    detectors = [{"name": "prototype_knn", "k": [1, 5]}, "frozen_knn", "ensemble"]
    changes = {"data": data, "ood": [], "ood_dev": None, "detectors": detectors, "seeds": [0, 1]}
    changes["search"] = {"space": {"learning_rate": [1e-3, 3e-3]}}
    return Inline().run(detection_study(folder, tiny(), **changes), folder / "run")


@pytest.fixture(scope="module")
def results(made):
    return DetectionResults(Run(made.folder))


@pytest.fixture(scope="module")
def model(made, tmp_path_factory):
    return export(made.folder, tmp_path_factory.mktemp("model"), detector="prototype_knn")


def test_only_the_seeds_own_draws_are_in_the_tables(made, results):
    table = made.tables["open_set"]
    assert " ".join(table.columns[:9]) == "id ood model detector size seed accuracy open_f1 auroc"
    assert len(table) == 3 * 2
    assert list(made.tables["detection"]["k"].dropna()) == [1, 5, 1, 5]
    [choosing] = {tuple(cell.unknown) for cell in results.run.done if cell.role == "choice"}
    for each in results.selected:
        unknown = set(results.examples(each, "films/held_out").label)
        assert unknown == set(results.cell_of(each).unknown)
        assert unknown.isdisjoint([*choosing, *results.examples(each, "films/train").label])
    assert {"most_rejected", "worst_mistakes", "open_set_thresholds"} <= made.tables.keys()


def test_the_report_and_the_export_agree_without_a_test_score(made, results, tmp_path):
    run = Run(shutil.copytree(made.folder, tmp_path / "run"))
    for cell in run.done:
        for split in ("films/test", "films/held_out"):
            for file in (files[split] for files in cell.scorers.values() if split in files):
                run.store.delete(file)
    chosen, reason = choose_detector(DetectionResults(run), Wanted())
    assert f"the recommended detector is {chosen.detector}. {reason}" in made.findings[1]
    assert "The best of 3 on dev data, with OSCR" in reason
    assert results.cell_of(chosen).role == "final"


@pytest.mark.parametrize("detector", ["prototype_knn", "frozen_knn", "ensemble"])
def test_the_export_knows_all_classes_as_they_are_spelt(made, results, tmp_path, detector):
    predictor = Predictor(export(made.folder, tmp_path, detector=detector).folder)
    final, _ = choose_detector(results, Wanted(detector=detector))
    texts = results.examples(final, "films/check").text
    found, stored = predictor.predict(texts), results.labelled(final, "films/check")
    assert list(found) == ["row", "text", "label", "probability", "score", "ood"]
    assert set(found["label"]) == set(TOPICS)
    assert list(found["label"]) == list(stored["label"])
    np.testing.assert_allclose(found["probability"], stored["probability"], atol=1e-3)
    np.testing.assert_allclose(predictor.predict(texts[0])["score"], found["score"][0], atol=1e-3)


def test_one_forward_pass_gives_everything(model):
    predictor, calls = Predictor(model.folder), []
    [network] = predictor.networks
    network.engine.network.register_forward_hook(lambda *_: calls.append(1))
    assert predictor.predict("rain and snow")["label"][0] == "WEATHER"
    assert len(calls) == 1


def test_the_card_says_which_figures_are_of_held_out_runs(made, model):
    assert list(model.scores["of"]) == ["this model"] + ["2 held-out runs"] * 2
    table = made.tables["open_set"].query("detector == 'prototype_knn'")
    assert model.scores["auroc"].iloc[-1] == pytest.approx(table["auroc"].mean())
    # The 286th of 300 scores: 286 / 301.
    assert "like the 300 of films" in model.guarantee
    assert "It would catch" in model.catch
    assert "about 95% or more" in (model.folder / "README.md").read_text()


def test_a_trained_model_learns_from_every_row_and_its_folds_calibrate_it(results):
    final, _ = choose_detector(results, Wanted(detector="prototype_knn"))
    manifest, cell = results.run.manifest, results.cell_of(final)
    everything = set(results.examples(final, "films/train").text)
    assert len(everything) == 300
    held, scores = [], []
    for fold in manifest.folds_of(cell):
        train, dev = (results.run.store.read_examples(x.digest).text for x in fold.splits.values())
        assert set(train) == everything - set(dev)
        held += dev
        scores += list(results.scorers.read((fold.name, final.terms[0].scorer), "films/dev"))
    assert held == results.examples(final, "films/dev").text
    assert final.threshold == sorted(scores)[285]
    first = next(x for x in manifest.cells if (x.method, x.role) == (cell.method, None))
    for each in [cell, *manifest.folds_of(cell)]:
        assert [trial.params for trial in each.trials] == [first.best.params]


@pytest.fixture(scope="module")
def frozen(tiny, tmp_path_factory):
    """Word counts and frozen features, with rows of no class and one with a wrong label."""
    folder = tmp_path_factory.mktemp("frozen")
    rows = pd.read_json(tickets(folder / "all.jsonl", 30), lines=True).to_dict("records")
    rows += [row | {"label": "N/A"} for row in prose(20, 0, ["who", "likes", "cafe", "yes"])]
    rows += [{"text": " ".join(WEATHER), "label": "Food"}]
    entry = {"train": write_rows(folder / "all.jsonl", rows), "hold_out": {"share": 0.25}}
    data = {"films": entry | {"unknown": "n/a", "name_examples": True}}
    changes = {"data": data, "ood": [], "ood_dev": None, "detectors": ["frozen_knn"]}
    return Inline().run(detection_study(folder, tiny(), **changes), folder / "run")


def test_the_card_says_what_the_export_itself_catches(frozen, tmp_path):
    done, run = export(frozen.folder, tmp_path), Run(frozen.folder)
    predictor, card = Predictor(tmp_path), done.scores.set_index("set")
    assert sorted(predictor.record.labels) == sorted(TOPICS)
    assert list(card["rows"]) == [151, 151, 20]
    unknown = predictor.predict(run.examples("films/unknown").text)
    assert card["flagged"]["films/unknown"] == pytest.approx(100 * unknown["ood"].mean())
    results = DetectionResults(run)
    final, _ = choose_detector(results, Wanted())
    rows, [network] = results.examples(final, "films/train"), predictor.networks
    features = network.run(OutputSpec(name="features"), rows, network.encode(rows))["features"]
    unit, labels = features / np.linalg.norm(features, axis=1)[:, None], np.array(rows.label)
    cosines = np.where(labels[:, None] == labels, -1, unit @ unit.T)
    caught = -np.sort(cosines)[:, -5:].mean(1) > predictor.threshold
    assert card["flagged"]["films/as_unknown"] == pytest.approx(100 * caught.mean(), abs=1)
    assert f"about {card['flagged']['films/as_unknown']:.0f}% " in done.catch
    assert f"{unknown['ood'].sum()} of 20 " in done.catch
    assert done.catch in (tmp_path / "README.md").read_text()


def test_the_report_finds_a_mislabelled_row(frozen):
    first = frozen.tables["likely_mislabelled"].iloc[0]
    assert list(first[["text", "class", "label"]]) == [" ".join(WEATHER), "Food", "WEATHER"]


def test_a_run_of_format_2_keeps_its_splits_until_its_data_changes(tiny, tmp_path, monkeypatch):
    data = {"films": {"train": tickets(tmp_path / "rows.jsonl", 20), "hold_out": {"share": 0.25}}}
    changes = {"data": data, "ood": [], "ood_dev": None, "models": [], "detectors": ["unigram"]}
    study, file = detection_study(tmp_path, tiny(), **changes), tmp_path / "run" / "manifest.json"
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "load_datasets", lambda study, _: datasets._load(study, ["films"]))
        Inline().run(study, file.parent)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2, "by_position": []}))
    for _ in range(2):
        (runner := Inline()).run(study, file.parent)
        assert (runner.jobs, len(Run(file.parent).examples("films/test"))) == ([], 20)
    assert "at least 88.8% of new texts like the 8" in export(file.parent, tmp_path / "m").guarantee
    tickets(tmp_path / "rows.jsonl", 21)
    Inline().run(study, file.parent)
    assert all(cell.cross_fitted for cell in Run(file.parent).done)


def test_the_threshold_moves_without_training(model, results, tmp_path, command):
    final, _ = choose_detector(results, Wanted(detector="prototype_knn"))
    traffic = write_rows(tmp_path / "traffic.jsonl", prose(99, 1, [*FILLER, *FILMS]))
    assert command("calibrate", model.folder, "--acceptance", 50, "--to", tmp_path / "half")[0] == 0
    for predictor in (Predictor(tmp_path / "half"), Predictor(model.folder, acceptance=50)):
        assert predictor.threshold == np.sort(final.scores(results.scorers, "films/dev"))[150]
    status, printed, _ = command("calibrate", model.folder, traffic, "--to", tmp_path / "new")
    assert (status, "at least 95% of new texts" in printed) == (0, True)
    assert pd.concat(Predictor(tmp_path / "new").predict_file(traffic))["ood"].sum() == 4
    assert "flagged" not in (tmp_path / "new" / "README.md").read_text()


def test_threads_get_what_serial_calls_do(model):
    predictors = [Predictor(model.folder), Predictor(model.folder)]  # They share a tokenizer.
    batches = [[row["text"] * (1 + n % 9) for row in prose(1 + n % 5, n, FILMS)] for n in range(80)]

    def call(number):
        return predictors[number % 2].predict(batches[number])

    with ThreadPoolExecutor(8) as pool:
        for number, frame in enumerate(list(pool.map(call, range(80)))):
            pd.testing.assert_frame_equal(frame, call(number), check_exact=True)


def test_truncated_texts_are_counted(model, tmp_path, command):
    texts = [" ".join(["film"] * words) for words in (3, 30, 31, 200)]  # 30 fit, with CLS and SEP.
    assert Predictor(model.folder).predict(texts).attrs["truncated"] == 2
    file = write_rows(tmp_path / "long.jsonl", [{"text": text} for text in texts])
    assert "2 texts truncated at max_length, 32 tokens" in command("predict", model.folder, file)[2]


def test_a_python_tokenizer_is_exported_and_explained(tiny, tmp_path):
    folder = shutil.copytree(tiny("roberta"), tmp_path / "model")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    pieces = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "@@")]
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (folder / "bpe.codes").write_text("q z 1\n")
    transformers.BertweetTokenizer(f"{folder}/vocab.txt", f"{folder}/bpe.codes").save_pretrained(
        folder
    )
    Inline().run(detection_study(tmp_path, str(folder), detectors=["diffusion"]), tmp_path / "run")
    predictor = Predictor(export(tmp_path / "run", tmp_path / "out", detector="diffusion").folder)
    assert list(predictor.explain("a cat")["word"]) == ["", "a", "cat", "cat", "cat", ""]


def test_the_wheel_and_the_requirements_are_enough_to_predict(made, model, tmp_path, command):
    first, folder = tmp_path / "first", tmp_path / "moved"
    command("export", made.folder, "--to", first, "--detector", "prototype_knn", "--wheel")
    command("calibrate", first, "--to", folder, "--acceptance", 90)
    *pins, wheel = (folder / "requirements.txt").read_text().split()
    assert (model.folder / "requirements.txt").read_text().split() == pins
    assert not [*model.folder.rglob("*.whl"), *model.folder.rglob("*.py")]
    zipfile.ZipFile(folder / wheel).extractall(tmp_path)
    script = """
import builtins, json, sys
plain, wanted = builtins.__import__, set()
def noting(name, globals=None, *more, **named):
    if (globals or {}).get("__name__", "").startswith("oodsweep"):
        wanted.add(name.partition(".")[0])
    return plain(name, globals, *more, **named)
builtins.__import__ = noting
sys.path.insert(0, "")
import pandas
from oodsweep.core.export import pyfunc
found = pyfunc._load_pyfunc(sys.argv[1]).predict(pandas.DataFrame({"text": ["rain snow", " "]}))
print(json.dumps([pyfunc.__file__, list(found["label"]), list(wanted - sys.stdlib_module_names)]))
"""
    output = subprocess.check_output([sys.executable, "-c", script, folder], cwd=tmp_path)
    file, labels, imported = json.loads(output)
    assert (file.startswith(str(tmp_path)), labels) == (True, ["WEATHER", None])
    known, required = packages_distributions(), {pin.partition("==")[0] for pin in pins}
    needed = {known[name][0].lower().replace("_", "-") for name in imported if name != "oodsweep"}
    assert needed <= required
    assert required.isdisjoint({"ray", "optuna", "deepspeed", "oodsweep"})


def test_a_registered_model_loads_from_the_registry_and_leads_to_its_run(made, tmp_path):
    import mlflow

    run = shutil.copytree(made.folder, tmp_path / "run")
    uris = [export(run, tmp_path / name, register="intents").registered for name in "ab"]
    assert uris == ["models:/intents/1", "models:/intents/2"]
    client = mlflow.MlflowClient(*[f"sqlite:///{run}/mlflow.db"] * 2)
    version = client.get_model_version("intents", "2")
    assert "(final)" in client.get_run(version.run_id).info.run_name
    loaded = mlflow.pyfunc.load_model(version.source)
    assert loaded.metadata.signature.outputs.input_names() == [
        "label",
        "probability",
        "score",
        "ood",
    ]
    assert list(loaded.predict(pd.DataFrame({"text": ["rain snow"]}))["label"]) == ["WEATHER"]


def test_init_writes_paths_from_the_study_and_fits_the_study_to_the_texts(
    tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "studies").mkdir()
    tickets(tmp_path / "a: #1.jsonl")
    long = [
        {"text": f"{n} " + "wo ist mein Paket " * 40, "label": "abc"[n % 3]} for n in range(900)
    ]
    write_rows(tmp_path / "long.jsonl", long)
    assert command("init", "intents", "--train", "a: #1.jsonl", "--to", "studies")[0] == 0
    assert command("init", "intents", "--train", "long.jsonl", "--to", "long.yaml")[0] == 0
    short, lean = (
        yaml.safe_load((tmp_path / name).read_text())
        for name in ("studies/intents.yaml", "long.yaml")
    )
    assert short["data"]["intents"]["train"] == "../a: #1.jsonl"
    assert (len(short["detectors"]), short["seeds"]) == (1, [0, 1, 2])
    # 900 rows are within 160,000 tokens of the multilingual encoder, at twice MiniLM's cost, at 64.
    assert (lean["models"], lean["train"]) == ([intents.MULTILINGUAL.name], {"max_length": 64})
    write_rows(tmp_path / "two.jsonl", [row for row in long if row["label"] != "c"])
    write_rows(tmp_path / "third.jsonl", [row for row in long if row["label"] == "c"])
    assert command("init", "intents", "--train", "two.jsonl", "--train", "third.jsonl")[0] == 0
    both = yaml.safe_load((tmp_path / "intents.yaml").read_text())
    assert both["data"]["intents"]["train"] == ["./two.jsonl", "./third.jsonl"]
    for arguments, message in [
        (["intents"], "needs --train"),
        (["intents", "--train", "two.jsonl"], "has 2 classes"),
        (["intents", "--train", "long.jsonl", "--to", "long.yaml"], "File exists"),
        (["quickstart", "--train", "long.jsonl"], "Only `init intents`"),
    ]:
        status, _, errors = command("init", *arguments)
        assert (status, message in errors) == (2, True), errors


@pytest.mark.parametrize(("rows", "encoders", "tunes"), [(90, 2, False), (3000, 2, True)])
def test_init_compares_what_there_is_time_for(tmp_path, command, rows, encoders, tunes):
    texts = (f"where is the parcel with my order number {n}, which was due" for n in range(rows))
    made = [{"text": text, "label": ["a", "b", "c", "none"][n % 4]} for n, text in enumerate(texts)]
    file, to = write_rows(tmp_path / "rows.jsonl", made), tmp_path / "study.yaml"
    assert command("init", "intents", "--train", file, "--unknown", "None", "--to", to)[0] == 0
    study = load_study(to)
    expected = [intents.ENGLISH.name, intents.LARGER_ENGLISH.name][:encoders]
    assert [model.name for model in study.models] == expected
    assert ("prototype_knn" in [entry.name for entry in study.detectors]) == tunes
    assert study.data["intents"].unknown_labels == ("none",)
    assert all(entry.options["unknown_weight"] for entry in study.detectors)


def test_init_does_not_fine_tune_a_given_encoder_that_is_too_large_for_the_time(tmp_path, command):
    made = [{"text": f"where is order number {n}", "label": "abc"[n % 3]} for n in range(3000)]
    file = write_rows(tmp_path / "rows.jsonl", made)
    for width, tunes in [(384, True), (1536, False)]:
        model, to = tmp_path / str(width), tmp_path / f"{width}.yaml"
        sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": 6}
        transformers.BertConfig(**sizes).save_pretrained(model)
        assert command("init", "intents", "--train", file, "--model", model, "--to", to)[0] == 0
        assert ("prototype_knn" in [entry.name for entry in load_study(to).detectors]) == tunes
