"""How a model does, in the sentences that open the report and a command's output."""

from attnserve._errors import counted, quoted
from attnserve._evaluate.metrics import wilson_interval
from attnserve._runtime.verdict import Abstentions, ClassScores, Scores

_WEAKEST = 3


def plain_sentences(
    scores: Scores, served: Abstentions, min_score: float | None = None
) -> list[str]:
    """`min_score` is one that the user gave."""
    if served.off_topic_rows == served.rows:
        return [f"It gives {served.caught:,} of {served.rows:,} off-topic rows to a person."]
    first = f"Of 100 texts like these, it {outcomes(scores, served)}{_off_topic_share(served)}."
    second = served.target_in_words() or _without_a_target(served, min_score)
    third = _weakest_in_words(scores)
    if missed := served.off_topic_rows - served.caught:
        texts = counted(served.off_topic_rows, "text")
        third += f"; it also answers {missed:,} of {texts} that no class fits"
    return [scores.worded(first), scores.worded(second), f"{third}."]


def outcomes(scores: Scores, served: Abstentions) -> str:
    """What it does with 100 texts."""
    right, wrong, person = of_100(served)
    several = " in every label" * (scores.micro_f1 is not None)
    return f"answers {right} rightly{several} and {wrong} wrongly, and gives {person} to a person"


def _off_topic_share(served: Abstentions) -> str:
    """Of those that go to a person."""
    if served.caught and served.caught == served.unfamiliar + served.unsure:
        return ", all of which fit none of its classes"
    person = of_100(served)[2]
    count = min(round(100 * served.caught / served.rows), int(person) if person.isdigit() else 0)
    return f", of which {count} fit{'s' * (count == 1)} none of its classes" * bool(count)


def of_100(served: Abstentions) -> list[str]:
    """Right, wrong and to a person. They add up, and what happens at all is never 0."""
    shares = served.answered_rightly, served.answered_wrongly, served.given_to_a_person
    exact = [100 * share for share in shares]
    whole = [int(value + 1e-9) for value in exact]
    for at in sorted(range(3), key=lambda at: whole[at] - exact[at])[: 100 - sum(whole)]:
        whole[at] += 1
    return [
        "under 1" if value and not count else "over 99" if value < count == 100 else str(count)
        for count, value in zip(whole, exact, strict=True)
    ]


def _without_a_target(served: Abstentions, min_score: float | None) -> str:
    found = "It answers none of these texts"
    if served.accuracy is not None and served.accuracy_interval is not None:
        low, high = served.accuracy_interval
        found = (
            f"Of its answers, {served.accuracy:.1%} are right ({low:.0%} to {high:.0%}, allowing "
            "for chance)"
        )
    if min_score is not None:
        return f"{found}, with --min-score {min_score:g} in place of any target."
    return f"{found}, and no target is set for that share."


def weakest_first(classes: list[ClassScores]) -> list[ClassScores]:
    """The model's own that have rows. One miss of one row shows less than ten of twenty."""
    own = (row for row in classes if row.rows and row.answered_rightly is not None)
    return sorted(
        own,
        key=lambda row: (wilson_interval(row.answered_rightly or 0, row.rows)[1], -row.rows),
    )


def _weakest_in_words(scores: Scores) -> str:
    every = weakest_first(scores.classes)
    # The best class is not among the weakest, however few there are.
    weak = [x for x in every if x.answered_rightly != x.rows][: min(_WEAKEST, len(every) - 1) or 1]
    if not weak and scores.micro_f1 is not None:
        return "It misses no label"
    if not weak:
        return scores.worded("It answers all texts of its own classes rightly")
    verb = "found" if scores.micro_f1 is not None else scores.worded("answered rightly")
    parts = [
        f"{quoted(x.label, 200)} ({x.answered_rightly:,} of {x.rows:,}{f' {verb}' * (not at)})"
        for at, x in enumerate(weak)
    ]
    if len(parts) == 1:
        return f"Its weakest class is {parts[0]}"
    return f"Its weakest classes are {', '.join(parts[:-1])} and {parts[-1]}"
