"""Several files as one dataset. A person's label counts, and then a later file's."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from attnserve._data.dataset import Dataset
from attnserve._data.examples import Data, Examples, name_of, names_in, one_row, plain_key
from attnserve._data.labelled import read_questions
from attnserve._data.levels import only_levels
from attnserve._data.memory import is_data_frame
from attnserve._data.options import ReadOptions
from attnserve._data.table import where
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._system.reporter import Reporter

_FILE_NAME = re.compile(r".+\.(?:csv|tsv|txt|jsonl?|xlsx?|ods|parquet|gz|zip|mbox)", re.IGNORECASE)


def is_path(item: object) -> bool:
    """Also of a file that is not there, whose name must not be taken for a text."""
    if isinstance(item, str):
        return bool(_FILE_NAME.fullmatch(item)) or os.path.exists(item)  # noqa: PTH110 (never raises)
    return isinstance(item, os.PathLike)


def sources_in(data: Data) -> list[Any]:
    """The items of a list that has paths or DataFrames; or else `data` alone."""
    if not isinstance(data, Iterable) or isinstance(data, str | bytes | Mapping):
        return [data]
    items = [data] if is_data_frame(data) else list(data)
    return items if any(is_path(item) or is_data_frame(item) for item in items) else [items]


def load_dataset(
    sources: list[Any],
    options: ReadOptions,
    reporter: Reporter,
    classes: Sequence[Sequence[str]] = (),
    partly: bool = False,
) -> Dataset:
    """`classes` are the known labels of each question. If `partly`, one may have no rows."""
    if options.questions and (options.label_columns or options.multi_label):
        raise AttnserveError(
            "--question takes the place of --label-column and --multi-label. For several labels a "
            "text, give --question COLUMN:multi."
        )
    files: list[list[Examples]] = []
    several = options.one_of_several or len(sources) > 1
    options = replace(options, one_of_several=several or (partly and bool(options.questions)))
    known = [list(own) for own in classes]
    for source in sources:
        files.append(parts := read_questions(source, options, known))
        _describe(source, parts, reporter)
        known += [[] for _ in parts[len(known) :]]
        known = [
            list({**dict.fromkeys(x), **part.counts}) for x, part in zip(known, parts, strict=True)
        ]
        if options.questions or parts[1:]:  # in the spelling of their columns
            options = replace(options, questions=tuple(part.question for part in parts))
    places = [name_of(s) if is_path(s) else f"input {n}" for n, s in enumerate(sources, 1)]
    names, found = [part.question.name for part in files[0]], []
    if options.questions:
        _check_plain_files(places, files)
    for index, own in enumerate(zip(*files, strict=True)):
        absent = set.intersection(*(set(part.absent_columns) for part in own))
        if absent and len(own) > 1:
            raise AttnserveError(
                f"None of the files has the column {listed(sorted(absent))}. Check its spelling."
            )
        with reporter.about(names[index], names) as about:
            lacking = [x for x, part in zip(places, own, strict=True) if not part.description]
            if lacking and files[1:]:
                about.warn(f"There is no column of that name in {', '.join(lacking)}.")
            reading = options.about(names[index]) if options.questions else options
            found.append(examples := _as_one(places, list(own), reading, about))
            if not partly:
                examples.check_labelled("the files" if files[1:] else name_of(sources[0]))
    if not any(x.texts for x in found) and (
        gone := set().union(*(x.written_labels for x in found))
    ):
        raise AttnserveError(
            f"Every row is of a class that is removed: {listed(sorted(gone))}. To give a model a "
            "removed class again, name it in a file for `teach --classes`."
        )
    max(found, key=lambda examples: len(examples.texts)).check_labelled(name_of(sources[0]))
    return Dataset(found)


def _check_plain_files(places: list[str], files: list[list[Examples]]) -> None:
    """A column `label` goes to the first question, unless it has another's labels."""
    names = [part.question.name for part in files[0]]
    for place, (own, *_) in zip(places, files, strict=True):
        if own.label_columns == names[:1]:
            continue
        others = [parts for parts in files if parts[0] is not own]
        known = [{x for parts in others for x in parts[at].counts} for at in range(len(names))]
        fits = [sum(own.counts[label] for label in labels) for labels in known]
        if likely := fits.index(max(fits)):
            raise AttnserveError(
                f"{place} has no column named for a question, so its labels would answer the "
                f"first, {quoted(names[0])}. They look like those of {quoted(names[likely])}. "
                "Give the column its question's name."
            )


