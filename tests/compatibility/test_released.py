"""All that the released version showed is still there, and means the same. More may be added."""

import json

import pytest

from tests.compatibility.observe import FIXTURES, PARTS


def differences(released, now, place=""):
    if isinstance(released, dict) and isinstance(now, dict):
        for key, value in released.items():
            yield from differences(value, now.get(key, "<absent>"), f"{place} > {key}")
    elif isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        for index, pair in enumerate(zip(released, now, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(released, abs=1e-4) if isinstance(released, float) else released):
        yield f"{place}: {released!r:.300} became {now!r:.300}"


@pytest.mark.parametrize("part", PARTS)
def test_what_was_released_still_holds(part):
    released = json.loads((FIXTURES / "released.json").read_bytes())[part.__name__]
    assert list(differences(released, json.loads(json.dumps(part())))) == []


@pytest.mark.parametrize("now", [{}, {"a": [0.5]}, {"a": [0.501, "x"]}, {"a": [0.5, "y"]}])
def test_a_loss_or_a_change_is_noticed_but_an_addition_is_not(now):
    released = {"a": [0.5, "x"]}
    assert list(differences(released, now))
    assert not list(differences(released, released | {"b": 1}))
