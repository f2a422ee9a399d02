"""A real cluster: a head without CPUs, GPU nodes that come and go, and Ray jobs."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
import yaml

from oodsweep.core.storage.manifest import Manifest
from oodsweep.core.storage.store import Store
from oodsweep.sweeps import api
from support.gates import Gate, count_trials
from support.processes import Started, ask_each, free_port, guarded, trial_workers, wait_for
from support.ray_nodes import ray_nodes
from support.servers import PASSWORD
from support.studies import COMMAND, efficiency_study

pytestmark = pytest.mark.slow

HF_TOKEN = "hf_secret4c7e19"
RANKS_ON_ONE_NODE = """
import os, sys, threading, time, types
import ray
from oodsweep.sweeps.cluster import ranks

def install_stand_in():
    # Like CUDA's, its current device belongs to a thread, and is 0 until one is selected.
    current, torch = threading.local(), types.ModuleType("torch")
    torch.Tensor, torch.cuda = type("Tensor", (), {}), types.SimpleNamespace(
        is_available=lambda: True,
        set_device=lambda index: setattr(current, "index", index),
        current_device=lambda: getattr(current, "index", 0),
    )
    sys.modules["torch"] = torch

def own_gpu():
    time.sleep(0.2)  # So that two calls at once take both of the actor's threads.
    visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    return visible[sys.modules["torch"].cuda.current_device()], threading.get_ident()

ray.init(sys.argv[1], logging_level="ERROR")
group = ray.util.placement_group([{"GPU": 1}] * 3, strategy="STRICT_PACK")
strategies = [ranks.PlacementGroupSchedulingStrategy(group, bundle) for bundle in (2, 0, 1)]
actors = [ranks.start_rank(0, 1, strategy) for strategy in strategies]
ray.get([actor.call.remote(install_stand_in) for actor in actors])
for rank in ranks.assign_gpus({actor: ray.get(actor.place.remote()) for actor in actors}):
    gpus, threads = zip(*ray.get([rank.call.remote(own_gpu) for _ in range(4)]))
    print("rank", *set(gpus), len(set(threads)))
"""
REFUSALS = """
import sys
from oodsweep.sweeps import api

study, out, address = sys.argv[1:]
for arguments in [{"overrides": {"resources.cpu": 64}}, {"store": "memory://driver-only"}]:
    try:
        api.run(study, out, address=address, **arguments)
    except api.InputError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def nodes():
    with ray_nodes() as cluster:
        yield cluster


def placed(nodes, at_least):
    bundles = [bundle for state, bundle in nodes.reservations() if state == "CREATED"]
    return bundles if len(bundles) >= at_least else []


def hub_tokens(nodes):
    """Those of the trials' workers. One that is just ending has no environment."""
    environments = ask_each(trial_workers(nodes.process.family()), lambda one: one.environ())
    return {variables.get("HF_TOKEN") for variables in environments if variables}


@pytest.fixture(scope="module")
def grown(nodes, reference, tiny, tmp_path_factory):
    """The test is the autoscaler: it adds nodes once trials wait, and later replaces them.

    One node's GPU does not work. The hub's token is that of `hf auth login`.
    """
    folder = tmp_path_factory.mktemp("grown")
    seen = SimpleNamespace(out=folder / "run", store=folder / "shared")
    model = shutil.copytree(tiny(), folder / "tiny-bert")
    env = nodes.env | {"HOME": guarded(folder / "home")["HOME"]}
    (login := folder / "home" / ".cache" / "huggingface").mkdir(parents=True)
    (login / "token").write_text(HF_TOKEN)
    worker = {"resources": {"CPU": 3, "GPU": 1}, "max_workers": 2}
    launched = {"max_workers": 2, "available_node_types": {"gpu": worker}}
    (folder / "home" / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(launched))
    gate = Gate(seen.store / reference.gate_file)
    command = [*COMMAND, "run", reference.study, "--out", seen.out, "--store", seen.store]
    command += ["--address", nodes.address, "--set", f"models=[{model}]"]
    command += ["--set", "resources.gpu=0.5"]

    with Started(command, env, folder / "log") as driver:
        wait_for(lambda: len(nodes.reservations()) == 4, "trials wait for nodes", driver)
        seen.waiting = nodes.reservations()
        shutil.rmtree(model)  # From here on, only the store has it.
        first = nodes.add(cpus=3, gpus=1)
        broken = nodes.add(cpus=3, gpus=1, broken=True)
        wait_for(lambda: "cannot use the GPU" in driver.output, "the broken node fails", driver)
        gate.wait_for_worker(driver)
        nodes.kill(broken)
        seen.placed = wait_for(lambda: placed(nodes, at_least=2), "the node is full", driver)
        seen.tokens = hub_tokens(nodes)
        gate.remove()
        nodes.kill(first)
        nodes.add(cpus=1, gpus=1)  # It stays for the other tests, which need only one worker.
        assert driver.wait() == 0, driver.output
    seen.output = driver.output
    return seen


