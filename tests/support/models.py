"""Real Hugging Face architectures at a tiny size, with random weights and one small vocabulary."""

import torch
import transformers
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors
from tokenizers.models import WordPiece

from support.texts import WORDS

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
    "roberta": ("RobertaForMaskedLM", _BERT),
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


def save_model(folder, family, dropout=True, **settings):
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
