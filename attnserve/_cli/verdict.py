"""What `train`, `calibrate` and `evaluate` open with, and the tables of held-out figures."""

from collections.abc import Mapping
from typing import Any

from attnserve._cli.scores import (
    show_classes,
    show_headline,
    show_question,
    show_served,
    show_thresholds,
)
from attnserve._cli.terminal import say
from attnserve._errors import counted
from attnserve._evaluate.summary import plain_sentences, weakest_first
from attnserve._runtime.card import Head
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._system.commands import NextStep

Openings = Mapping[str, list[str]]  # sentences, by the question's name


def show_opening(openings: Openings, step: NextStep | None, is_named: bool) -> None:
    for name, sentences in openings.items():
        if is_named:
            say(f"{name}:", "bold")
        for sentence in sentences:
            say("  " * is_named + sentence)
    if step:
        say(f"Next: {step.reason}")
        say(f"  {step.command}", "bold")


def opening_of(head: Head) -> list[str]:
    verdict, found = head.verdict, []
    # An older model did not count its classes' outcomes, nor several labels as a whole.
    if verdict and verdict.abstentions and weakest_first(verdict.classes):
        found += plain_sentences(verdict, verdict.abstentions)
    elif verdict:
        found.append(verdict.worded(f"Its accuracy is {verdict.accuracy:.1%}."))
    elif not head.teacher:
        found.append("Nothing could be measured, so nobody knows yet how good it is.")
    if verdict and verdict.accuracy_without_label is not None:
        figure = f"{verdict.accuracy_without_label:.1%}"
        found.append(
            verdict.worded(f"With its own label taken out of each text, accuracy is {figure}.")
        )
    return found + (_teaching_in_words(head.teacher) if head.teacher else [])


def _teaching_in_words(teaching: Teaching) -> list[str]:
    found = []
    if teaching.accuracy is not None:
        name = "agreement with a model's labels" if teaching.model_labelled else "accuracy"
        found.append(f"Its teacher's {name} on unseen rows is {teaching.accuracy:.1%}.")
    if teaching.agreement is not None:
        share = f"{teaching.agreement:.1%} of {teaching.rows:,}"
        found.append(f"It agrees with its teacher on {share} held-out texts.")
    return found


def show_agreement(heads: list[Head]) -> None:
    each = (x.verdict for x in heads if x.verdict and x.verdict.model_labelled_rows)
    for sentence in dict.fromkeys(verdict.agreement_in_words() for verdict in each):
        say(sentence)


def show_tables(heads: list[Head], among: int) -> None:
    """`among` is how many questions the model has."""
    for head in heads:
        if verdict := head.verdict:
            show_question(head.name, range(among))
            _show_tables(verdict)


def _show_tables(verdict: Verdict) -> None:
    title = f"Scored on {counted(verdict.rows, 'unseen row')} ({verdict.method})"
    show_headline(title, verdict, verdict.tfidf)
    show_classes(verdict)
    show_thresholds(verdict.thresholds, verdict)
    if served := verdict.abstentions:
        show_served(f"{counted(served.rows, 'unseen row')}, as served", verdict, {"Share": served})


def as_json(heads: list[Head], among: int, **further: Mapping[str, Any]) -> dict[str, Any]:
    """The first question's figures, and with several, each one's. `further` are by question."""
    each = {
        head.name: {"summary": opening_of(head)}
        | (head.verdict.to_dict() if head.verdict else {})
        | {name: values[head.name] for name, values in further.items()}
        for head in heads
    }
    return each[heads[0].name] | ({"questions": each} if among > 1 else {})
