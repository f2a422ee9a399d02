"""Real Hugging Face architectures at a tiny size, with random weights and one small vocabulary."""

import copy
import functools
import re
import string

import torch
import transformers
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors
from tokenizers.models import WordPiece

from support.texts import WORDS, reviews

BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
VOCABULARY = [*SPECIAL, *WORDS, "##s", "##ly"]
_IDS = {"vocab_size": len(VOCABULARY), "pad_token_id": 1}
_BERT = _IDS | {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "max_position_embeddings": 130,
}
_BART = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
FAMILIES = {
    "bert": ("BertForMaskedLM", _BERT),
    "headless": ("BertModel", _BERT),
    "classifier": ("BertForSequenceClassification", _BERT),
    "tagger": ("BertForTokenClassification", _BERT),
    "roberta": ("RobertaForMaskedLM", _BERT),
    "mpnet": ("MPNetModel", _BERT),
    "electra": ("ElectraForMaskedLM", _BERT | {"embedding_size": 16}),
    "distilbert": (
        "DistilBertForMaskedLM",
        _IDS | {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64},
    ),
    "bart": (
        "BartForConditionalGeneration",
        _IDS
        | {"d_model": 32, "max_position_embeddings": 128}
        | {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in _BART.items()},
    ),
    "t5": (
        "T5ForConditionalGeneration",
        _IDS | {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2},
    ),
    "gpt2": (
        "GPT2LMHeadModel",
        _IDS | {"n_embd": 32, "n_layer": 2, "n_head": 2, "bos_token_id": 0, "eos_token_id": 2},
    ),
}


def save_model(folder, family, dropout=True, labels=(), **settings):
    settings |= {"id2label": dict(enumerate(labels))} if labels else {}
    name, sizes = FAMILIES[family]
    architecture = getattr(transformers, name)
    config = architecture.config_class(**sizes | settings)
    for key, value in config.to_dict().items():
        if not dropout and "drop" in key and isinstance(value, float):
            setattr(config, key, 0.0)
    torch.manual_seed(0)
    architecture(config).save_pretrained(folder)
    _tokenizer(family).save_pretrained(folder)
    return str(folder)


def _tokenizer(family):
    core = Tokenizer(WordPiece({word: n for n, word in enumerate(VOCABULARY)}, unk_token="[UNK]"))
    core.normalizer = normalizers.BertNormalizer()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    if family != "gpt2":
        core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    types = ["token_type_ids"] if family in ("bert", "headless", "electra") else []
    roles = ["cls_token", "pad_token", "sep_token", "unk_token", "mask_token"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        model_input_names=["input_ids", *types, "attention_mask"],
        bos_token="[CLS]",
        eos_token="[SEP]",
        **dict(zip(roles, SPECIAL, strict=True)),
    )


_TEXT = _BERT | {"vocab_size": 600, "max_position_embeddings": 256}
_TEXT |= {"num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.2}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
_LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
_LINEAR |= {"linear_num_value_heads": 2, "layer_types": ["linear_attention", "full_attention"]}
_TYPES = {
    "gemma3": {"text_config": _TEXT, "vision_config": _VISION, "mm_tokens_per_image": 4},
    "mistral3": {"text_config": _TEXT | {"model_type": "mistral"}, "vision_config": _VISION},
    "qwen3_5": {
        "text_config": _TEXT | _LINEAR,
        "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2},
    },
    "lfm2": _TEXT | {"layer_types": ["conv", "full_attention"]},
    "xlnet": {"vocab_size": 600, "d_model": 32, "n_layer": 1, "n_head": 2, "d_inner": 32},
}


def save_architecture(folder, model_type, auto_class="AutoModelForCausalLM", **settings):
    """A tiny model of any type that transformers has, with a byte-level tokenizer."""
    sizes = copy.deepcopy(_TYPES.get(model_type, _TEXT))
    config = transformers.AutoConfig.for_model(model_type, **sizes | settings)
    torch.manual_seed(0)
    getattr(transformers, auto_class).from_config(config).save_pretrained(folder)
    trained_tokenizer("Qwen2Tokenizer").save_pretrained(folder)
    return str(folder)


@functools.cache
def trained_tokenizer(class_name):
    """A real family's tokenizer, with a small vocabulary that is learnt from our texts."""
    texts = [f"Review: {row['text']}. It was terrible.\n\n" for row in reviews(40, 0)]
    texts += ["Sentiment: great? Answer:\ngreat or\nterrible, it was great", string.printable] * 9
    if class_name == "LlamaTokenizer":  # SentencePiece learns no token that spans two words.
        texts = re.findall(r"\S+|\s", " ".join(texts))
    return getattr(transformers, class_name)().train_new_from_iterator(texts, 500)
