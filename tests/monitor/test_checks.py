from dataclasses import replace

import numpy as np
import pytest

from attnserve._monitor.checks import checks_between
from attnserve._runtime.tally import BINS, Tally

RANDOM = np.random.default_rng(0)


def tally(rows, abstaining=0.1, lean=0.0, first=0.25):
    """`lean` moves scores and familiarity upwards."""
    shares = 1 + lean * np.linspace(-1, 1, BINS)
    scores, ranks = (RANDOM.multinomial(rows, shares / BINS).tolist() for _ in range(2))
    labels = RANDOM.multinomial(rows, [first, *[(1 - first) / 3] * 3]).tolist()
    return Tally(
        rows,
        dict(zip("abcd", labels, strict=True)),
        RANDOM.binomial(rows, abstaining),
        scores,
        ranks,
    )


def changed(usual, now):
    return {name for name, own in checks_between(usual, now, 0.04).items() if own.changed}


def test_the_kept_model_may_differ_a_little_from_its_trials():
    usual, now = tally(10**6), tally(10**6, abstaining=0.14)
    assert changed(usual, now) != changed(replace(usual, by_trials=True), now) == set()


def test_chance_alone_seldom_raises_an_alarm_even_from_few_reference_rows():
    assert sum(bool(changed(tally(60), tally(500))) for _ in range(50)) <= 4


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"abstaining": 0.2}, {"given_to_a_person"}),
        ({"lean": -0.5}, {"score", "familiarity"}),
        ({"first": 0.4}, {"class_mix"}),
        ({"abstaining": 0.01, "lean": 0.5}, set()),
        ({"abstaining": 0.11, "lean": -0.05, "first": 0.27}, set()),
    ],
)
def test_a_change_counts_if_it_is_for_the_worse_and_large_enough(change, expected):
    assert changed(tally(10**6), tally(10**6, **change)) == expected
