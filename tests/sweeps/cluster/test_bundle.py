"""What `submit` sends, and what it refuses."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import oodsweep
from oodsweep.core.errors import InputError
from oodsweep.sweeps import api
from oodsweep.sweeps.cluster import bundle
from oodsweep.sweeps.cluster.bundle import STUDY_FILE, Bundle
from oodsweep.sweeps.config.loading import load_study
from oodsweep.sweeps.planning.plan import make_plan
from support.processes import free_port
from support.studies import detection_study, efficiency_study
from support.texts import reviews, write_rows


def unpacked(study, folder, **arguments):
    Bundle.of_study(study, **arguments).write(folder.with_suffix(".zip"))
    with zipfile.ZipFile(folder.with_suffix(".zip")) as archive:
        archive.extractall(folder)
    return folder / STUDY_FILE


def work_of(study):
    plan = make_plan(study)
    splits = {name: rows.digest for name, rows in plan.datasets.splits.items()}
    return splits, [(cell.record.name, cell.settings, cell.resources) for cell in plan.cells]


@pytest.mark.parametrize("make", [efficiency_study, detection_study])
def test_a_sent_study_has_the_same_keys(tiny, tmp_path, make):
    home = tmp_path / "venv" / "my [data]"
    (home / "shards").mkdir(parents=True)
    (home / "studies").mkdir()
    rows = [row | {"part": "ab"[n % 2]} for n, row in enumerate(reviews(200, 7))]
    write_rows(home / "all #1.jsonl", rows)
    for number in range(3):
        write_rows(home / "shards" / f"{number}.jsonl", reviews(10, 20 + number))
    for number, row in enumerate(reviews(20, 30)):
        (home / "classes" / row["label"]).mkdir(parents=True, exist_ok=True)
        (home / "classes" / row["label"] / f"{number}.txt").write_text(row["text"])
    shutil.copytree(tiny(), home / "model")
    films = {"train": "../all #1.jsonl#part=a", "dev": "../shards/*.jsonl", "test": "../classes"}
    file = make(home / "studies", "../model")
    study = load_study(file, {"data.films": films, "name": "1e-4", "train.epochs": 2})

    expected, sent = work_of(study), unpacked(study, tmp_path / "job")
    shutil.rmtree(home)
    assert load_study(sent).name == "1e-4"
    assert work_of(load_study(sent)) == expected


def test_a_job_runs_the_code_that_was_sent(reference, tmp_path):
    job = unpacked(load_study(reference.study), tmp_path / "job").parent
    program = "import oodsweep as a, oodsweep.core as b, oodsweep.sweeps as c; print(a, b, c)"
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=job, text=True)
    assert shown.count(f"{job}/oodsweep/") == 3
    assert (job / "oodsweep" / "__init__.py").read_bytes() == Path(oodsweep.__file__).read_bytes()
    assert (job / "oodsweep" / "analysis" / "render" / "page.html").exists()


def test_paths_that_only_the_cluster_has_are_left_as_they_are(reference):
    study = load_study(reference.study, {"data.gadgets.test": "/on/the/head.csv#test"})
    sent = Bundle.of_study(study)
    assert sent.left == ["/on/the/head.csv#test"]
    assert '"/on/the/head.csv#test"' in sent.study
    bare = Bundle.of_study(study, with_files=False)
    assert {Path(name).parts[0] for name in bare.contents} == {"oodsweep"}


def test_too_much_data_is_refused(reference, tmp_path):
    with (large := tmp_path / "large.csv").open("wb") as file:
        file.truncate(11 * bundle.MAX_BYTES)
    study = load_study(reference.study, {"data.gadgets.test": str(large)})
    with pytest.raises(InputError, match="--no-files"):
        Bundle.of_study(study).write(tmp_path / "job.zip")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": "runs/a"}, "--out must be an absolute path"),
        ({"store": "shared"}, "--store must be an absolute path"),
        ({"env": ["KEY=hush"]}, "--env number 1 is not one"),
        ({"address": "127.0.0.1:6379"}, "URL of the cluster's dashboard"),
        ({}, "Cannot submit to http://127.0.0.1"),
    ],
)
def test_a_submission_that_cannot_work_is_refused(reference, arguments, message):
    usual = {"out": "/runs", "address": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(InputError, match=message):
        api.submit(reference.study, **usual | arguments)


@pytest.mark.parametrize("words", [["hf_hush"], ["KEY=hush"], ["hush=="], ["PATH", "hush"]])
def test_a_secret_in_place_of_its_name_is_not_echoed(command, reference, words):
    address = f"http://127.0.0.1:{free_port()}"
    usual = ["submit", reference.study, "--address", address, "--out", "/runs"]
    status, output, errors = command(*usual, "--env", *words)
    assert status == 2
    assert "--env takes" in errors
    assert "hush" not in output + errors


def test_plug_ins_are_sent_even_without_files(reference, tmp_path):
    (plugin := tmp_path / "mine.py").write_text("import oodsweep")
    study = load_study(reference.study, {"plugins": [str(plugin)]})
    sent = unpacked(study, tmp_path / "job", with_files=False)
    plugin.unlink()
    (copy,) = map(Path, load_study(sent).plugins)
    assert (copy.name, copy.is_relative_to(tmp_path / "job")) == ("mine.py", True)
