import json
from itertools import pairwise
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from attnserve._classify.token_columns import TokenColumns
from attnserve._classify.work import finish
from attnserve._text.tokenizer import tokenize_all

finite = st.floats(width=32, allow_nan=False, allow_infinity=False, allow_subnormal=False)
texts = (st.text() | st.text('a"\\,{} \n\u2028👍')).map("{} end".format)


@given(st.lists(texts, min_size=1), st.sampled_from([0, 8185]), st.integers(1, 9), st.data())
def test_woven_json_is_the_json_of_each_texts_rows(many, offset, block, data):
    (tokens, spans), bounds, *_ = finish(tokenize_all(many, lambda _: None))
    column = st.lists(finite, min_size=len(tokens), max_size=len(tokens))
    numbers = np.float32([data.draw(column), data.draw(column)])
    columns = TokenColumns(tokens, spans + offset, *numbers)
    with mock.patch("attnserve._classify.token_columns._BLOCK_TOKENS", block):
        woven = finish(columns.json_by_text(bounds))
    rows = columns.rows()
    for start, end in pairwise(bounds):
        assert json.loads(b"[%b]" % b"".join(woven.popleft())) == rows[start:end]
    assert [row["text"] for row in rows] == tokens
    assert np.array_equal(
        np.float32([[r["attention"], r["contribution"]] for r in rows]).T, numbers
    )
