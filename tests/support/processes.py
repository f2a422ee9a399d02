"""Real processes for tests: kept on loopback, waited for by condition, and always ended."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

PATIENCE = 300
"""Seconds that any wait may take. It only bounds a test that has already gone wrong."""
TOKEN = secrets.token_hex(32)
"""For Ray's authentication."""

ONE_CORE = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
"""Gives an embedded Ray one worker, as each takes seconds to import torch."""

_INHERITED = ("RAY_", "AWS_", "MLFLOW_", "OODSWEEP_", "XDG_", "HF_", "PYTEST_")


def guarded(home, **variables):
    """An environment with its own home, in which no library reports usage or looks for a cloud."""
    Path(home).mkdir(parents=True, exist_ok=True)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)}
    return kept | {
        "HOME": str(home),
        "MPLCONFIGDIR": _built_font_cache(),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_worker_niceness": "0",  # Or else workers starve beside the other test process.
        "HF_HUB_OFFLINE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        **variables,
    }


def _built_font_cache():
    """A new home would build its own, and Matplotlib says so where that takes over five seconds."""
    import matplotlib.font_manager

    return matplotlib.get_cachedir()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, alive=None):
    """The condition's first true value. Gives up at once if the process `alive` has ended."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if alive is not None and alive.popen.poll() is not None:
            raise AssertionError(f"The process ended before {what}:\n{alive.output}")
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting until {what}:\n{alive and alive.output}")
        time.sleep(0.05)
    return value


def running(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def titles(processes):
    """Each process's command line, which for a Ray worker starts with `ray::`."""
    found = {}
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found[process] = " ".join(process.cmdline())
    return found


def ask_each(processes, question):
    """The answers of those that are still there, since a worker may end at any moment."""
    answers = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            answers.append(question(process))
    return answers


def trial_workers(processes):
    return [p for p, title in titles(processes).items() if title.startswith("ray::ImplicitFunc")]


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: not running(processes), "the killed processes are gone")


def hear_interrupts():
    """A test run that a shell started in the background passes on that it ignores them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Started:
    """A command in a process group of its own. Leaving the block ends it and all it started."""

    def __init__(self, command, env, log, **arguments):
        self.log = Path(log)
        with self.log.open("wb") as file:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                env=env,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=hear_interrupts,
                **{"stdin": subprocess.DEVNULL} | arguments,
            )
        self._process = psutil.Process(self.popen.pid)
        self._seen = {self._process}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill(self.family())
        self.popen.wait()

    @property
    def output(self):
        return self.log.read_text("utf-8")

    def family(self):
        """Those still running of the process and every descendant that was ever seen."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._seen |= set(self._process.children(recursive=True))
        return running(self._seen)

    def interrupt(self):
        """As Ctrl-C does."""
        os.killpg(self.popen.pid, signal.SIGINT)

    def wait(self):
        def has_ended():
            self.family()  # Notes its descendants, which takes too long to do every moment.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(0.5)
            return self.popen.returncode is not None

        wait_for(has_ended, "the command ends")
        return self.popen.returncode
