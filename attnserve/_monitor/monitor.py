"""`attnserve.monitor`: whether traffic is still like the texts that a model was calibrated on."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from attnserve._data.options import DataOptions, FileKeywords, ReadOptions
from attnserve._data.unlabelled import Unlabelled, sources_of_texts
from attnserve._errors import AttnserveError, counted, listed
from attnserve._evaluate.judged_rows import loaded
from attnserve._evaluate.overlap import first_copies
from attnserve._evaluate.predictions import outputs_for
from attnserve._model import Model
from attnserve._monitor import findings
from attnserve._monitor.checks import NAMES, checks_between
from attnserve._monitor.days import newest_of
from attnserve._monitor.findings import Monitoring, Period
from attnserve._monitor.groups import Topic, topics_in
from attnserve._monitor.next_steps import next_steps
from attnserve._monitor.traffic import Dated, read_traffic
from attnserve._runtime.decision import Answers
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Device
from attnserve._runtime.tally import Tally
from attnserve._system.arguments import file_to_write, whole_number
from attnserve._system.files import write_whole
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter
from attnserve._teach.summary import summaries_in
from attnserve._teach.vectors import embedded

_FEWEST_TEXTS, _MAX_DAYS = 30, 90
_LEVEL, _LEVEL_FOR_DAYS = 0.045, 0.004  # the most by which chance alone raises an alarm
_RECENT_DAYS = (7, 3, 1)


class _Seen(NamedTuple):
    """Some traffic, and what the model makes of it."""

    texts: list[Dated]
    answers: list[Answers]  # of each head
    vectors: Floats | None  # the first head's [texts, size], if the model gives any

    def rows(self, first: date | None = None, last: date = date.max) -> Any:
        """Each text once."""
        days = (own.day for own in self.texts)
        some = [at for at, day in enumerate(days) if not first or (day and first <= day <= last)]
        kept = first_copies((self.texts[at].text for at in some), [None] * len(some))
        return np.array(some, np.int64)[kept]

    def tally(self, head: int, rows: Any) -> Tally:
        return Tally.of(self.answers[head].at(rows), self.answers[head].question.labels)

    def topics(self) -> list[Topic]:
        """By the first question's familiarity."""
        if (ranks := self.answers[0].familiarity) is None:
            return []
        rows = self.rows()
        vectors = None if self.vectors is None else self.vectors[rows]
        return topics_in([self.texts[row].text for row in rows], ranks[rows], vectors)


@public(DataOptions)
def monitor(
    model: Model | str | Path,
    traffic: Unlabelled,
    *,
    reference: Unlabelled | None = None,
    days: int | None = None,
    time_column: str | None = None,
    report: str | Path | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Unpack[FileKeywords],
) -> Monitoring:
    """Say whether traffic has changed from the texts that a model was calibrated on.

    It needs no labels, and so says nothing of accuracy.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        traffic: The folder of `serve --record`, or any files of texts, a DataFrame or strings.
        reference: Texts to compare with, in place of those that the model was calibrated on.
        days: Examine only the last so many days, counted back from the newest text.
        time_column: The column with each text's time. By default, it is found by its name.
        report: An `.html` file to write, with plots.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
    """
    reporter, predictor = Reporter(progress), loaded("model", model, device)._predictor
    page = None if report is None else file_to_write("--report", report, ".html", ".htm")
    days = None if days is None else whole_number("days", days, 1)
    heads, sources = predictor.card.heads, sources_of_texts("traffic", traffic)
    reading = replace(
        DataOptions(**options).reading().preferring_columns_of(predictor.card), labelled=False
    )
    usual = _usual(predictor, reference, reading, reporter)
    texts = read_traffic(sources, reading, reporter, time_column, days)
    seen = _examined(predictor, texts, "traffic", reporter)

    reporter.progress("Comparing", 0, None)
    each = [_compared(predictor, seen, index, *own, len(usual)) for index, own in usual.items()]
    found = replace(each[0], changed=any(own.changed for own in each), warnings=reporter.warnings)
    if heads[1:]:
        found = replace(found, questions={str(own.question): own for own in each})
    if seen.answers[0].familiarity is None:
        reporter.warn("This model has no familiarity, so no texts are grouped.")
    found = replace(found, groups=seen.topics())
    days = _recent_days(each, texts) or days
    flags = [word for column in reading.text_columns for word in ("--text-column", column)]
    for flag, value in {
        "--sheet": reading.sheet,
        "--days": days,
        "--time-column": time_column,
    }.items():
        flags += [flag, str(value)] if value else []
    path = predictor.source if isinstance(model, Model) else model
    taught = any(head.lessons for head in heads)
    found = replace(found, next_steps=next_steps(found, path, sources[-1], flags, taught))
    if page:
        from attnserve._html.rendering import render  # late: it loads the template engine

        content = render(
            "_monitor/report.html", found=found, each=each, names=NAMES, words=findings
        )
        write_whole(page, content.encode(errors="replace"))
    return found


