"""What the labelling page is sent."""

from typing import Any

from attnserve._data.examples import plain_key
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.session import Session
from attnserve._inbox.tabs import Tab, Tabs

_MAX_SHOWN, _MAX_LISTED = 20_000, 400  # characters of a text
_LIKELIEST = 9

View = dict[str, Any]


def state(session: Session, tabs: Tabs, tab: Tab) -> View:
    inbox, row, last = session.inbox, tabs.current(tab) if tab.heard else None, None
    if tab.done:
        step = tab.done[-1].step
        last = {"change": step.in_words} if step.row is None else _listed(inbox, step.row)
    return {
        "current": None if row is None else text(session, row),
        "last": last,
        "questions": [_question(session, index) for index in range(len(inbox.questions))],
        "labelled": session.labelled,
        "skipped": sum(map(inbox.is_skipped, inbox.answered_rows())),
        "other_tabs": len(tabs.others(tab)),
        "has_proposals": session.queue.review or any(x.proposals for x in inbox.questions),
        "is_reading": not inbox.is_embedded,
        "output": inbox.sheet.path.name,
        "fault": inbox.sheet.fault,
    }


def _question(session: Session, index: int) -> View:
    inbox, estimate = session.inbox, session.estimates[index]
    question = inbox.questions[index]
    asked, counts, parent = question.asked, question.counts(), inbox.parent_of(question)
    return {
        "name": asked.name if asked.flag else None,
        "kind": asked.kind,
        "classes": [
            {"label": x, "description": question.classes.descriptions[x], "count": counts[x]}
            for x in question.labels
        ],
        "other": {"label": question.other, "count": counts[question.other]},
        "says_whose": inbox.asks_the_first and not index,  # whether a text can be "not ours"
        "can_add": not asked.levels,
        "parent": parent,
        "children": [] if parent is None else [*question.children(inbox.questions[parent]).items()],
        "estimate": estimate and estimate._asdict(),
    }


def text(session: Session, row: int) -> View:
    """To be answered. Its lists have an item for each question."""
    inbox, likeliest = session.inbox, []
    for question, guesses in zip(inbox.questions, session.guesses, strict=True):
        scores = guesses.scores[row]
        names = (guesses.classes[at] for at in (-scores).argsort()[:_LIKELIEST] if scores[at])
        likeliest.append([*dict.fromkeys(filter(None, map(question.classes.name_of, names)))])
    proposals = (question.proposal(row) for question in inbox.questions)
    return _listed(inbox, row, _MAX_SHOWN) | {
        "reason": "doubted" if session.queue.review else session.choice(row).reason,
        "proposals": [proposal and proposal._asdict() for proposal in proposals],
        "likeliest": likeliest,
    }


def _listed(inbox: Inbox, row: int, longest: int = _MAX_LISTED) -> View:
    answers = [own.answers[row] for own in inbox.questions if row in own.answers]
    by_models = (x.by.partition(":")[2] for x in answers if x.by_model and x.labels is not None)
    return {
        "row": row,
        "text": inbox.texts[row][:longest].encode(errors="replace").decode(),
        "left_out": max(0, len(inbox.texts[row]) - longest),
        "answers": [question.labels_of(row) for question in inbox.questions],
        "is_skipped": inbox.is_skipped(row),
        "is_elsewhere": any(answer.is_elsewhere for answer in answers),
        "by_model": next(by_models, None),
    }


def answers(
    inbox: Inbox, search: str, question: int, label: str | None, skipped: bool, count: int
) -> View:
    """The first `count` that have every word of the search, the newest first."""
    answered, words, found = inbox.answered_rows(), plain_key(search).split(), []
    known, keys = set(answered), list(inbox.row_of)
    for row in dict.fromkeys([*reversed(inbox.sheet_rows()), *answered]):
        if row not in known or (skipped and not inbox.is_skipped(row)):
            continue
        if label is not None and label not in (inbox.questions[question].labels_of(row) or ()):
            continue
        names = " ".join(x for own in inbox.questions for x in own.labels_of(row) or ()).casefold()
        found += [row] * all(word in keys[row] or word in names for word in words)
    return {"total": len(found), "rows": [_listed(inbox, row) for row in found[:count]]}
