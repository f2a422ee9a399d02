"""CI's `--no-skips`, without which a missing program would leave its tests out in silence."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """import pytest

@pytest.mark.gpu
@pytest.mark.skip
def test_on_a_gpu(): ...

@pytest.mark.skipif(True, reason="No TeX.")
def test_marked(): ...

def test_midway():
    pytest.skip("No font.")
"""


@pytest.mark.slow
def test_every_skip_fails_but_that_of_a_gpu_test(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_file.py").write_text("import pytest; pytest.importorskip('not_installed')")
    command = [sys.executable, "-m", "pytest", "--no-skips", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 skipped" in done.stdout
    assert "2 errors" in done.stdout
