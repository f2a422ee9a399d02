"""Every shipped study loads and plans without a network."""

import json
import os
import subprocess
import sys

import pytest

from oodsweep.core.data.catalogue import CATALOGUE
from oodsweep.sweeps import api
from oodsweep.sweeps.config.loading import load_study
from oodsweep.sweeps.config.shipped import shipped_studies

PAPERS = [name for name in shipped_studies() if not name.startswith("quickstart")]
PLAN_ALL = """
import json, sys
from oodsweep.sweeps import api
print(json.dumps({name: api.plan(name).unchecked for name in sys.argv[1:]}))
"""


@pytest.mark.slow
def test_paper_studies_plan_offline_and_list_what_was_not_checked(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", PLAN_ALL, *PAPERS]
    output = subprocess.check_output(command, env=os.environ | offline, cwd=tmp_path)
    for name, unchecked in json.loads(output).items():
        study = load_study(name)
        for needed in [*study.data, *(model.name for model in study.models)]:
            assert any(needed in message for message in unchecked), (name, needed)


@pytest.mark.parametrize("name", shipped_studies())
def test_names_are_the_catalogues(name):
    study = load_study(name)
    assert study.name == name
    assert {spec.source for spec in study.data.values()} <= set(CATALOGUE)


def test_efficiency_studies_cover_the_papers_settings():
    counts = {}
    for name in (name for name in PAPERS if not name.startswith("diffusion")):
        study = load_study(name)
        counts[name] = sum(len(study.ood_of(id_name)) for id_name in study.id)
    settings = {"nli": 6, "sentiment": 4, "qa": 14}
    tasks = {"source": ["nli", "qa"], "prompting": ["nli", "sentiment"]}
    tasks |= {"size": list(settings), "amount": list(settings)}
    assert counts == {f"{kind}-{t}": settings[t] for kind, names in tasks.items() for t in names}


def test_film_reviews_are_not_ood_to_each_other_in_detection():
    """Apart from the paper's figure on length, which sets short reviews against long ones."""
    assert "sst2" in load_study("diffusion-length").ood_of("imdb")
    names = [name for name in PAPERS if name.startswith("diffusion") and "length" not in name]
    for study in map(load_study, names):
        for name in {"imdb", "sst2"} & set(study.id):
            assert not {"imdb", "sst2"} & set(study.ood_of(name))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "trials"), [("quickstart", 84), ("quickstart-detection", 1)])
def test_quick_starts_plan_in_full(tmp_path, name, trials):
    preview = api.plan(name, tmp_path)
    assert (preview.unchecked, preview.cells["trials"].sum()) == ([], trials)
