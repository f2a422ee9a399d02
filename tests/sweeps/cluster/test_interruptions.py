"""One sweep on the embedded Ray, which loses its workers, is killed, is interrupted, and ends."""

import ipaddress
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlparse

import optuna
import psutil
import pytest

from oodsweep.core.storage.manifest import Manifest
from oodsweep.sweeps.cluster.watchdog import MARK
from support.gates import Gate, count_trials
from support.processes import ONE_CORE, Started, guarded, kill, titles, trial_workers, wait_for
from support.studies import COMMAND, Inline

pytestmark = pytest.mark.slow

OUR_LINE = re.compile(r"(films|gadgets)\b|(small|Done|Progress|Stopped|Warning|Report): |Finished")


@pytest.fixture(scope="module")
def story(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    seen = SimpleNamespace(out=folder / "run", home=folder / "home")
    env = guarded(seen.home, **ONE_CORE)
    command = [*COMMAND, "run", reference.study, "--out", seen.out]
    # In case the embedded Ray ever starts a dashboard: with this file it asks no cloud.
    (seen.home / "ray_bootstrap_config.yaml").write_text("{}")
    gate = Gate(seen.out / "store" / reference.gate_file)

    def ask(words):
        return subprocess.run(words, env=env, capture_output=True, text=True, timeout=300)

    with Started(command, env, folder / "early.log") as driver:
        wait_for(lambda: _is_starting_ray(driver), "Ray starts", driver)
        driver.popen.terminate()
        time.sleep(0.05)
        driver.popen.terminate()
        seen.terminated = driver.wait(), driver.output
        wait_for(lambda: not driver.family(), "the terminated driver's Ray is gone")

    with Started(command, env, folder / "first.log") as driver:
        gate.wait_for_worker(driver)
        wait_for(lambda: count_trials(seen.out, "complete"), "a trial is done", driver)
        seen.titles = list(titles(driver.family()).values())
        agents = [
            p for p, title in titles(driver.family()).items() if re.match(r"ray::\w+Agent", title)
        ]
        seen.agents = len(agents)
        seen.unmarked = [p for p in agents if MARK not in p.environ()]
        seen.listening = _listening(driver.family())
        seen.second_driver, seen.status = ask(command), ask([*COMMAND, "status", seen.out])
        kill(trial_workers(driver.family()))
        gate.reset()
        # A killed worker's last thread may hold the gate open for a moment.
        wait_for(lambda: "tried again" in driver.output, "the driver hears of the deaths", driver)
        gate.wait_for_worker(driver)  # The trial is being tried again.
        seen.failed_by_kill = count_trials(seen.out, "failed")
        driver.family()
        driver.popen.kill()
        wait_for(lambda: not driver.family(), "the killed driver's Ray is gone")
        seen.outputs = [driver.output]
    gate.reset()
    seen.results = {file: file.read_bytes() for file in seen.out.glob("store/trials/*.json")}
    seen.left_running = Counter(trial.state.name for trial in _optuna_trials(seen.out))["RUNNING"]

    with Started(command, env, folder / "second.log") as driver:
        gate.wait_for_worker(driver)
        driver.family()
        driver.interrupt()
        time.sleep(0.05)
        driver.popen.terminate()
        seen.interrupted = driver.wait()
        wait_for(lambda: not driver.family(), "the interrupted driver's Ray is gone")
        seen.outputs.append(driver.output)
    gate.remove()

    with Started(command, env, folder / "third.log") as driver:
        assert driver.wait() == 0, driver.output
        wait_for(lambda: not driver.family(), "the finished driver's Ray is gone")
        seen.outputs.append(driver.output)
    seen.again = ask(command)
    return seen


def _is_starting_ray(driver):
    return any("gcs_server" in title for title in titles(driver.family()).values())


def _listening(processes):
    return {
        connection.laddr.ip
        for process in processes
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }


def _optuna_trials(folder):
    url = f"sqlite:///{folder}/optuna.db"
    names = optuna.get_all_study_names(url)
    return [t for name in names for t in optuna.load_study(study_name=name, storage=url).trials]


def _mlflow(folder):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name("small").experiment_id])


def test_the_tables_are_those_of_an_uninterrupted_run(story, reference):
    reference.assert_same(story.out)


def test_the_finished_study_is_answered_from_its_receipt(story):
    assert story.again.returncode == 0
    assert "Nothing has changed" in (story.out / "oodsweep.log").read_text().splitlines()[-1]
    after_the_time = [x.partition("Finished in")[2] for x in (story.outputs[2], story.again.stdout)]
    assert len({output.partition("\n")[2] for output in after_the_time}) == 1


def test_no_finished_trial_runs_again(story):
    assert 0 < len(story.results) < 8
    assert all(file.read_bytes() == content for file, content in story.results.items())