def _describe(source: Any, parts: list[Examples], reporter: Reporter) -> None:
    """What is so of the file whatever the question is said once."""
    read = [examples for examples in parts if examples.description]
    notes = [[*x.notices, *(f"Skipped {skip}." for skip in x.skips.describe())] for x in read]
    shared = [note for note in notes[0] if all(note in own for own in notes)]
    for examples, own in zip(read, notes, strict=True):
        with reporter.about(examples.question.name, parts) as about:
            about.info(
                f"Read {counted(len(examples.texts), 'row')} with "
                f"{counted(len(examples.counts), 'label')} from {name_of(source)}: "
                f"{examples.description}."
            )
            if examples.texts and examples is read[0]:
                label = listed(list(names_in(examples.labels[0]))) or "none"
                about.info(f"{one_row(examples.texts[0])}, with the label {label}.")
            if examples.model_labelled:
                about.info(f"{len(examples.model_labelled):,} of them are model-labelled.")
            about.warn(*(note for note in own if note not in shared))
    reporter.warn(*shared)


def _as_one(
    names: list[str], parts: list[Examples], options: ReadOptions, reporter: Reporter
) -> Examples:
    """One question's rows of all the files."""
    examples = _joined(names, parts) if len(parts) > 1 else parts[0]
    if len(parts) > 1 or examples.model_labelled:
        files = [number for number, part in enumerate(parts) for _ in part.texts]
        examples = _without_overruled(examples, files, reporter)
    if removed := set(filter(options.relabelling.removes, examples.counts)):
        examples = _without_labels(examples, removed, reporter)
    if examples.question.kind == "ordered":
        aside = options.abstain_label or examples.question.abstain_label
        examples = only_levels(examples, aside, reporter)
    return examples


def _joined(names: list[str], parts: list[Examples]) -> Examples:
    first = next((part for part in parts if part.texts), parts[0])
    joined = Examples([], [], None, first.text_columns, first.label_columns, unit="place")
    joined.question, joined.noticed = first.question, first.noticed
    joined.from_a_record = all(part.from_a_record for part in parts)
    joined.groups = [x for part in parts for x in part.groups or [""] * len(part.texts)]
    joined.description = "; ".join(
        f"{name}: {part.description}" for name, part in zip(names, parts, strict=True)
    )
    for name, part in zip(names, parts, strict=True):
        joined.chosen |= {len(joined.texts) + row for row in part.chosen}
        joined.sampled |= {len(joined.texts) + row for row in part.sampled}
        joined.model_labelled |= {
            len(joined.texts) + x: by for x, by in part.model_labelled.items()
        }
        joined.places += [f"{name}, {where(part.unit, place)}" for place in part.places]
        joined.skips.update(part.skips, name)
        for column in ("texts", "labels", "unlabelled", "notices"):
            getattr(joined, column).extend(getattr(part, column))
        joined.written_labels |= part.written_labels
    return joined


def _without_overruled(examples: Examples, files: list[int], reporter: Reporter) -> Examples:
    """A row takes the place of the one that it overrules: in its group, and in a random sample."""
    keys = list(map(plain_key, examples.texts))
    ranks = [(row not in examples.model_labelled, file) for row, file in enumerate(files)]
    best = {keys[row]: row for row in sorted(range(len(keys)), key=ranks.__getitem__)}
    kept, changed = [], 0
    for row, winner in enumerate(map(best.__getitem__, keys)):
        if ranks[row] == ranks[winner]:
            kept.append(row)
            continue
        changed += examples.labels[row] != examples.labels[winner]
        examples.chosen -= set() if row in examples.chosen else {winner}
        examples.sampled |= {winner} if row in examples.sampled else set()
        if examples.groups:
            examples.groups[winner] = examples.groups[winner] or examples.groups[row]
    examples.unlabelled = [text for text in examples.unlabelled if plain_key(text) not in best]
    if repeats := len(keys) - len(kept):
        reporter.info(
            f"Left out {counted(repeats, 'repeated text')}, {changed:,} with another label. "
            "A person's label counts, and then the later file's."
        )
    if any(files) or repeats:
        reporter.info(f"Together: {counted(len(kept), 'row')}.")
    return examples.at(kept)


def _without_labels(examples: Examples, removed: set[str], reporter: Reporter) -> Examples:
    rows = counted(sum(not removed.isdisjoint(names_in(x)) for x in examples.labels), "row")
    if not examples.multi_label:
        reporter.info(f"Left out {rows} of a removed class.")
        return examples.at(row for row, label in enumerate(examples.labels) if label not in removed)
    reporter.info(f"Took a removed label from {rows}.")
    labels = [tuple(name for name in label if name not in removed) for label in examples.labels]
    return replace(examples, labels=list(labels))
