import os

import pytest

from support.gates import Reference
from support.servers import S3
from support.studies import efficiency_study, table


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
