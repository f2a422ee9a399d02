import shutil

import pytest

from oodsweep.sweeps.search.optuna_storage import create_database
from oodsweep.sweeps.tracking.sqlite_backend import create_schema


@pytest.fixture(scope="session")
def with_database(tmp_path_factory):
    """Gives a folder an empty `mlflow.db`, which takes seconds to make."""
    create_database(empty := tmp_path_factory.mktemp("mlflow") / "mlflow.db", create_schema)

    def give(folder):
        folder.mkdir(exist_ok=True)
        shutil.copy(empty, folder)
        return folder

    return give
