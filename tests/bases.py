"""Tiny untrained bases, saved as transformers saves real ones, so that tests download nothing."""

import tokenizers
import torch
import transformers
from tokenizers import models, normalizers, pre_tokenizers, processors

from tests.helpers import CUES, FILLER

KINDS = ("wordpiece", "sentencepiece", "byte-bpe")
SEGMENT = 64  # in subwords: so short that a window of tokens can need several

_WORDS = sorted({*FILLER, *(cue for cues in CUES.values() for cue in cues if cue.isascii())})
_CHARACTERS = list("abcdefghijklmnopqrstuvwxyz'.,[]<>/发票密码快递")
_MARKERS = ["<s>", "<pad>", "</s>", "<unk>"]


def _numbered(entries):
    return {entry: number for number, entry in enumerate(dict.fromkeys(entries))}


def _wordpiece():
    entries = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_CHARACTERS, *_WORDS]
    entries += [f"##{character}" for character in _CHARACTERS]
    return transformers.BertTokenizer(vocab=_numbered(entries))


def _with_markers(tokenizer):
    tokenizer.add_special_tokens(_MARKERS)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), _MARKERS, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


def _sentencepiece():
    pieces = [*_MARKERS, "▁", *_CHARACTERS, *(f"▁{word}" for word in _WORDS), "发票", "快递"]
    tokenizer = tokenizers.Tokenizer(models.Unigram([(p, -1.0) for p in _numbered(pieces)], 3))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    return _with_markers(tokenizer)


def _byte_bpe():
    whole = [f"{space}{word}" for word in _WORDS for space in ("", "Ġ")]
    entries = _numbered([*_MARKERS, *sorted(pre_tokenizers.ByteLevel.alphabet()), *whole])
    tokenizer = tokenizers.Tokenizer(models.BPE(entries, [], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return _with_markers(tokenizer)


def tiny_base(folder, kind="wordpiece", model_type=None, size=32, neurons=32):
    make, usual_type = {
        "wordpiece": (_wordpiece, "bert"),
        "sentencepiece": (_sentencepiece, "xlm-roberta"),
        "byte-bpe": (_byte_bpe, "roberta"),
    }[kind]
    tokenizer = make()
    config = transformers.AutoConfig.for_model(
        model_type or usual_type,
        vocab_size=len(tokenizer),
        hidden_size=size,
        num_hidden_layers=1,
        num_attention_heads=2,
        **{"hidden_dim" if model_type == "distilbert" else "intermediate_size": neurons},
        max_position_embeddings=SEGMENT + 2,
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config)
    with torch.no_grad():
        model.get_input_embeddings().weight *= 10  # so that words matter more than their places
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def tiny_classifier(folder, labels, **options):
    """An untrained one, as Hugging Face would hold it."""
    names = {"id2label": dict(enumerate(labels)), "initializer_range": 1.0}
    kind = transformers.AutoModelForSequenceClassification
    kind.from_pretrained(tiny_base(folder), **names, **options).save_pretrained(folder)
    return folder
