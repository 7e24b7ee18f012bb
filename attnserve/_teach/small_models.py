"""What a model without a base cannot be taught, since its table has no row for a new word."""

from collections import Counter

from attnserve._data.examples import Examples, names_in
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import Flags
from attnserve._teach.vectors import Rows
from attnserve._text.tokenizer import token_keys

_LEAST_COVERAGE = 0.5
_TYPICAL = 0.4  # the share of a new class's rows from which a word is typical of it
_MOST_TAKEN = 0.02  # of the other texts, by each new class
TRAIN_ANEW = "Run `attnserve train` on these rows and the old ones, which takes about a minute."


def lacks_their_words(rows: Rows) -> Flags:
    return (rows.seen.coverage < _LEAST_COVERAGE) & ~rows.off_topic


def check_words(predictor: Predictor, examples: Examples, new_labels: list[str]) -> None:
    """It would otherwise learn that any word which it does not know means the new class."""
    for label in new_labels:
        rows = zip(examples.texts, examples.labels, strict=True)
        if not (own := [text for text, labels in rows if label in names_in(labels)]):
            raise _refusal(quoted(label), "it needs example texts")
        counts = Counter(key for text in own for key in set(token_keys(text)) if key.isalpha())
        typical = sorted(word for word, texts in counts.items() if texts >= _TYPICAL * len(own))
        if unknown := [word for word in typical if predictor.windows(word)[0].unknown]:
            raise _refusal(quoted(label), f"it does not know {listed(unknown)}")


def check_cost(new_labels: list[str], taken: float) -> None:
    """`taken` is the share of other texts that would get one of the labels."""
    if taken > _MOST_TAKEN * len(new_labels):
        raise _refusal(listed(new_labels), f"about {taken:.0%} of other texts would get that label")


def _refusal(labels: str, cause: str) -> AttnserveError:
    return AttnserveError(
        f"A model trained from scratch cannot be taught {labels}, since {cause}. {TRAIN_ANEW}",
        "not_teachable",
    )
