"""What `check` says of a node that is amiss. test_nodes_and_jobs.py runs the whole command."""

from huggingface_hub import constants

from oodsweep.sweeps.cluster import node_checks
from support.processes import free_port


def test_a_version_that_differs_is_named():
    ours = node_checks.versions()
    assert node_checks.check_versions(ours).passed
    found = node_checks.check_versions(ours | {"torch": "1.0.0"})
    assert found.passed is False
    assert found.detail.startswith(f"torch is {ours['torch']} here and 1.0.0 on the driver. Build")


def test_a_hub_that_does_not_answer_fails_unless_the_node_is_offline(monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/config.json"
    monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert node_checks.check_hub().passed is None
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    found = node_checks.check_hub()
    assert found.passed is False
    assert found.detail.endswith("set HF_ENDPOINT, or use local models.")


def test_a_precision_that_computes_something_else_fails(monkeypatch):
    def losses(device, precision):
        return {"fp32": [4.0, 3.0], "bf16": [4.1, 3.1], "fp16": [4.0, float("nan")]}[precision]

    monkeypatch.setattr(node_checks, "_losses", losses)
    _, fp32, bf16, fp16 = node_checks.check_device(0)
    assert (fp32.passed, bf16.passed, fp16.passed) == (True, True, False)
    assert fp16.detail.endswith("Choose another `engine.precision`.")
