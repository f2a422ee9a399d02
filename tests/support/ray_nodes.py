"""A Ray cluster of several nodes on loopback, whose head has a job server and runs no trials.

Run as a program, this file is the cluster: it takes orders on stdin, one a line.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from support.processes import TOKEN, Started, free_port, guarded, wait_for

_QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 2,
    "health_check_timeout_ms": 30_000,
}


class Nodes:
    def __init__(self, folder, env, process):
        self.folder, self.env, self.process = folder, env, process
        self._answers = 0
        self.address, self.dashboard = self._answer()

    def add(self, cpus, gpus, *, broken=False):
        """Returns the node's number. A CPU stands in for its GPUs, unless it is `broken`."""
        return self._order("add", cpus, gpus, {} if broken else {"OODSWEEP_CPU_FOR_GPU": "1"})

    def kill(self, number):
        """Returns once Ray knows that the node is gone."""
        self._order("kill", number)

    def reservations(self):
        """The state and resources of each trial's placement group that has not been removed."""
        return self._order("groups")

    def _order(self, *words):
        self.process.popen.stdin.write(json.dumps(words).encode() + b"\n")
        self.process.popen.stdin.flush()
        return self._answer()

    def _answer(self):
        def answers():
            lines = self.process.output.split("\n")[:-1]
            return [line[7:] for line in lines if line.startswith("answer ")][self._answers :]

        line = wait_for(answers, "the cluster answers", self.process)[0]
        self._answers += 1
        return json.loads(line)


@contextlib.contextmanager
def ray_nodes():
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as name:
        folder = Path(name)  # Short, since Ray puts sockets in it.
        env = guarded(
            folder / "home",
            RAY_TMPDIR=name,
            RAY_AUTH_TOKEN=TOKEN,
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Binds to loopback.
            RAY_enable_worker_prestart="0",  # Such workers would lack the jobs' environment.
            RAY_prestart_worker_first_driver="0",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="disabled",
        )
        # Without this file, the dashboard asks cloud metadata addresses where it runs.
        (folder / "home" / "ray_bootstrap_config.yaml").write_text("{}")
        command = [sys.executable, "-m", "support.ray_nodes", folder]
        tests = Path(__file__).parents[1]
        with Started(command, env, folder / "log", stdin=subprocess.PIPE, cwd=tests) as process:
            yield Nodes(folder, env, process)


def _serve(folder):
    import ray
    from ray.cluster_utils import Cluster

    def answer(value):
        print(f"\nanswer {json.dumps(value)}", flush=True)

    def is_forgotten(node_id):
        groups = ray.util.placement_group_table().values()
        used = [g["bundles_to_node_id"].values() for g in groups if g["state"] == "CREATED"]
        alive = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        return not any(node_id in ids for ids in [alive, *used])

    cluster, nodes = Cluster(), []
    head = cluster.add_node(
        num_cpus=0,
        temp_dir=f"{folder}/ray",
        include_dashboard=True,
        dashboard_host="127.0.0.1",
        dashboard_port=free_port(),
        dashboard_agent_listen_port=free_port(),
        _system_config=_QUICK_TO_MISS_A_NODE,
    )
    ray.init(cluster.address, log_to_driver=False)
    dashboard = f"http://{head.webui_url.removeprefix('http://')}"
    answer([cluster.address, dashboard])
    for order, *values in map(json.loads, sys.stdin):
        if order == "add":
            given = dict(zip(("num_cpus", "num_gpus", "env_vars"), values, strict=True))
            nodes.append(cluster.add_node(**given, temp_dir=f"{folder}/n{len(nodes)}"))
            answer(len(nodes) - 1)
        elif order == "kill":
            node = nodes[values[0]]
            cluster.remove_node(node, allow_graceful=False)
            wait_for(partial(is_forgotten, node.node_id), "Ray misses the node")
            answer(None)
        else:
            groups = ray.util.placement_group_table().values()
            answer([[g["state"], g["bundles"][0]] for g in groups if g["state"] != "REMOVED"])


if __name__ == "__main__":
    _serve(sys.argv[1])