def test_enough_trials_wait_for_the_cluster_to_grow_to_its_limit(grown):
    assert grown.waiting == [["PENDING", {"CPU": 1, "GPU": 0.5}]] * 4


def test_two_trials_share_a_gpu(grown):
    assert grown.placed == [{"CPU": 1, "GPU": 0.5}] * 2


def test_a_lost_node_loses_nothing_and_local_models_come_through_the_store(grown, reference):
    reference.assert_same(grown.out)


def test_a_node_whose_gpu_is_unusable_trains_nothing_and_fails_no_trial(grown):
    assert re.search(r"will be tried again. torch cannot use the GPU of \S+: ", grown.output)
    assert count_trials(grown.out, "failed") == 0


def test_the_drivers_hub_token_reaches_workers(grown):
    assert grown.tokens == {HF_TOKEN}


def test_plan_counts_all_that_the_cluster_can_grow_to(nodes, tiny, tmp_path):
    command = [*COMMAND, "plan", efficiency_study(tmp_path, tiny()), "--out", tmp_path / "run"]
    env = nodes.env | {"OODSWEEP_SCALES_TO": "[{cpu: 1, gpu: 1, count: 5}]"}
    with Started([*command, "--address", nodes.address], env, tmp_path / "log") as program:
        assert program.wait() == 0, program.output
    assert "on the cluster's 5 GPUs" in " ".join(program.output.split())


@pytest.mark.usefixtures("grown")
def test_what_cannot_work_is_refused_before_training(nodes, reference, tmp_path):
    command = [sys.executable, "-c", REFUSALS, reference.study, tmp_path / "run", nodes.address]
    with Started(command, nodes.env, tmp_path / "log") as program:
        assert program.wait() == 0, program.output
    too_much, unshared = program.output.splitlines()
    assert "asks for 64 CPUs and 1 GPUs" in too_much
    assert "cannot use the store memory://driver-only" in unshared
    assert (
        count_trials(tmp_path / "run", "complete") + count_trials(tmp_path / "run", "failed") == 0
    )


@pytest.fixture(scope="module")
def jobs(nodes, grown, reference, s3_server, tmp_path_factory):
    """A plain job is stopped and the head's folder lost. Then `oodsweep submit` resumes."""
    folder = tmp_path_factory.mktemp("jobs")
    seen = SimpleNamespace(out=folder / "run", store="s3://lab/jobs")
    study = [reference.study, "--out", seen.out, "--store", seen.store]
    study += ["--set", "resources.gpu=0.5"]

    def ray_job(verb, *words):
        command = ["ray", "job", verb, "--address", nodes.dashboard, *map(str, words)]
        return subprocess.run(command, env=nodes.env, capture_output=True, text=True, timeout=300)

    s3_server.held = reference.gate_file
    variables = yaml.safe_dump({"env_vars": s3_server.variables})
    (folder / "env.yaml").write_text(variables)
    first = ["--submission-id", "first", "--runtime-env", folder / "env.yaml"]
    command = ["ray", "job", "submit", "--address", nodes.dashboard, *first]
    with Started([*command, "--", "oodsweep", "run", *study], nodes.env, folder / "1.log") as job:
        wait_for(lambda: s3_server.waiting, "a worker reaches the held file", job)
        wait_for(lambda: count_trials(seen.out, "complete"), "a trial is done", job)
        assert ray_job("stop", "first").returncode == 0
        job.wait()
    wait_for(lambda: not trial_workers(nodes.process.family()), "the job's workers are gone")
    seen.done_before = set(Store(seen.store).sizes("trials"))
    shutil.rmtree(seen.out)

    s3_server.waiting = 0
    env = nodes.env | s3_server.variables | {"HF_TOKEN": HF_TOKEN}
    command = [*COMMAND, "submit", *study, "--address", nodes.dashboard]
    (folder / "mine.py").write_text("import oodsweep")
    command += ["--set", f"plugins=[{folder / 'mine.py'}]"]
    command += [f"--env={name}" for name in s3_server.variables]
    command += ["--mlflow", f"http://lab:{PASSWORD}@127.0.0.1:{free_port()}"]
    with Started(command, env, folder / "2.log") as job:
        wait_for(lambda: s3_server.waiting, "a worker reaches the held file", job)
        seen.tokens = hub_tokens(nodes)
        s3_server.held = None
        assert job.wait() == 0, job.output
    seen.log = job.output
    return seen


def test_a_stopped_job_resumes_from_the_store_alone(jobs, reference, s3_server):
    reference.assert_same(jobs.out)
    assert 0 < len(jobs.done_before) < 8
    writes = Counter(path.removeprefix("/lab/jobs/") for path in s3_server.written)
    assert {writes[name] for name in jobs.done_before} == {1}


