"""The run's log, and the tracebacks that `status` shows."""

import re
from unittest import mock

import pytest

from oodsweep.sweeps import api
from oodsweep.sweeps.cluster import worker
from oodsweep.sweeps.run_folder.log import RunLog
from support.studies import Inline, efficiency_study


@pytest.mark.slow
def test_a_failed_trials_traceback_is_in_the_log_and_in_status(
    tiny, tmp_path, command, monkeypatch
):
    study, out = efficiency_study(tmp_path, tiny(), sizes=[16]), tmp_path / "out"
    run_trial = worker.run_trial
    monkeypatch.setenv("LAB_API_KEY", "k-51d0e7a3")

    def choosy(job, *others):
        if job.trial.settings.learning_rate == 1e-5:
            raise ArithmeticError("k-51d0e7a3 was refused")
        run_trial(job, *others)

    with mock.patch.object(worker, "run_trial", choosy):
        Inline().run(study, out)
    Inline().run(study, out)
    log = (out / "oodsweep.log").read_text()
    assert re.search(r"ERROR films .* trial 0 \{'learning_rate': 1e-05\} failed", log)
    assert re.search(r"INFO films .* trial 1 .* is complete", log)
    assert (log.count("INFO Started"), log.count("INFO Finished"), log.count("ERROR")) == (2, 2, 1)
    assert "in choosy" not in command("status", out)[1]
    for text in (log, api.status(out)["traceback"][0]):
        assert "in choosy" in text
        assert "ArithmeticError: *** was refused" in text
    assert "k-51d0e7a3" not in log
    assert "in choosy" in command("status", out, "--traceback")[1]


def test_the_log_holds_no_credentials_and_no_control_codes(tmp_path):
    log = RunLog(tmp_path, [None, "postgresql://lab:hush-hush@db/x"])
    log.warning("'hush-hush' is wrong for https://token@host/a?key=1 \x1b[2J\nERROR forged")
    first, second = (tmp_path / "oodsweep.log").read_text().splitlines()
    assert first.endswith("WARNING '***' is wrong for https://***@host/a?***  [2J")
    assert second == "    ERROR forged"
