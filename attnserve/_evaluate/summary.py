"""How a model does, in the sentences that open the report and a command's output."""

from attnserve._errors import quoted
from attnserve._evaluate.metrics import wilson_interval
from attnserve._runtime.verdict import Abstentions, ClassScores, Scores

_WEAKEST = 3


def plain_sentences(
    scores: Scores, served: Abstentions, min_score: float | None = None
) -> list[str]:
    """`min_score` is one that the user gave."""
    if served.off_topic_rows == served.rows:
        caught = round(served.rows * served.given_to_a_person)
        return [f"It gives {caught:,} of {served.rows:,} off-topic rows to a person."]
    found = [
        f"Of 100 texts like these, it {outcomes(scores, served)}.",
        served.target_in_words() or _without_a_target(served, min_score),
    ]
    return [*map(scores.worded, found), *filter(None, [_weakest_in_words(scores)])]


def outcomes(scores: Scores, served: Abstentions) -> str:
    """What it does with 100 texts."""
    right, wrong, person = of_100(served)
    several = " in every label" * (scores.micro_f1 is not None)
    words = f"answers {right} rightly{several} and {wrong} wrongly, and gives {person} to a person"
    caught = round(100 * served.off_topic_rows * (served.off_topic_abstained or 0) / served.rows)
    if caught and person.isdigit():
        count = min(caught, int(person))
        words += (
            f", of which {count} {'belongs' if count == 1 else 'belong'} to none of its classes"
        )
    return words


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
    rule = "No target is set for how many of its answers must be right"
    if min_score is not None:
        rule = f"With --min-score {min_score:g}, no target is in force for how many must be right"
    if served.accuracy is None or served.accuracy_interval is None:
        return f"{rule}, and it answers none of these texts."
    low, high = served.accuracy_interval
    return (
        f"{rule}: {served.accuracy:.1%}{' of its answers' * (min_score is not None)} are, or "
        f"{low:.0%} to {high:.0%} allowing for chance."
    )


def weakest_first(classes: list[ClassScores]) -> list[ClassScores]:
    """The model's own that have rows. One miss of one row shows less than ten of twenty."""
    own = (row for row in classes if row.rows and row.answered_rightly is not None)
    return sorted(
        own,
        key=lambda row: (wilson_interval(row.answered_rightly or 0, row.rows)[1], -row.rows),
    )


def _weakest_in_words(scores: Scores) -> str | None:
    every = weakest_first(scores.classes)
    # The best class is not among the weakest, however few there are.
    weak = [x for x in every if x.answered_rightly != x.rows][: min(_WEAKEST, len(every) - 1) or 1]
    if not weak:
        return scores.worded("In every class, it answers all texts rightly.") if every else None
    verb = "found" if scores.micro_f1 is not None else scores.worded("answered rightly")
    parts = [
        f"{quoted(x.label, 200)} ({x.answered_rightly:,} of {x.rows:,}{f' {verb}' * (not at)})"
        for at, x in enumerate(weak)
    ]
    if len(parts) == 1:
        return f"Its weakest class is {parts[0]}."
    return f"Its weakest classes are {', '.join(parts[:-1])} and {parts[-1]}."
