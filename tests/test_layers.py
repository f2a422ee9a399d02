"""Which folder may import what."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BANNED = {
    "core": ("ray", "optuna", "mlflow", "oodsweep.sweeps", "oodsweep.analysis"),
    "analysis": ("torch", "transformers", "ray", "optuna", "mlflow", "oodsweep.sweeps"),
}


def modules(folder):
    files = sorted((ROOT / folder).rglob("*.py"))
    names = (".".join(file.relative_to(ROOT).with_suffix("").parts) for file in files)
    return {f"oodsweep.{n.removesuffix('.__init__')}": f for n, f in zip(names, files, strict=True)}


@pytest.mark.parametrize("folder", BANNED)
def test_no_banned_import_anywhere(folder):
    for name, file in modules(folder).items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for imported in (f"{prefix}{alias.name}." for alias in node.names):
                    assert not imported.startswith(tuple(f"{b}." for b in BANNED[folder])), name


@pytest.mark.slow
@pytest.mark.parametrize("folder", BANNED)
def test_importing_every_module_loads_none_of_them(folder):
    code = f"import sys, {', '.join(modules(folder))}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {*BANNED[folder], "datasets", "deepspeed"}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_import_cycle_between_modules_even_through_a_late_import():
    known = modules("core") | modules("sweeps") | modules("analysis")
    graph = {}
    for name, file in known.items():
        found = imports(ast.walk(ast.parse(file.read_text("utf-8"))))
        graph[name] = {each if each in known else each.rpartition(".")[0] for each in found}
    graphlib.TopologicalSorter(graph).prepare()


def test_no_import_cycle_between_the_packages_of_sweeps():
    known, graph = modules("sweeps"), {}
    for name, file in known.items():
        found = imports(ast.walk(ast.parse(file.read_text("utf-8"))))
        own = "".join(name.split(".")[2:3])
        others = {each.split(".")[2] for each in found if each.startswith("oodsweep.sweeps.")}
        graph.setdefault(own, set()).update(others - {own})
    graphlib.TopologicalSorter(graph).prepare()
