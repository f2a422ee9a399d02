"""Running a finished study again does no work, unless something that it read or wrote differs."""

import shutil
import subprocess
import sys
from unittest import mock

import optuna
import pytest
from pandas.testing import assert_frame_equal

from oodsweep.sweeps import api
from oodsweep.sweeps.planning import checks
from oodsweep.sweeps.run_folder import receipt
from support.studies import Inline, detection_study, efficiency_study

pytestmark = pytest.mark.slow

PLUGIN = """import oodsweep, numpy

@oodsweep.register_detector("listed")
class Listed(oodsweep.Scorer):
    words: str = "words.txt"

    def score(self, fitted, outputs):
        return numpy.array([len(text) for text in outputs["text"]], float)
"""
AGAIN = """
import sys
from oodsweep.sweeps.cli.main import main

try:
    main()
finally:
    print(sorted({"torch", "transformers", "ray", "mlflow", "matplotlib"} & set(sys.modules)))
"""


class Planned(BaseException):
    """The run did not make do with its receipt."""


def is_unchanged(folder, **arguments):
    with mock.patch.object(api, "_checked_plan", side_effect=Planned):
        try:
            return api.run(folder / "study.yaml", folder / "run", **arguments)
        except Planned:
            return False


def assert_same_results(found, expected):
    assert list(found.tables) == list(expected.tables)
    for name, frame in expected.tables.items():
        assert_frame_equal(found.tables[name], frame, check_exact=True, obj=name)
        assert found.tables[name].attrs == frame.attrs
    assert_frame_equal(found.headline, expected.headline, check_exact=True)
    for name in vars(expected).keys() - {"tables", "headline"}:
        assert getattr(found, name) == getattr(expected, name), name


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    """A folder with a study, its data, its model and its run; a spare copy; and the results."""
    folder = tmp_path_factory.mktemp("finished")
    study = efficiency_study(folder, str(shutil.copytree(tiny(), folder / "model")), sizes=[16])
    results = Inline(mlflow=True, report=True, receipt=True).run(study, folder / "run")
    return folder, shutil.copytree(folder, tmp_path_factory.mktemp("spare") / "all"), results


@pytest.fixture
def folder(finished):
    folder, spare, _ = finished
    shutil.rmtree(folder)
    assert is_unchanged(shutil.copytree(spare, folder))
    return folder


def test_the_command_starts_no_cluster_and_loads_no_model(folder):
    command = [sys.executable, "-c", AGAIN, "run", folder / "study.yaml", "--out", folder / "run"]
    output = subprocess.check_output(command, text=True)
    assert output.startswith("Finished")
    assert "report.html" in output
    assert output.splitlines()[-1] == "[]"


def test_the_results_are_those_of_the_first_run(finished, folder):
    assert_same_results(is_unchanged(folder), finished[2])


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("study.yaml", "steps: 12", "steps: 13"),
        ("study.yaml", "name: small", "name: small\naxes: probit"),
        ("films-train.jsonl", '"positive"', '"negative"'),
        ("gadgets.jsonl", '"positive"', '"negative"'),
        ("model/config.json", '"gelu"', '"relu"'),
        ("run/.receipt.json", '"findings": ["', '"findings": ["Not: '),
    ],
)
def test_an_edit_is_noticed(folder, file, old, new):
    replace(folder / file, old, new)
    assert not is_unchanged(folder)


def test_other_options_and_another_path_are_noticed(folder, tmp_path):
    for arguments in [
        {"overrides": {"seeds": [1]}},
        {"store": str(tmp_path / "store")},
        {"optuna": f"sqlite:///{tmp_path}/optuna.db"},
        {"mlflow": "http://127.0.0.1:1"},
        {"retry_failed": True},
    ]:
        assert not is_unchanged(folder, **arguments), arguments
    (folder / "run").rename(tmp_path / "run")
    (folder / "run").symlink_to(tmp_path / "run")
    assert not is_unchanged(folder)


def test_other_software_is_noticed(folder, monkeypatch):
    monkeypatch.setattr(receipt, "_software", lambda: "upgraded")
    assert not is_unchanged(folder)


def test_an_enqueued_trial_is_noticed(folder):
    url = f"sqlite:///{folder}/run/optuna.db"
    study = optuna.load_study(study_name=optuna.get_all_study_names(url)[0], storage=url)
    study.enqueue_trial({"learning_rate": 1e-4})
    assert not is_unchanged(folder)


def test_every_kind_of_output_is_missed_if_it_is_deleted_or_damaged(folder):
    api.clean(folder / "run")  # What that leaves in the store, the study uses.
    assert is_unchanged(folder)
    files = {(file.parent, file.suffix): file for file in (folder / "run").glob("*/**/*.*")}
    outputs = [*files.values(), *(file for file in (folder / "run").iterdir() if file.is_file())]
    for file in outputs:
        if file.name in ("oodsweep.log", ".lock") or file.name.endswith(("-shm", "-wal")):
            continue
        content = file.read_bytes()
        file.unlink()
        assert not is_unchanged(folder), file
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        assert not is_unchanged(folder), file
        file.write_bytes(content)
    assert is_unchanged(folder)


def test_a_large_file_is_missed_if_it_is_written_again(folder, monkeypatch):
    monkeypatch.setattr(receipt, "HASHED_UP_TO", 10_000)
    Inline(receipt=True).run(folder / "study.yaml", folder / "run")
    assert is_unchanged(folder)
    [weights] = (folder / "run").glob("store/weights/*")
    weights.write_bytes(bytes(weights.stat().st_size))
    assert not is_unchanged(folder)


def test_a_run_that_mlflow_has_missed_leaves_no_receipt(folder):
    (folder / "run" / receipt.RECEIPT_FILE).unlink()
    with mock.patch("oodsweep.sweeps.tracking.sync.MlflowSync.finish", return_value="It failed."):
        Inline(mlflow=True, receipt=True).run(folder / "study.yaml", folder / "run")
    assert not is_unchanged(folder)


def test_a_plugin_is_not_rehearsed_again_and_an_edit_of_it_or_its_file_is_noticed(tiny, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "words.txt").write_text("rain")
    keys = {"plugins": ["mine.py"], "detectors": ["listed", "diffusion", "ensemble"]}
    study = detection_study(tmp_path, tiny(), diffusion={"t": [100, 700]}, **keys)
    first = Inline(receipt=True).run(study, tmp_path / "run")
    with mock.patch.object(checks, "rehearse", side_effect=Planned):
        assert_same_results(is_unchanged(tmp_path), first)
    for file, old, new in [("words.txt", "rain", "snow"), ("mine.py", "len(text)", "-len(text)")]:
        replace(tmp_path / file, old, new)
        assert not is_unchanged(tmp_path), file
        replace(tmp_path / file, new, old)
        assert is_unchanged(tmp_path)
