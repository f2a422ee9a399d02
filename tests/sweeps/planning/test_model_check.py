"""What would fail in every trial is refused by `plan`, whatever the architecture."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import transformers

from oodsweep.core.errors import InputError
from oodsweep.sweeps import api
from support.models import VOCABULARY
from support.studies import Inline, detection_study, efficiency_study

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16, "vocab_size": len(VOCABULARY), "max_position_embeddings": 34}


@pytest.fixture
def other(tiny, tmp_path):
    """A folder with our tiny tokenizer and a model of any architecture."""

    def save(kind, **settings):
        folder = shutil.copytree(tiny("roberta"), tmp_path / kind)
        config = transformers.AutoConfig.for_model(kind, **SIZES | settings)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        return str(folder)

    return save


@pytest.mark.parametrize(("kind", "longest"), [("bert", 34), ("data2vec-text", 32), ("mpnet", 32)])
def test_the_longest_input_is_found_by_trying(other, tmp_path, kind, longest):
    study = efficiency_study(tmp_path, other(kind))
    assert len(api.plan(study, tmp_path, overrides={"train.max_length": longest}).cells) == 2
    with pytest.raises(InputError, match=f"reads {longest} at most"):
        api.plan(study, tmp_path, overrides={"train.max_length": longest + 1})


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [("xmod", {}, "language"), ("bert", {"vocab_size": 5}, "no embedding number .*, only 5")],
)
def test_rows_that_a_model_cannot_read_are_refused(other, tmp_path, kind, settings, cause):
    with pytest.raises(InputError, match=f"cannot read the rows that 'finetune' gives it.*{cause}"):
        api.plan(efficiency_study(tmp_path, other(kind, **settings)), tmp_path)


def test_a_head_that_the_configuration_claims_and_the_file_lacks_is_refused(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny(), tmp_path / "model"))
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    body = {name: weight.clone() for name, weight in weights.items() if name.startswith("bert.")}
    safetensors.torch.save_file(body, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"has no pretrained cls\.predictions"):
        api.plan(detection_study(tmp_path, str(folder), detectors=["mlm"]), tmp_path)
    assert len(api.plan(efficiency_study(tmp_path, str(folder)), tmp_path).cells) == 2


def test_a_truncated_weights_file_is_named(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny(), tmp_path / "model"))
    (folder / "model.safetensors").write_bytes(b"\x10\0\0")
    with pytest.raises(InputError, match=r"model\.safetensors cannot be read"):
        api.plan(efficiency_study(tmp_path, str(folder)), tmp_path)


def test_a_python_tokenizer_runs_and_is_refused_for_questions(other, tmp_path):
    folder = Path(other("roberta", vocab_size=64, tokenizer_class="PhobertTokenizer"))
    for file in folder.glob("tokenizer*"):
        file.unlink()
    letters = "abcdefghijklmnopqrstuvwxyz."
    (folder / "vocab.txt").write_text("".join(f"{c} 1\n{c}@@ 1\n" for c in letters))
    (folder / "bpe.codes").write_text("q z 1\n")
    study = efficiency_study(tmp_path, str(folder), sizes=[16], search={})
    assert Inline().run(study, tmp_path / "run").complete
    exported = api.export(tmp_path / "run", tmp_path / "export")
    assert api.Predictor(exported.folder).predict(["a film"])["prediction"].notna().all()

    rows = [{"question": f"q{n}?", "context": f"a b {n}", "answers": ["b"]} for n in range(40)]
    (tmp_path / "qa.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    questions = {"task": "qa", "data": {"films": {"train": "qa.jsonl"}}, "ood": []}
    with pytest.raises(InputError, match="offsets"):
        api.plan(study, tmp_path / "run", overrides=questions)
