"""`attnserve.suggest`: a file of the rows that are most worth labelling."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from attnserve._data.unlabelled import Unlabelled
from attnserve._data.writers import STANDARD_OUTPUT, table_to_write
from attnserve._errors import AttnserveError
from attnserve._inbox.options import InboxKeywords, InboxOptions
from attnserve._inbox.sheet import Sheet
from attnserve._system.arguments import whole_number
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter

_MAX_NEW_SHARE = 0.3


@dataclass(frozen=True)
class Suggestion:
    """A row to label. With several labels a text, `suggested_label` is a list."""

    text: str
    suggested_label: str | list[str] | None
    reason: str
    """Why it was chosen: "random", "varied", "unsure" or "new"."""
    group: int | None
    """If the reason is "new", the number of its group of unfamiliar texts, from 1."""


@dataclass(frozen=True)
class Group:
    """Similar `texts` that the model finds unfamiliar, the most typical first, and `phrases`."""

    texts: list[str]
    phrases: list[str]


@dataclass(frozen=True)
class Suggestions:
    """What `suggest` wrote.

    Attributes:
        rows: The rows to label, in the order of the file.
        groups: With a `model`, the groups of texts unfamiliar to it, the likeliest new class first.
        command: The command that trains a model, once the file is filled in.
        warnings: What in the data was skipped or guessed at.
    """

    rows: list[Suggestion]
    groups: list[Group]
    command: str
    warnings: list[str]


def sheet_path(output: object, pool: object, options: InboxOptions) -> Path:
    path = table_to_write(output, pool, options.classes, *options.labelled_sources())
    if path == STANDARD_OUTPUT:
        raise AttnserveError("--output must be a file, such as to-label.csv.")
    return path


def _check_replaceable(sheet: Sheet) -> None:
    if not (sheet.file.is_new_question or sheet.is_as_written()):
        raise AttnserveError(
            f"{sheet.path} is not as `suggest` left it, and what was filled in would be lost. "
            "Choose another --output. If it has labels, give it to --labelled."
        )


@public(InboxOptions)
def suggest(
    pool: Unlabelled,
    output: str | Path,
    *,
    count: int = 100,
    progress: Progress | None = None,
    **options: Unpack[InboxKeywords],
) -> Suggestions:
    """Write the texts that would teach a model most to a file, to label in a spreadsheet.

    The file has an empty `label` column to fill in. It needs the `pretrained` extra.

    Args:
        pool: The unlabelled texts: a path, a pandas DataFrame or strings.
        output: The `.csv`, `.jsonl` or `.parquet` file to write. An edited one is never replaced.
        count: How many rows to write.
        progress: Called often, with the step's name and the share done.
    """
    settings, reporter = InboxOptions(**options), Reporter(progress)
    count, path = whole_number("count", count, 1), sheet_path(output, pool, settings)
    if settings.asked()[1:]:
        raise AttnserveError("`suggest` takes one --question at a time. `label` takes several.")

    # Late, so that `import attnserve` and serving need no training extra.
    from attnserve._inbox import groups, learner, selection
    from attnserve._inbox.embedding import embedded
    from attnserve._inbox.next_steps import train_step
    from attnserve._inbox.opening import open_inbox
    from attnserve._train.workspace import exclusive

    with exclusive(path):
        inbox = open_inbox(pool, path, settings, reporter)
        _check_replaceable(inbox.sheet)
        inbox = embedded(inbox, settings, reporter)
        reporter.progress("Choosing", 0, None)
        guesses = learner.guesses(inbox, known := learner.Known.of(inbox))
        picker = selection.Selection(inbox, known.answers, settings.seed)
        found = [] if settings.random else groups.unfamiliar_groups(inbox, settings.seed)
        one_in = 1 if settings.random else selection.ONE_IN
        rest = picker.random(round(min(count, picker.free.sum()) / one_in))
        new = groups.from_groups(found, picker, int(_MAX_NEW_SHARE * count))
        rest += picker.chosen(count - len(new) - len(rest), known, guesses)
        if not rest + new:
            raise AttnserveError(
                "Every text has a label already, or is a near-duplicate of one that has. Give new "
                "texts."
            )
        if len(rest + new) < count:
            reporter.warn(
                f"--count asks for {count:,} rows, but the file has only {len(rest + new):,}. The "
                "other texts have a label already, or are near-duplicates."
            )
        random.Random(settings.seed).shuffle(rest)  # so that a half-filled file has every kind

        sheet, columns, rows, records = inbox.sheet, inbox.questions[0].columns, [], []
        for row, reason, group in new + rest:
            suggested = columns.cell((labels := guesses.labels(row)) or None)
            rows.append(Suggestion(inbox.texts[row], suggested, reason, group))
            records.append(inbox.records[row] | columns.choice(labels, reason, group))
        _check_replaceable(sheet)
        sheet.replace(records)
    return Suggestions(
        rows,
        [Group([inbox.texts[row] for row in group.rows], group.phrases) for group in found],
        train_step(inbox, pool, settings).command,
        reporter.warnings,
    )
