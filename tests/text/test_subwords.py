"""Our tokens against a base's subwords, for each usual kind of tokeniser."""

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank, tokenize
from attnserve.models._pretrained.base import load_base
from tests.bases import KINDS, SEGMENT, tiny_base


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    """Our inputs, and the base's own tokeniser."""
    folder = tiny_base(tmp_path_factory.mktemp("base"), request.param)
    ours = load_base(folder, [], Reporter()).inputs
    return ours, transformers.AutoTokenizer.from_pretrained(folder)


def window_of(inputs, text):
    [window] = inputs.windows(tokenize(text))
    return window


def test_the_base_reads_what_its_own_tokeniser_would_give_it(kind):
    ours, theirs = kind
    text = "my refunds, please. don't 快递"
    assert window_of(ours, text).codes.ids.tolist() == theirs(text)["input_ids"]


@given(st.lists(st.sampled_from(["my", "refunds", "zzz", "parcel", ","]), min_size=1, max_size=90))
def test_a_tokens_subwords_spell_it_in_any_number_of_segments(kind, words):
    ours, theirs = kind
    window = window_of(ours, " ".join(words))
    ids = ours.inputs([window], window.length)["subwords"].ravel()
    for word, (start, end) in zip(words, window.codes.ranges, strict=True):
        own = [number for number in ids[start:end].tolist() if number not in theirs.all_special_ids]
        spelled = "".join(theirs.convert_ids_to_tokens(own))
        assert spelled.translate(dict.fromkeys(map(ord, "#▁Ġ"))) == word


@given(st.text(max_size=300).filter(lambda text: not is_blank(text)))
def test_any_text_gives_inputs_within_the_bases_limits(kind, text):
    ours, _ = kind
    windows = list(ours.windows(tokenize(text)))
    assert [token for window in windows for token in window.tokens] == tokenize(text).texts
    inputs = ours.inputs(windows, max(window.length for window in windows))
    assert inputs["subwords"].shape[2] <= SEGMENT
    assert inputs["subword_mask"].any(2).all()
    assert 0 <= inputs["ranges"].min() <= inputs["ranges"].max() <= inputs["subwords"][0].size
    assert (np.diff(inputs["ranges"]) >= 0).all()


def test_a_typed_marker_is_text(kind):
    ours, theirs = kind
    ids = window_of(ours, "my [SEP] [PAD] </s> <s> <pad> refund").codes.ids.tolist()
    assert set(ids[1:-1]) & set(theirs.all_special_ids) <= {theirs.unk_token_id}


def test_an_endless_word_costs_little_and_counts_as_unknown(kind):
    window = window_of(kind[0], "my " + "ab" * 40_000)
    assert (window.length <= SEGMENT, window.unknown) == (True, 1)
