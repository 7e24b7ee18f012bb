"""Each shortcut that was taken for speed, against the plain way."""

import json

import numpy as np
import prometheus_client
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnserve._classify.token_columns import TokenColumns
from attnserve._runtime.predictor import Window
from attnserve._text.tokenizer import tokenize
from attnserve._text.vocabulary import FIRST_WORD, NOTHING, Vocabulary, pair_codes
from attnserve.service._metrics import _Histogram

# Training, which other tests do in this process, turns subnormal numbers off.
finite = st.floats(width=32, allow_nan=False, allow_infinity=False, allow_subnormal=False)


@given(st.text() | st.text('a"\\,{} \n\u2028👍'), st.sampled_from([0, 8185]), st.data())
def test_woven_json_is_the_json_of_the_rows(text, offset, data):
    texts, spans = tokenize(f"{text} end", offset)
    pairs = st.lists(st.tuples(finite, finite), min_size=len(texts), max_size=len(texts))
    numbers = np.array(data.draw(pairs), np.float32)
    columns = TokenColumns(Window(" ".join(texts), len(texts), "", []), spans, *numbers.T)
    rows = json.loads(b"[%b]" % columns.json())
    assert rows == columns.rows()
    assert [row["text"] for row in rows] == texts
    assert np.array_equal(np.float32([[r["attention"], r["contribution"]] for r in rows]), numbers)


some_words = st.sampled_from(["my", "refund", "refunds", "passwords", "zzz"])


@given(st.lists(some_words, min_size=2), st.none() | some_words)
def test_a_window_less_a_token_is_the_window_of_the_rest(model, tokens, before):
    window_of = model._predictor.window_of
    for place in range(len(tokens)):
        rest = tokens[:place] + tokens[place + 1 :]
        assert window_of(tokens, before).without(place) == window_of(rest, before)


@pytest.mark.parametrize("count", [0, 1, 5, 3000])
def test_hashed_pairs_are_found_as_in_a_dict(count):
    words = [f"w{number}" for number in range(300)]
    left, right = np.indices((FIRST_WORD + len(words),) * 2, np.int32)
    codes = pair_codes(left, right, len(words))
    known = np.sort(np.random.default_rng(0).choice(codes.ravel(), count, replace=False))
    vocabulary = Vocabulary(words, [], known)
    rows = {code: row for row, code in enumerate(known.tolist(), vocabulary.first_pair)}
    expected = [rows.get(code, NOTHING) for code in codes.ravel().tolist()]
    assert vocabulary.pair_rows(left, right).ravel().tolist() == expected


@given(st.lists(st.sampled_from([0.5, 1, 2]) | st.floats(0.01, 3)))
def test_values_observed_together_count_as_they_do_one_by_one(values):
    together, singly = (
        kind("seconds", "", buckets=[0.5, 1, 2], registry=None)
        for kind in (_Histogram, prometheus_client.Histogram)
    )
    together.observe_all(values)
    for value in values:
        singly.observe(value)
    got, wanted = (
        [s.value for s in histogram.collect()[0].samples if s.name != "seconds_created"]
        for histogram in (together, singly)
    )
    assert got == pytest.approx(wanted)
