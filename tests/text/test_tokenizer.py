import unicodedata
from itertools import pairwise
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attnserve._classify.work import finish
from attnserve._text.tokenizer import is_blank, key_of, token_keys, tokenize, tokenize_all
from attnserve._text.windows import window_spans

AWKWARD = [
    *"aİß1.@'’ \n\u00a0\u200b\u200d\u0301\ufe0f手ก\u0e49👩🇩\ud83d<>",
    "<br />",
    "www.",
    "a.b",
]
texts = st.text() | st.lists(st.sampled_from(AWKWARD)).map("".join)


def pairs(tokens):
    return list(zip(tokens.texts, tokens.spans.tolist(), strict=True))


@given(texts)
def test_offsets_slice_the_text_as_sent_in_order(text):
    tokens, end = tokenize(text), 0
    for token, (start, stop) in pairs(tokens):
        assert start >= end
        end = stop
        assert text[start:end] == token != ""
        assert " " not in token
        assert key_of(token)


@given(texts.filter(lambda text: "<" not in text))
def test_no_letter_or_digit_is_dropped(text):
    def visible(characters):
        fillers = "\u115f\u1160\u3164\uffa0"  # letters by category, but invisible
        return [c for c in characters if c.isalnum() and c not in fillers]

    assert visible("".join(tokenize(text).texts)) == visible(text)


@given(texts)
def test_blank_means_no_tokens(text):
    assert is_blank(text) == (not tokenize(text).texts)


LIKE_PROSE = [*map(chr, range(128)), *AWKWARD, *["a", "1", "'", ".", " ", "wWw", "http://"] * 30]


@given(st.lists(st.sampled_from(LIKE_PROSE)).map("".join) | texts)
@settings(max_examples=2000)
def test_arrays_split_a_text_as_the_rules_do(text):
    def split(arrays_from):
        with mock.patch("attnserve._text.tokenizer._ARRAYS_FROM", arrays_from):
            return pairs(tokenize(text))

    assert split(0) == split(10**9)


@given(st.lists(texts | st.sampled_from(["a <br", "> b", "1,", "5", "a\u200d"]), min_size=1))
def test_texts_tokenised_together_do_not_touch_each_other(many):
    tokens, bounds, *_ = finish(tokenize_all(many, lambda _: None))
    together = [pairs(tokens.part(start, end)) for start, end in pairwise(bounds)]
    assert together == [pairs(tokenize(text)) for text in many]


def test_a_joiner_with_nothing_to_join_is_a_token_of_its_own():
    assert tokenize("boys' 1.5. 2,").texts == ["boys", "'", "1.5", ".", "2", ","]


@given(texts, st.integers(1, 5))
def test_slices_give_the_tokens_of_the_whole(text, size):
    with mock.patch("attnserve._text.tokenizer._SLICE_CHARACTERS", size):
        sliced = tokenize(text)
    assert pairs(sliced) == pairs(tokenize(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("İzmir ㋀ 東京", ["İzmir", "㋀", "東", "京"]),
        ("cafe\u0301!", ["cafe\u0301", "!"]),
        ("ｆｕｌｌ width", ["ｆｕｌｌ", "width"]),
        ("hi👨\u200d👩\u200d👧👍🏽🇩🇪🇫🇷", ["hi", "👨\u200d👩\u200d👧", "👍🏽", "🇩🇪", "🇫🇷"]),
        ("น้ำดี", ["น้ำ", "ดี"]),
        ("iPhone手机很好", ["iPhone", "手", "机", "很", "好"]),
        ("좋은 영화", ["좋은", "영화"]),
        ("'don’t' pay 3.50", ["'", "don’t", "'", "pay", "3.50"]),
        ("good<br /><BR>bad", ["good", "bad"]),
        ("见https://a.example/x?y=1。", ["见", "https://a.example/x?y=1", "。"]),
    ],
)
def test_tokens(text, expected):
    assert tokenize(text).texts == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("don’t", "DON'T"),
        ("déjà vu 한글 が", unicodedata.normalize("NFD", "déjà vu 한글 が")),
        ("a b c d", "a\r\nb\nc\u00a0d"),
        ("ＡＢＣ１，", "abc1,"),
        ("soft\xadware", "software"),
        ("الفَاتُورَةُ الطـــرد שָׁלוֹם", "الفاتورة الطرد שלום"),
    ],
)
def test_ways_of_typing_share_their_keys(one, other):
    assert token_keys(one) == token_keys(other)


def test_addresses_and_long_numbers_are_looked_up_as_placeholders():
    text = "jo.x@mail.example www.a.example/b 4111111111111111 555-010-9999 10.0.12.1 AB12345 1984"
    assert token_keys(text) == ["<email>", "<url>", *["<number>"] * 4, "1984"]


@given(st.integers(1, 5000), st.integers(1, 300))
def test_windows_are_near_equal_and_cover_the_text(length, window):
    spans = window_spans(length, window)
    sizes = [end - start for start, end in spans]
    assert [place for span in spans for place in range(*span)] == list(range(length))
    assert max(sizes) <= min(window, min(sizes) + 1)
    assert (len(spans) - 1) * window < length
