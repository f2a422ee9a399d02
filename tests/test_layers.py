"""Which folder may import what."""

import ast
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
