"""The English built-ins, or the models named, on short sentences made by template."""

import sys
from itertools import cycle, product

from attnserve._data.examples import Examples
from benchmarks import common

_THINGS = ("It", "This", "The film", "The acting", "The food", "The service", "This phone")
_WORDS = {
    "positive": {
        "is": "good great wonderful funny enjoyable impressive pleasant interesting nice clever",
        "verb": "like love enjoy recommend admire",
    },
    "negative": {
        "is": "bad terrible awful boring dull disappointing annoying stupid horrible poor",
        "verb": "hate dislike regret despise",
    },
}
_OTHER = dict(zip(_WORDS, reversed(_WORDS), strict=True))
_ASSERTING = {"is": ("{} is {}", "{} was {}", "{} is really {}"), "verb": ("I {1} {0}",)}
_DENYING = {
    "is": ("{} isn't {}", "{} was not {}", "{} wasn't {} at all", "{} is never {}"),
    "verb": ("I don't {1} {0}", "I did not {1} {0}"),
}
_CONTRASTING = ("{} is {}, but it's {}", "{} started out {}, but the rest was {}")


def _filled(templates: dict[str, tuple[str, ...]], side: str) -> list[str]:
    return [
        template.format(thing if kind == "is" else thing.lower(), word)
        for kind, words in _WORDS[side].items()
        for template, thing, word in product(templates[kind], _THINGS, words.split())
    ]


def _contrasts(side: str) -> list[str]:
    first, last = (_WORDS[label]["is"].split() for label in (_OTHER[side], side))
    words = zip(product(_CONTRASTING, first, last), cycle(_THINGS))
    return [template.format(thing, *pair) for (template, *pair), thing in words]


def suites() -> dict[str, Examples]:
    """Every other sentence ends with a full stop."""
    by_label = {
        "Plain": {side: _filled(_ASSERTING, side) for side in _WORDS},
        "Denied praise": {"negative": _filled(_DENYING, "positive")},
        "X, but Y": {side: _contrasts(side) for side in _WORDS},
        "Denied complaints": {"positive": _filled(_DENYING, "negative")},
    }
    return {
        name: Examples(
            [text + "." * (i % 2) for texts in sides.values() for i, text in enumerate(texts)],
            [label for label, texts in sides.items() for _ in texts],
        )
        for name, sides in by_label.items()
    }


def main() -> None:
    made = suites()
    common.print_table(
        ["Model", *(f"{name} ({len(suite.texts)})" for name, suite in made.items())],
        [
            [f"`{model}`"]
            + [f"{100 * common.scores_of(model, suite)['accuracy']:.0f}" for suite in made.values()]
            for model in sys.argv[1:] or ("imdb-rnn", "imdb-mixed")
        ],
    )


if __name__ == "__main__":
    main()