def test_optuna_has_each_trial_once_and_none_running(story):
    assert story.left_running > 0
    assert [trial.state.name for trial in _optuna_trials(story.out)] == ["COMPLETE"] * 8


def test_a_killed_worker_fails_no_trial(story):
    assert story.failed_by_kill == count_trials(story.out, "failed") == 0
    assert re.search(r"films .* tried again. Its worker died", story.outputs[0])


def test_a_second_driver_is_refused_while_status_works(story):
    assert story.second_driver.returncode == 2
    assert "Another oodsweep process" in story.second_driver.stderr
    assert story.status.returncode == 0
    assert re.match(r"Running: \d/4 cells, [1-7]/8 trials", story.status.stdout)


def test_two_sigterms_while_ray_starts_exit_130(story):
    status, output = story.terminated
    assert status == 130
    assert output.endswith("Stopped: Finished trials are kept. Run the same command to resume.\n")
    assert "Traceback" not in output


def test_ctrl_c_says_how_to_resume_even_if_sigterm_follows(story):
    assert story.interrupted == 130
    assert story.outputs[1].rstrip().endswith("Run the same command to resume.")


def test_the_embedded_ray_keeps_to_itself(story):
    assert any("raylet" in title for title in story.titles)
    assert not any("dashboard/dashboard.py" in title for title in story.titles)
    assert story.listening
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in story.listening]
    assert all(address.is_loopback for address in addresses), story.listening
    written = {file.relative_to(story.home) for file in story.home.rglob("*") if file.is_file()}
    others = {str(file) for file in written if not {"matplotlib", "fontconfig"} & set(file.parts)}
    assert others == {"ray_bootstrap_config.yaml"}


def test_the_watchdog_can_find_rays_agents(story):
    assert story.agents
    assert story.unmarked == []


def test_ray_is_not_heard_unless_a_worker_dies(story):
    before_the_table = [output.partition("Finished in")[0] for output in story.outputs[1:]]
    lines = [line for output in before_the_table for line in output.splitlines()]
    assert [line for line in lines if not OUR_LINE.match(line)] == []
    assert story.outputs[2].splitlines()[-1].startswith("Report: ")


def test_mlflow_has_each_cell_and_trial_once(story):
    client, runs = _mlflow(story.out)
    assert Counter((run.data.tags["level"], run.info.status) for run in runs) == {
        ("cell", "FINISHED"): 4,
        ("trial", "FINISHED"): 8,
        ("report", "FINISHED"): 1,
    }
    by_key = {run.data.tags["oodsweep.key"]: run for run in runs}
    artefacts = {entry.path for entry in client.list_artifacts(by_key["report"].info.run_id)}
    assert artefacts == {"report.html", "figures", "tables", "study.resolved.yaml"}
    for cell in Manifest.load(story.out).cells:
        parent = by_key[cell.name]
        assert parent.data.params["size"] == str(cell.size)
        assert parent.data.metrics["dev_score"] == cell.best.dev_score
        assert any("gadgets" in name for name in parent.data.metrics)
        for trial in cell.trials:
            child = by_key[f"{cell.name}#{trial.number}-{trial.key[:8]}"]
            assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
            assert child.data.tags["winner"] == str(trial is cell.best).lower()
            assert float(child.data.params["learning_rate"]) == trial.params["learning_rate"]
            assert child.data.metrics["dev_score"] == trial.dev_score
            curve = client.get_metric_history(child.info.run_id, "train_loss")
            assert sorted(point.step for point in curve) == list(range(1, 49))


@pytest.mark.parametrize("deleted", [True, False])
def test_mlflow_is_rebuilt_when_deleted_and_follows_a_moved_folder(
    story, reference, tmp_path, deleted
):
    def content(folder):
        runs = _mlflow(folder)[1]
        return {run.data.tags["oodsweep.key"]: (run.data.params, run.data.metrics) for run in runs}

    expected = content(story.out)
    left_out = shutil.ignore_patterns("mlflow*") if deleted else None
    moved = shutil.copytree(story.out, tmp_path / "moved here", ignore=left_out)
    inline = Inline(mlflow=True)
    inline.run(reference.study, moved)
    assert inline.jobs == []
    assert content(moved) == expected
    cell = next(run for run in _mlflow(moved)[1] if run.data.tags["level"] == "cell")
    holder = re.search(r"/runs/(\w+)/artifacts", cell.data.tags["mlflow.note.content"])[1]
    files = _mlflow(moved)[0].get_run(holder).info.artifact_uri
    report = Path(unquote(urlparse(files).path)) / "report.html"
    assert report.is_relative_to(moved)
    assert report.exists()
