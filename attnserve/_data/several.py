"""Several files as one set of examples. A person's label counts, and then a later file's."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from attnserve._data.examples import Data, Examples, load_examples, name_of, plain_key
from attnserve._data.memory import is_data_frame
from attnserve._data.options import ReadOptions
from attnserve._data.table import where
from attnserve._errors import AttnserveError, listed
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
    for source in sources:
        known = list(dict.fromkeys([*classes, *(name for part in parts for name in part.counts)]))
        own = replace(options, one_of_several=len(sources) > 1)
        parts.append(load_examples(source, own, reporter, known))
    if len(parts) == 1 and len(parts[0].model_labelled) in (0, len(parts[0].texts)):
        return parts[0]
    if absent := set.intersection(*(set(part.absent_columns) for part in parts)):
        raise AttnserveError(
            f"None of the files has the column {listed(sorted(absent))}. Check its spelling."
        )
    names = [name_of(s) if is_path(s) else f"input {n}" for n, s in enumerate(sources, 1)]
    return _joined(names, parts, reporter).check_labelled("the files")


def _joined(names: list[str], parts: list[Examples], reporter: Reporter) -> Examples:
    first = next((part for part in parts if part.texts), parts[0])
    joined = Examples([], [], [], first.text_columns, first.label_columns, unit="place")
    joined.description = "; ".join(
        f"{name}: {part.description}" for name, part in zip(names, parts, strict=True)
    )
    ranked = sorted(
        ((row not in part.model_labelled, number), row)
        for number, part in enumerate(parts)
        for row in range(len(part.texts))
    )
    # For each text: the rank of the label that counts, and that label.
    latest = {
        plain_key(parts[rank[1]].texts[row]): (rank, parts[rank[1]].labels[row])
        for rank, row in ranked
    }
    inherited: dict[str, str] = {}  # a corrected row stays in the group of the row that it replaces
    groups, replaced, changed = [], 0, 0
    for number, (name, part) in enumerate(zip(names, parts, strict=True)):
        for row, text in enumerate(part.texts):
            key, group = plain_key(text), part.groups[row] if part.groups else ""
            if latest[key][0] > (row not in part.model_labelled, number):
                inherited[key] = group or inherited.get(key, "")
                replaced, changed = replaced + 1, changed + (latest[key][1] != part.labels[row])
                continue
            if row in part.chosen:
                joined.chosen.add(len(joined.texts))
            if row in part.model_labelled:
                joined.model_labelled.add(len(joined.texts))
            joined.texts.append(text)
            joined.labels.append(part.labels[row])
            joined.places.append(f"{name}, {where(part.unit, part.places[row])}")
            groups.append(group or inherited.get(key, ""))
        joined.unlabelled += [text for text in part.unlabelled if plain_key(text) not in latest]
        joined.notices += part.notices
        joined.skips.update(part.skips, name)
    joined.groups = groups
    reporter.info(
        f"Together: {len(joined.texts):,} rows. A later file or a person has the text of "
        f"{replaced:,} more, and changes the label of {changed:,}."
    )
    return joined
