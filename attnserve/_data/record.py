"""A record of traffic, which `serve --record` writes: a folder of JSON Lines files, as one table.

A server may be adding to it and removing its oldest files while it is read.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold_label
from attnserve._data.provenance import LABELLED_BY, is_a_record, record_column
from attnserve._data.source import is_litter
from attnserve._data.table import Row, Table, cell_text
from attnserve._errors import AttnserveError, listed, quoted

# When the file was begun, and a random suffix, since each file has one writer.
FILE_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{8}\.jsonl")

_Line = tuple[str, dict[str, Any] | None]  # its place, and its fields unless it is damaged


def read_record(root: Path, options: ReadOptions) -> Table | None:
    """None if the folder is not a record."""
    others = sorted(x for x in root.iterdir() if not is_litter(x.name))
    sizes = {path: size for path in others if (size := _size_if_recorded(path)) is not None}
    if not sizes:
        for inner in (x.parent for x in root.glob("*/*.jsonl") if FILE_NAME.fullmatch(x.name)):
            raise AttnserveError(
                f"{root} is not a record of traffic, but {inner} is. Give that folder."
            )
        return None
    keys, answers = defaultdict[str, dict[str, Any]](dict), defaultdict[str, Counter[str]](Counter)
    for _, fields in _lines(sizes):
        if fields:
            keys[model := _model_of(fields)] |= fields
            first = next((x for x in fields if x.endswith("predicted_label")), "")
            answers[model][cell_text(fields.get(first))] += 1
    if not keys:
        raise AttnserveError(f"The record {root} has no texts yet.")
    models, notices = _models_to_read(answers, options)
    columns = list({name: None for model in models for name in keys[model]})
    labels = [x for x in columns if f"{x}_{LABELLED_BY}" in columns]
    if "label" in columns or not labels:  # a record without an LLM's answers has empty labels
        columns, labels = list(dict.fromkeys([*columns, "label"])), ["label"]
    if strays := [x.name for x in others if x not in sizes and x.exists()]:
        notices.append(
            f"These files are not part of the record, and are not read: {listed(strays)}."
        )

    def rows() -> Iterator[Row]:
        for place, fields in _lines(sizes):
            if fields is None:
                yield Row(place, [None] * len(columns), "is not valid JSON")
            elif _model_of(fields) in models:
                yield Row(place, list(map(fields.get, columns)))

    return Table(
        f"a record of the traffic of {listed(models)}",
        columns,
        rows,
        unit="place",
        size=sum(answers[model].total() for model in models),
        notices=notices,
        text_among=[columns.index(record_column("text", columns))],
        labels_among=list(map(columns.index, labels)),
        is_record=True,
    )


def _size_if_recorded(path: Path) -> int | None:
    """A file that someone has renamed or made is known by its first line."""
    with suppress(FileNotFoundError, ValueError, RecursionError):
        if FILE_NAME.fullmatch(path.name):
            return path.stat().st_size
        if path.suffix == ".jsonl" and path.is_file():
            with path.open("rb") as file:
                first = json.loads(file.readline(2**24))
            # What we write from a record has its columns too, and further ones.
            is_copy = not isinstance(first, dict) or any(
                name.endswith(("suggested_label", "predicted_label_2")) for name in first
            )
            return None if is_copy or not is_a_record(list(first)) else path.stat().st_size
    return None


def _lines(sizes: dict[Path, int]) -> Iterator[_Line]:
    """Of each file as far as it was written. A last line that was cut short is passed over."""
    for path, left in sizes.items():
        with suppress(FileNotFoundError), path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if (left := left - len(line)) < 0:
                    break
                try:
                    fields = json.loads(line)
                except (ValueError, RecursionError):
                    fields = None
                if isinstance(fields, dict) or (line.endswith(b"\n") and line.strip()):
                    yield (
                        f"{path.name}, line {number:,}",
                        fields if isinstance(fields, dict) else None,
                    )


def _model_of(fields: dict[str, Any]) -> str:
    return cell_text(fields.get("recorded_model", fields.get("model")))


def _models_to_read(
    answers: dict[str, Counter[str]], options: ReadOptions
) -> tuple[list[str], list[str]]:
    """With any notices. A model's file may be renamed, so its traffic is known by its classes."""
    names = list(answers)
    if options.sheet:
        if options.sheet not in names:
            raise AttnserveError(
                f"The record has no model {quoted(options.sheet)}. Give --sheet one of: "
                f"{listed(names)}."
            )
        return [options.sheet], []
    known = set(map(fold_label, options.usual_labels))

    def is_alike(given: Counter[str]) -> bool:
        return (
            2 * sum(n for label, n in given.items() if fold_label(label) in known) > given.total()
        )

    models = [name for name in names if not known or not names[1:] or is_alike(answers[name])]
    if not models:
        raise AttnserveError(
            f"The record has the traffic of {listed(names)}, and none of them has this model's "
            "classes. Choose one with --sheet."
        )
    notices = []
    if others := [name for name in names if name not in models]:
        notices.append(
            f"The traffic of {listed(others)} is left out, since its classes are not this model's."
        )
    if models[1:]:
        notices.append(f"The traffic of {listed(models)} is read as one. --sheet chooses a model.")
    return models, notices
