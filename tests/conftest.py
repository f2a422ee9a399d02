import functools
import gc
import os
import sys

import pytest

# For tests that open MLflow's database themselves.
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` imports only files with GPU tests, as a GPU machine may lack the other libraries."""
    if config.getoption("markexpr") != "gpu":
        return None
    files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
    return not any(b"pytest.mark.gpu" in file.read_bytes() for file in files) or None


gc.set_threshold(100_000)  # As the command does. Or else imports take half as long again.
# The tests keep every core busy with processes, and idle threads of BLAS would spin.
os.environ["OMP_NUM_THREADS"] = "1"
# At Ray's own low priority, its workers would starve beside the other test process.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(family)` is the folder of a tiny model of that architecture."""
    import torch

    from oodsweep.core.models.loading import silence_libraries
    from support.models import save_model

    silence_libraries()
    torch.set_num_threads(1)

    @functools.cache
    def folder(family="bert", **settings):
        return save_model(tmp_path_factory.mktemp("models") / f"tiny-{family}", family, **settings)

    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `oodsweep` in this process, and gives its exit status, output and errors."""
    from oodsweep.sweeps.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["oodsweep", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module", autouse=True)
def _no_plugin_outlives_its_test_file():
    yield
    if plugins := sys.modules.get("oodsweep.core.plugins.loading"):
        plugins._loaded.clear()


@pytest.fixture(scope="module", autouse=True)
def _quick_garbage_collection():
    """Keep what exists, which is mostly the libraries' own, from being walked through again."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the marks.
def pytest_collection_modifyitems(items):
    """Mark the tests that run studies of a real model as slow, and start with those of clusters.

    Those take longest, so no core idles at the end.
    """
    for item in items:
        if "tiny" in item.fixturenames and hasattr(item.module, "Inline"):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.parent.name != "cluster")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="Fail a skipped test, unless it needs a GPU."
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _refusing_a_skip((yield), item)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _refusing_a_skip((yield), collector)


def _refusing_a_skip(report, node):
    if report.skipped and node.config.getoption("no_skips") and not node.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips lets only GPU tests be skipped. {report.longreprtext}"
    return report
