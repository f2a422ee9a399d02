"""The docs name every key of the study file, and every detector."""

from pathlib import Path

import pytest

from oodsweep.core.data.spec import DataSpec
from oodsweep.core.detectors import DETECTORS
from oodsweep.core.methods.diffusion.settings import DiffusionSettings
from oodsweep.core.training.engine_settings import EngineSettings
from oodsweep.core.training.settings import TrainSettings
from oodsweep.sweeps.config.budget import Budget
from oodsweep.sweeps.config.loading import load_study
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.config.space import Search
from oodsweep.sweeps.config.study import Analyses, Generation, Model, Study
from oodsweep.sweeps.config.trainings import extent

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    "study-file.md": [Study, Budget, Model, TrainSettings, DiffusionSettings, Analyses, Generation],
    "search.md": [Search],
    "sharding.md": [Resources, EngineSettings],
    "data.md": [DataSpec],
}


@pytest.mark.parametrize("page", PAGES)
def test_every_key_is_documented(page):
    text = (DOCS / page).read_text("utf-8")
    keys = {f.alias or name for part in PAGES[page] for name, f in part.model_fields.items()}
    assert {key for key in keys if f"`{key}`" not in text} == set()


def test_every_detector_is_documented():
    text = (DOCS / "detectors.md").read_text("utf-8")
    assert [name for name in DETECTORS if f"`{name}`" not in text] == []


def test_the_example_study_loads(tmp_path):
    example = (DOCS / "study-file.md").read_text("utf-8").split("```yaml\n")[1].split("```")[0]
    (tmp_path / "example.yaml").write_text(example)
    assert extent(load_study(tmp_path / "example.yaml")) == (12, 36)
