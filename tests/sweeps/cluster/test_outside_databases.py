"""An Optuna database of the user's own, and addresses that are refused."""

import optuna
import pytest

from oodsweep.core.errors import InputError
from oodsweep.sweeps import api
from oodsweep.sweeps.credentials import redacted
from support.processes import free_port
from support.servers import PASSWORD, leaks, postgres_programs, postgres_server
from support.studies import Inline, Killed

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's server is not installed")
def test_a_sweep_resumes_on_postgresql(reference, tmp_path):
    with postgres_server() as url:
        with pytest.raises(Killed):
            Inline(slots=3, die_after=3).run(reference.study, tmp_path, optuna=url)
        Inline().run(reference.study, tmp_path, optuna=url)
        storage = optuna.storages.RDBStorage(url)
        trials = [t for s in storage.get_all_studies() for t in storage.get_all_trials(s._study_id)]
        storage.engine.dispose()
        with pytest.raises(InputError, match="Cannot open the Optuna database") as refusal:
            Inline().run(reference.study, tmp_path, optuna=url.replace(PASSWORD, PASSWORD * 2))
    assert "password authentication failed" in str(refusal.value)
    assert PASSWORD not in str(refusal.value)
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 8
    reference.assert_same(tmp_path)
    assert not (tmp_path / "optuna.db").exists()
    assert leaks(tmp_path) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optuna": f"lab:{PASSWORD}@nonsense"}, "Cannot open the Optuna database"),
        ({"optuna": f"nosuchdb://lab:{PASSWORD}@127.0.0.1/x"}, "Cannot open the Optuna database"),
        ({"mlflow": f"sqlite://lab:{PASSWORD}@/x"}, "URL of a tracking server"),
        ({"store": f"s3://key:{PASSWORD}/x@bucket/store"}, "cannot hold credentials"),
        ({"store": "nosuchfs://bucket"}, "Cannot open the store"),
        ({"address": f"http://lab:{PASSWORD}@127.0.0.1:1"}, "use `oodsweep submit`"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(reference, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message) as refusal:
        api.run(reference.study, tmp_path, **arguments)
    assert PASSWORD not in str(refusal.value)
    assert leaks(tmp_path) == []


def test_a_cluster_that_is_not_there_is_refused(reference, tmp_path):
    with pytest.raises(InputError, match="Cannot join the Ray cluster"):
        api.run(reference.study, tmp_path, address=f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://lab:a%40b@db/x", "postgresql://***@db/x"),
        ("postgresql://lab:with space/and@sign@db/x", "postgresql://***@db/x"),
        ("postgresql://db/x?password=hush", "postgresql://db/x?***"),
        ("https://token@host:5000", "https://***@host:5000"),
        ("http://host:5000/path", "http://host:5000/path"),
    ],
)
def test_redaction(url, shown):
    assert redacted(f"No answer from {url} today", url) == f"No answer from {shown} today"