def _recent_days(each: list[Monitoring], texts: list[Dated]) -> int:
    """How many of the last days have changed, where the whole has not."""
    firsts = [date.fromisoformat(own.recent.first) for own in each if own.recent]
    newest = newest_of(own.day for own in texts)
    return 1 + (newest - min(firsts)).days if firsts and newest else 0


def _usual(
    predictor: Predictor, given: Unlabelled | None, reading: ReadOptions, reporter: Reporter
) -> dict[int, tuple[Tally, str]]:
    """For each head that has one: the tally to compare with, and what to call its texts."""
    heads = predictor.card.heads
    if given is not None:
        texts = read_traffic(sources_of_texts("reference", given), reading, reporter)
        rows = (seen := _examined(predictor, texts, "reference", reporter)).rows()
        return {at: (seen.tally(at, rows), "reference texts") for at in range(len(heads))}
    fix = "Calibrate it, or give --reference the texts of a time when it did well."
    if not (found := {at: (x.usual, _rows_of(x.usual)) for at, x in enumerate(heads) if x.usual}):
        raise AttnserveError(
            f"{predictor.name} holds no figures to compare the traffic with. {fix}"
        )
    if lacking := [head.name for head in heads if not head.usual]:
        reporter.warn(f"The model has no figures for {listed(lacking)}, which is left out. {fix}")
    if any(not own.scores for own, _ in found.values()):
        reporter.warn(
            f"This model's file has an older format, which allows only some of the checks. {fix}"
        )
    elif any(own.by_trials for own, _ in found.values()):
        reporter.warn(f"This model was never calibrated, so only a large change will show. {fix}")
    if any(not heads[at].verdict for at in found):
        reporter.warn("This model was taught after it was measured, which may show as a change.")
    return found


def _rows_of(usual: Tally) -> str:
    return "held-out training rows" if usual.by_trials else "rows that the model was calibrated on"


def _examined(predictor: Predictor, texts: list[Dated], name: str, reporter: Reporter) -> _Seen:
    plain = [own.text for own in texts]
    if (count := len(first_copies(plain, [None] * len(plain)))) < _FEWEST_TEXTS:
        raise AttnserveError(
            f"The {name} has {counted(count, 'different text')}, which is too few to tell by. Give "
            f"at least {_FEWEST_TEXTS}, and better several hundred."
        )
    if not summaries_in(predictor):  # its graph is older, and gives no vectors
        return _Seen(texts, predictor.card.answers(outputs_for(predictor, plain, reporter)), None)
    found = embedded(predictor, plain, reporter)
    return _Seen(texts, predictor.card.answers([own.outputs for own in found]), found[0].pooled)


def _compared(
    predictor: Predictor, seen: _Seen, head: int, usual: Tally, reference: str, questions: int
) -> Monitoring:
    def period(first: date, last: date, level: float = _LEVEL_FOR_DAYS) -> Period:
        now = seen.tally(head, seen.rows(first, last))
        checks = checks_between(usual, now, level)
        changed = now.rows >= _FEWEST_TEXTS and any(own.changed for own in checks.values())
        checks = {
            name: replace(own, changed=own.changed and changed) for name, own in checks.items()
        }
        return Period(first.isoformat(), last.isoformat(), now.rows, changed, checks, now)

    now, days = seen.tally(head, seen.rows()), sorted({own.day for own in seen.texts if own.day})
    checks = checks_between(usual, now, _LEVEL / questions)
    changed, recent = any(own.changed for own in checks.values()), None
    # A long record would drown what began yesterday.
    if not changed and (newest := newest_of(own.day for own in seen.texts)):
        firsts = (min(x for x in days if newest - x < timedelta(n)) for n in _RECENT_DAYS)
        level = _LEVEL_FOR_DAYS / questions
        periods = (period(x, days[-1], level) for x in dict.fromkeys(firsts) if x > days[0])
        signs = {sum(x.changed for x in own.checks.values()): own for own in periods if own.changed}
        recent = signs[max(signs)] if signs else None
    return Monitoring(
        predictor.name,
        predictor.version,
        changed or bool(recent),
        now.rows,
        reference,
        checks,
        usual,
        now,
        [period(day, day) for day in days[-_MAX_DAYS:]],
        recent,
        question=predictor.card.heads[head].name if predictor.card.heads[1:] else None,
    )
