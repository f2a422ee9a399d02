"""The shipped cluster file, image and manifest, as far as they can be checked without a cloud."""

import json
import re
import tomllib
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

import oodsweep
from oodsweep.sweeps.cluster.capacity import NodeType, scalable_types

ROOT = Path(__file__).parents[3]
CLUSTER = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
KUBERAY = yaml.safe_load((ROOT / "deploy" / "kuberay.yaml").read_text())
DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
PINS = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M))


def test_the_cluster_file_fits_rays_schema():
    schema = json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text())
    assert list(jsonschema.Draft7Validator(schema).iter_errors(CLUSTER)) == []


@pytest.mark.parametrize("name", CLUSTER["available_node_types"])
def test_a_node_fits_the_schema_of_ec2_and_names_its_machine_image(name):
    from botocore.session import Session
    from botocore.validate import validate_parameters

    node = CLUSTER["available_node_types"][name]["node_config"]
    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    validate_parameters(node | {"MinCount": 1, "MaxCount": 1}, shape)
    assert node["InstanceType"] in shape.members["InstanceType"].enum
    assert "nvidia-driver" in node["ImageId"]


def test_a_new_node_installs_nothing_even_by_rays_defaults():
    from ray.autoscaler._private.util import prepare_config

    filled = prepare_config(CLUSTER)
    assert filled["head_setup_commands"] == filled["worker_setup_commands"] == []


def test_the_policy_lets_the_head_start_workers_and_nodes_use_the_store():
    statements = json.loads((ROOT / "deploy" / "iam-policy.json").read_text())["Statement"]
    on = {action: each["Resource"] for each in statements for action in each["Action"]}
    profiles = [kind["node_config"] for kind in CLUSTER["available_node_types"].values()]
    assert {f"arn:aws:iam::*:role/{p['IamInstanceProfile']['Name']}" for p in profiles} == {
        on["iam:PassRole"]
    }
    assert on["s3:DeleteObject"] == on["s3:ListBucket"] + "/*"
    assert {"iam:CreateServiceLinkedRole", "ssm:GetParameters", "ec2:RunInstances"} <= on.keys()


def test_all_three_agree_on_the_image_and_with_our_versions():
    spec = KUBERAY["spec"]
    pods = [group["template"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    images = {pod["spec"]["containers"][0]["image"] for pod in pods} | {CLUSTER["docker"]["image"]}
    assert images == {f"REGISTRY/oodsweep:{oodsweep.__version__}"}
    assert f"\nFROM rayproject/ray:{PINS['ray']}-" in DOCKERFILE
    assert spec["rayVersion"] == PINS["ray"]
    assert PINS["torch"].startswith("2.13."), "Look up its CUDA and driver, and mend deploy/."
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    asked = re.search(r"--constraint constraints.txt '\.\[(.*)\]'", DOCKERFILE)[1].split(",")
    assert {"s3", "deepspeed"} <= set(asked) <= project["optional-dependencies"].keys()


def test_rays_autoscaler_reads_the_manifest_as_the_driver_is_told_it(monkeypatch):
    from ray.autoscaler._private.kuberay import autoscaling_config

    manifest = KUBERAY | {"metadata": KUBERAY["metadata"] | {"namespace": "default"}}
    config = autoscaling_config._derive_autoscaling_config_from_ray_cr(manifest)
    workers = config["available_node_types"]["gpu"]
    (told,) = KUBERAY["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]
    monkeypatch.setenv(told["name"], told["value"])
    resources = workers["resources"]
    assert scalable_types() == [
        NodeType(resources["CPU"], resources["GPU"], workers["max_workers"])
    ]
    assert KUBERAY["spec"]["enableInTreeAutoscaling"]
    assert KUBERAY["spec"]["authOptions"] == {"mode": "token"}
