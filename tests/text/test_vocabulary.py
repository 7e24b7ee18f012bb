import numpy as np
import pytest

from attnserve._text.vocabulary import FIRST_WORD, NOTHING, Vocabulary, pair_codes


@pytest.mark.parametrize("count", [0, 1, 5, 3000])
def test_pairs_are_found_as_in_a_dict(count):
    words = [f"w{number}" for number in range(300)]
    left, right = np.indices((FIRST_WORD + len(words),) * 2, np.int32)
    codes = pair_codes(left, right, len(words))
    known = np.sort(np.random.default_rng(0).choice(codes.ravel(), count, replace=False))
    vocabulary = Vocabulary(words, [], known)
    rows = {code: row for row, code in enumerate(known.tolist(), vocabulary.first_pair)}
    expected = [rows.get(code, NOTHING) for code in codes.ravel().tolist()]
    assert vocabulary.pair_rows(left, right).ravel().tolist() == expected