def test_submit_sends_the_files_and_follows_the_log(jobs):
    assert "working_dir_files" in Manifest.load(jobs.out).study["data"]["films"]["train"][0]
    assert "working_dir_files" in Manifest.load(jobs.out).study["plugins"][0]
    assert re.search(r"^Submitted: raysubmit_", jobs.log, re.MULTILINE)
    assert jobs.log.count("Starting Ray") == 1
    assert "MLflow is not up to date" in jobs.log
    assert jobs.log.rstrip().endswith(f"Report: {jobs.out}/report.html")


def test_secrets_reach_workers_and_are_written_nowhere(jobs, grown, nodes, s3_server):
    assert jobs.tokens == {HF_TOKEN}
    store = Store(jobs.store)
    texts = {name: store.read(name) for name in store.sizes("")} | {"log": jobs.log.encode()}
    for folder in (jobs.out, grown.out, grown.store, nodes.folder):
        texts |= {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    secrets = [HF_TOKEN, PASSWORD, s3_server.variables["AWS_SECRET_ACCESS_KEY"]]
    assert [(at, s) for at, text in texts.items() for s in secrets if s.encode() in text] == []


def test_results_can_be_fetched_from_s3(jobs, reference, tmp_path):
    assert api.fetch(jobs.store, tmp_path).complete
    reference.assert_same(tmp_path)


def test_a_job_refuses_an_output_that_would_be_lost(nodes, reference, tmp_path):
    command = ["ray", "job", "submit", "--address", nodes.dashboard, "--working-dir", tmp_path]
    command += ["--", "sh", "-c", f"oodsweep run {reference.study} --out $PWD/run"]
    with Started(command, nodes.env, tmp_path / "log") as job:
        assert job.wait() == 1
    assert "exit code 2" in job.output
    assert "outside the job's working directory" in job.output


def test_submit_detaches_and_needs_the_token(nodes, reference, tmp_path):
    command = [*COMMAND, "submit", reference.study, "--address", nodes.dashboard]
    command += ["--out", tmp_path / "run", "--detach"]
    stranger = nodes.env | {"RAY_AUTH_TOKEN": "0" * 64}
    with (
        Started(command, stranger, tmp_path / "1.log") as refused,
        Started(command, nodes.env, tmp_path / "2.log") as detached,
    ):
        assert (refused.wait(), detached.wait()) == (2, 0), refused.output + detached.output
    assert refused.output.startswith("Error: Cannot submit to")
    [stop] = re.findall(
        r"Stop it with: (ray job stop --address \S+ raysubmit_\w+)", detached.output
    )
    with Started(stop.split(), nodes.env, tmp_path / "3.log") as stopping:
        assert stopping.wait() == 0, stopping.output
    assert not (tmp_path / "run" / "report.html").exists()


@pytest.mark.usefixtures("grown")
def test_check_goes_node_by_node_and_says_what_to_change(nodes, tmp_path):
    added = [nodes.add(cpus=1, gpus=1), nodes.add(cpus=1, gpus=1, broken=True)]
    command = [*COMMAND, "check", "--address", nodes.address, "--store", tmp_path / "store"]
    with Started(command, nodes.env, tmp_path / "log") as check:
        assert check.wait() == 1, check.output
    for node in added:
        nodes.kill(node)
    lines = Counter(tuple(line.strip().split(": ")[:2]) for line in check.output.splitlines())
    assert sum(line[0].startswith("Node ") for line in lines) == 3, check.output
    assert lines["ok", "versions"] == lines["ok", "store"] == lines["skipped", "hub"] == 3
    for precision in ("fp32", "bf16", "fp16"):
        assert lines["ok", f"{precision} step (GPU 0)"] == 2, check.output
    assert "ok: collective: the sum over 2 of them is right" in check.output
    assert re.search(r"FAILED: GPU \(GPU 0\): .* set `resources: \{gpu: 0\}`", check.output)
    assert check.output.endswith("1 check failed.\n")
    assert not [file for file in (tmp_path / "store").rglob("*") if file.is_file()]


def test_rank_k_computes_on_gpu_k_whichever_thread_ray_calls_it_on(nodes, tmp_path):
    node = nodes.add(cpus=1, gpus=3)
    command = [sys.executable, "-c", RANKS_ON_ONE_NODE, nodes.address]
    with Started(command, nodes.env, tmp_path / "log") as program:
        assert program.wait() == 0, program.output
    nodes.kill(node)
    gpus_and_threads = re.findall(r"^rank (.*) (\d)$", program.output, re.MULTILINE)
    assert gpus_and_threads == [("0", "2"), ("1", "2"), ("2", "2")]
