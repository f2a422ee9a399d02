import peft
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from oodsweep.core.errors import InputError
from oodsweep.core.training.settings import TrainSettings
from support.networks import config_for, engine_for, examples_of, fitted, trained
from support.texts import reviews

pytestmark = pytest.mark.slow

TRAIN = examples_of(reviews(200, 0))


@pytest.mark.parametrize(
    ("family", "sizes", "targets", "head"),
    [
        # Wide enough for the fast matrix products, which must not skip the adapters.
        ("bert", {"hidden_size": 64}, "query, value", ["pooler"]),
        ("gpt2", {}, "c_attn", []),
    ],
)
def test_lora_equals_a_plain_peft_loop(tiny, family, sizes, targets, head):
    folder = tiny(family, dropout=False, **sizes)
    engine = engine_for(config_for("lora", folder, rank=4, alpha=12, target_modules=targets))
    torch.manual_seed(0)
    stock = peft.get_peft_model(
        AutoModelForSequenceClassification.from_pretrained(folder),
        peft.LoraConfig(
            task_type="SEQ_CLS",
            r=4,
            lora_alpha=12,
            target_modules=targets.split(", "),
            modules_to_save=head,
            fan_in_fan_out=family == "gpt2",
        ),
    ).train()
    settings = TrainSettings(steps=5, batch_size=200, learning_rate=1e-2, weight_decay=0)
    ours = trained(engine, TRAIN, settings)

    weights = {n: w for n, w in stock.base_model.model.named_parameters() if w.requires_grad}
    optimizer = torch.optim.Adam(weights.values(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=5)
    inputs = engine.network.tokenizer(TRAIN.text, padding=True, return_tensors="pt")
    labels = torch.tensor([label == "positive" for label in TRAIN.label]).long()
    for loss in ours:
        expected = stock(**inputs, labels=labels).loss
        assert loss == pytest.approx(expected.item(), abs=1e-5)
        expected.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    torch.testing.assert_close(engine.weights(), weights, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("method", "family"), [("finetune", "bert"), ("lora", "distilbert")])
def test_wise_ft_interpolates_the_whole_models_weights(tiny, method, family):
    tuned, _ = fitted(config_for(method, tiny(family)), TRAIN, 5, learning_rate=1e-2)
    mixed = engine_for(config_for(method, tiny(family), wise_ft=0.25)).network
    first = {name: w.clone() for name, w in mixed.exported_model().state_dict().items()}
    mixed.load_stored(tuned.weights())
    last = tuned.network.exported_model().state_dict()
    expected = {name: 0.75 * first[name] + 0.25 * last[name] for name in first}
    torch.testing.assert_close(mixed.exported_model().state_dict(), expected, atol=1e-6, rtol=0)


def test_an_unknown_target_is_refused_with_the_models_own_names(tiny):
    with pytest.raises(InputError, match=r"no linear layer 'qeury'.*Did you mean 'query'"):
        engine_for(config_for("lora", tiny(), target_modules="qeury,value"))
