import subprocess
import sys

import pytest

from oodsweep.sweeps import cli
from oodsweep.sweeps.config.loading import load_study
from support.studies import Inline, Killed, efficiency_study, oodsweep

pytestmark = pytest.mark.slow


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process. Gives the exit status and what it printed."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["oodsweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return command


def test_help_imports_nothing_heavy():
    code = "import sys, oodsweep.sweeps.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"torch", "ray", "pandas", "numpy", "optuna", "mlflow", "pydantic"}


def test_bad_input_gives_one_line_and_exit_2(tiny, tmp_path):
    study = efficiency_study(tmp_path, tiny())
    result = oodsweep("run", study, "--out", tmp_path / "out", "--set", "train.epoch=[b]")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == (
        f"Error: {study}: in `train`: unknown key 'epoch'. Did you mean 'epochs'?\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quickstrat"], "Did you mean 'quickstart'?"),
        (["plan", "missing.yaml"], "There is no study file missing.yaml."),
        (["status", "."], "is not a run folder"),
        (["report", "nowhere"], "is not a run folder"),
        (["clean", "nowhere"], "is not a run folder"),
        (["data", "missing.csv"], "missing.csv"),
    ],
)
def test_bad_arguments(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, printed = command(*arguments)
    assert status == 2
    assert message in printed
    assert not list(tmp_path.iterdir())


def test_init_copies_a_listed_study_and_overwrites_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "quickstart-detection" in command("studies")[1]
    assert command("init", "quickstart")[0] == 0
    assert load_study("quickstart.yaml") == load_study("quickstart")
    (tmp_path / "quickstart.yaml").write_text("mine")
    assert command("init", "quickstart")[0] == 2
    assert (tmp_path / "quickstart.yaml").read_text() == "mine"


def test_commands_follow_a_run_from_plan_to_clean(command, tiny, tmp_path):
    study, out = efficiency_study(tmp_path, tiny()), tmp_path / "out"
    assert "4 trials, of which 0 done." in command("plan", study, "--out", out)[1]
    with pytest.raises(Killed):
        Inline(die_after=2).run(study, out)
    assert (
        "Stopped (run the same command to resume): 0/2 cells, 1/4 trials"
        in command("status", out)[1]
    )
    assert "4 trials, of which 2 done." in command("plan", study, "--out", out)[1]
    assert "is unfinished" in command("clean", out)[1]
    Inline().run(study, out)
    assert "Finished: 2/2 cells, 4/4 trials" in command("status", out)[1]
    (out / "report.html").unlink()
    assert f"Report: {out / 'report.html'}" in command("report", out)[1]
    assert (out / "report.html").exists()
    assert command("clean", out)[1].startswith("Freed")


def test_a_cell_without_a_result_exits_1_with_the_cause(command, tiny, tmp_path):
    study = efficiency_study(tmp_path, tiny(), search={"space": {"learning_rate": [1e30]}})
    with Inline().patched():
        status, printed = command("run", study, "--out", tmp_path / "out")
    assert status == 1
    assert "no result: No trial completed. The loss became nan" in printed


def test_methods_lists_a_plug_ins_options_without_torch(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from oodsweep.core.detectors.base import Scorer, register_detector\n"
        "@register_detector('mine', method='finetune')\n"
        "class Mine(Scorer):\n"
        "    'My own.'\n"
        "    power: float = 2.5\n"
    )
    program = "import atexit, sys, oodsweep.sweeps.cli as c\n"
    program += "atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    words = [sys.executable, "-c", program, "methods", "--plugin", tmp_path / "mine.py"]
    shown = subprocess.check_output(words, text=True)
    assert "  mine: My own.\n      method: finetune\n      options: {power: 2.5}\n" in shown
    assert "\n  finetune: " in shown
    assert shown.endswith("False\n")
