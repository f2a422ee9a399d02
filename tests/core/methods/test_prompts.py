import numpy as np
import pytest
import torch

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError
from oodsweep.core.methods.prompt.templates import BUILT_IN, Prompt, fill, word_ids
from oodsweep.core.models import load_tokenizer, resolve_model
from support.networks import config_for, engine_for, outputs_of

TEXTS = Examples(text=["a fine film", "the plot was really very dull"])


def filled(folder, prompt, examples, max_length=32, causal=False):
    tokenizer = load_tokenizer(resolve_model(folder))
    rows = fill(prompt, examples, tokenizer, max_length, causal=causal)
    return [(" ".join(tokenizer.convert_ids_to_tokens(ids)), at) for ids, at in rows]


def test_nli_template(tiny):
    examples = Examples(text=["The film was great."], pair=["It was fine."])
    expected = "[CLS] the film was great ? [MASK] , it was fine . [SEP]"
    assert filled(tiny(), BUILT_IN["nli"], examples) == [(expected, 6)]


def test_truncation_takes_from_the_longer_text_and_spares_the_template(tiny):
    examples = Examples(text=["rain " * 50, "rain"], pair=["fine", "wind " * 50])
    assert filled(tiny(), BUILT_IN["nli"], examples, max_length=9) == [
        ("[CLS] rain rain rain ? [MASK] , fine [SEP]", 5),
        ("[CLS] rain ? [MASK] , wind wind wind [SEP]", 3),
    ]


def test_a_mask_in_the_users_text_stays_text(tiny):
    [(tokens, _)] = filled(tiny(), BUILT_IN["sentiment"], Examples(text=["a [MASK] {mask} film"]))
    assert tokens.count("[MASK]") == 1


@pytest.mark.parametrize(
    ("family", "text", "place"), [("bert", "{} it was [MASK] .", -3), ("gpt2", "{} it was", -1)]
)
def test_zero_shot_logits_are_the_stock_models(tiny, family, text, place):
    engine = engine_for(config_for("zero_shot", tiny(family)))
    tokenizer, model = engine.network.tokenizer, engine.network.model.eval()
    words = tokenizer.convert_tokens_to_ids(["terrible", "great"])
    expected = []
    for sentence in TEXTS.text:
        inputs = tokenizer(text.format(sentence), return_tensors="pt", split_special_tokens=False)
        with torch.no_grad():
            expected.append(model(**inputs).logits[0, place, words].numpy())
    assert outputs_of(engine, "prediction", TEXTS)["logits"] == pytest.approx(
        np.array(expected), abs=1e-5
    )


@pytest.mark.slow
def test_pieces_tokenise_like_the_whole_under_byte_pair_encoding():
    tokenizer = load_tokenizer(resolve_model("distilbert/distilroberta-base"))
    examples = Examples(text=["A man sleeps."], pair=["Nobody is awake."])
    [(ids, position)] = fill(BUILT_IN["nli"], examples, tokenizer, 64, causal=False)
    whole = tokenizer("A man sleeps?<mask>, nobody is awake.", split_special_tokens=False)
    assert ids == whole["input_ids"]
    assert ids[position] == tokenizer.mask_token_id
    words = word_ids(BUILT_IN["nli"], ["entailment", "contradiction"], tokenizer, "roberta")
    assert tokenizer.convert_ids_to_tokens(words) == ["ĠYes", "ĠNo"]


@pytest.mark.parametrize(
    ("method", "family", "options", "message"),
    [
        (
            "prompt",
            "bert",
            {"words": {"negative": "dull", "positive": "greatly"}},
            "'greatly' must be one",
        ),
        ("prompt", "bert", {"words": {"negative": "dull", "positive": "zzz"}}, "'zzz' must be one"),
        ("prompt", "bert", {"words": {"negative": "dull", "positive": "Dull"}}, "the same word"),
        ("prompt", "bert", {"max_length": 6}, "no room"),
        ("prompt", "gpt2", {}, "needs a masked language model"),
        ("zero_shot", "headless", {}, "is a BertModel"),
        ("zero_shot", "gpt2", {"template": "a {mask} film: {text}"}, "Put {mask} last"),
    ],
)
def test_unworkable_prompts_are_refused(tiny, method, family, options, message):
    with pytest.raises(InputError, match=message):
        engine_for(config_for(method, tiny(family), **options))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{text} it was", "exactly one {mask}"),
        ("{mask}", "needs {text}"),
        ("{text} {mask} {x}", "'x'"),
    ],
)
def test_bad_templates_are_refused(template, message):
    with pytest.raises(ValueError, match=message):
        Prompt(template=template, words={})
