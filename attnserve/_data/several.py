"""Several files as one set of examples. A person's label counts, and then a later file's."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from attnserve._data.examples import Data, Examples, load_examples, name_of, names_in, plain_key
from attnserve._data.memory import is_data_frame
from attnserve._data.options import ReadOptions
from attnserve._data.table import where
from attnserve._errors import AttnserveError, counted, listed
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


def load_several(
    sources: list[Any], options: ReadOptions, reporter: Reporter, classes: Iterable[str] = ()
) -> Examples:
    parts: list[Examples] = []
    options = replace(options, one_of_several=options.one_of_several or len(sources) > 1)
    for source in sources:
        known = list(dict.fromkeys([*classes, *(name for part in parts for name in part.counts)]))
        parts.append(load_examples(source, options, reporter, known))
    absent = set.intersection(*(set(part.absent_columns) for part in parts))
    if absent and len(parts) > 1:
        raise AttnserveError(
            f"None of the files has the column {listed(sorted(absent))}. Check its spelling."
        )
    names = [name_of(s) if is_path(s) else f"input {n}" for n, s in enumerate(sources, 1)]
    examples = _joined(names, parts) if len(parts) > 1 else parts[0]
    if len(parts) > 1 or examples.model_labelled:
        files = [number for number, part in enumerate(parts) for _ in part.texts]
        examples = _without_overruled(examples, files, reporter)
    if removed := set(filter(options.relabelling.removes, examples.counts)):
        examples = _without_labels(examples, removed, reporter)
    return examples.check_labelled("the files" if len(parts) > 1 else name_of(sources[0]))


def _joined(names: list[str], parts: list[Examples]) -> Examples:
    first = next((part for part in parts if part.texts), parts[0])
    joined = Examples([], [], None, first.text_columns, first.label_columns, unit="place")
    joined.groups = [x for part in parts for x in part.groups or [""] * len(part.texts)]
    joined.description = "; ".join(
        f"{name}: {part.description}" for name, part in zip(names, parts, strict=True)
    )
    for name, part in zip(names, parts, strict=True):
        joined.chosen |= {len(joined.texts) + row for row in part.chosen}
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
        if examples.groups:
            examples.groups[winner] = examples.groups[winner] or examples.groups[row]
    examples.unlabelled = [text for text in examples.unlabelled if plain_key(text) not in best]
    if any(files) or len(kept) < len(keys):
        reporter.info(
            f"Together: {len(kept):,} rows. A later file or a person has the text of "
            f"{len(keys) - len(kept):,} more, and changes the label of {changed:,}."
        )
    return examples.at(kept)


def _without_labels(examples: Examples, removed: set[str], reporter: Reporter) -> Examples:
    rows = counted(sum(not removed.isdisjoint(names_in(x)) for x in examples.labels), "row")
    if not examples.multi_label:
        reporter.info(f"--remove leaves out {rows}.")
        return examples.at(row for row, label in enumerate(examples.labels) if label not in removed)
    reporter.info(f"--remove takes a label from {rows}.")
    labels = [tuple(name for name in label if name not in removed) for label in examples.labels]
    return replace(examples, labels=list(labels))
