"""No run loses its work to another that takes its name or its path."""

import shutil

import pytest

from oodsweep.analysis.content import Content
from oodsweep.core.errors import InputError
from oodsweep.core.storage.manifest import Manifest
from oodsweep.sweeps import api
from oodsweep.sweeps.run_folder.inventory import result_files
from support.studies import Inline, Killed, detection_study
from support.texts import reviews, write_rows


@pytest.fixture(autouse=True)
def _without_reports(monkeypatch):
    """They take most of the time, and these tests read only manifests and stores."""
    content = Content()
    monkeypatch.setattr("oodsweep.analysis.report.write_report", lambda *given: content)


@pytest.fixture
def study(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return detection_study(tmp_path, tiny(), detectors=["unigram"])


def replace_training_rows(folder):
    write_rows(folder / "films-train.jsonl", reviews(100, 77))


def missing_files(folder):
    manifest = Manifest.load(folder)
    return [name for name in result_files(manifest) if not manifest.open_store(folder).exists(name)]


@pytest.mark.parametrize(
    ("transfer", "to", "reports"),
    [
        (shutil.move, "archive/june", False),
        (shutil.copytree, "june", False),
        (shutil.copytree, "archive/june", True),
    ],
    ids=["moved", "copied beside it", "copied elsewhere and opened"],
)
def test_clean_spares_a_run_that_was_moved_or_copied(study, tmp_path, transfer, to, reports):
    out, kept, store = tmp_path / "run", tmp_path / to, str(tmp_path / "store")
    Inline().run(study, out, store=store)
    kept.parent.mkdir(exist_ok=True)
    transfer(out, kept)
    if reports:
        api.report(kept)
    Inline().run(study, out, store=store)
    replace_training_rows(tmp_path)
    Inline().run(study, out)
    assert result_files(Manifest.load(kept)) - result_files(Manifest.load(out))
    api.clean(out)
    assert missing_files(kept) == []

    [record] = (tmp_path / "store" / "runs").glob("*.kept")
    shutil.rmtree(record)
    api.clean(out)
    assert missing_files(kept)


def test_clean_waits_for_a_moved_run_that_is_unfinished(study, tmp_path):
    out, store = tmp_path / "run", str(tmp_path / "store")
    with pytest.raises(Killed):
        Inline(die_after=1).run(study, out, store=store)
    shutil.move(out, tmp_path / "june")
    replace_training_rows(tmp_path)
    Inline().run(study, out, store=store)
    with pytest.raises(InputError, match="unfinished"):
        api.clean(out)


def test_a_default_folder_takes_edits_and_refuses_other_studies(study, tmp_path):
    folder = tmp_path / "runs" / "small"
    Inline().run(study, None)
    replace_training_rows(tmp_path)
    Inline().run(study, None, overrides={"acceptance": 90})
    before = (folder / "manifest.json").read_bytes()

    twin = shutil.copy(study, tmp_path / "twin.yaml")
    other_rows = {"data.films.train": write_rows(tmp_path / "other.jsonl", reviews(90, 78))}
    for command in (Inline().run, api.plan):
        with pytest.raises(InputError, match=r"study\.yaml.*--out"):
            command(twin, None)
        with pytest.raises(InputError, match=r"other data.*--out"):
            command(study, None, overrides=other_rows)
    assert (folder / "manifest.json").read_bytes() == before

    study.unlink()  # So the twin is that file under a new name.
    assert Inline().run(twin, None).complete
    assert Inline().run(twin, folder, overrides=other_rows).complete
