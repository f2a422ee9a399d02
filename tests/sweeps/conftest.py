import os
import shutil

import pytest

from oodsweep.analysis.run import Run
from support.gates import Reference
from support.servers import S3
from support.studies import ENCODER_DETECTORS, Inline, detection_study, efficiency_study, table


@pytest.fixture(scope="session")
def reference(tiny, tmp_path_factory):
    """Four cells of two trials each, long enough for their scores to differ."""
    folder = tmp_path_factory.mktemp("reference")
    train = {"steps": 48, "batch_size": 16, "max_length": 32}
    study = efficiency_study(folder, tiny(), seeds=[0, 1], train=train)
    made = Reference.of(study, folder / "run")
    assert table(made.folder, "trials")["dev_score"].nunique() > 1
    return made


@pytest.fixture(scope="session")
def s3_server():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = S3()
        for name, value in server.variables.items():
            patch.setenv(name, value)
        yield server
        server.close()


@pytest.fixture(scope="session")
def detection(tiny, tmp_path_factory):
    """Every detector and the ensemble. The data files are gone."""
    folder, out = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("detection")
    diffusion = {"t": [100, 700], "s": [6, 12], "lambda": [0.5], "draws": 2}
    study = detection_study(
        folder, tiny(), detectors=[*ENCODER_DETECTORS, "ensemble"], diffusion=diffusion
    )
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
