import shutil

import pytest

from oodsweep.analysis.run import Run
from oodsweep.core.detectors import DETECTORS
from support.studies import Inline, detection_study, efficiency_study


@pytest.fixture(scope="session")
def detection(tiny, tmp_path_factory):
    """Every detector and the ensemble. The data files are gone."""
    folder, out = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("detection")
    diffusion = {"t": [100, 700], "s": [6, 12], "lambda": [0.5], "draws": 2}
    study = detection_study(folder, tiny(), detectors=[*DETECTORS, "ensemble"], diffusion=diffusion)
    assert Inline().run(study, out).complete
    shutil.rmtree(folder)
    return Run(out)


@pytest.fixture(scope="session")
def efficiency(tiny, tmp_path_factory):
    folder, out = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("efficiency")
    methods = ["finetune", "prompt", "zero_shot"]
    study = efficiency_study(folder, tiny(), methods=methods, prompt="sentiment")
    assert Inline().run(study, out).complete
    shutil.rmtree(folder)
    return Run(out)


@pytest.fixture(scope="session")
def unigram(detection, tmp_path_factory):
    from oodsweep.sweeps.export.exporting import export

    return export(detection.folder, tmp_path_factory.mktemp("unigram"), detector="unigram").folder
