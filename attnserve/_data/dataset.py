"""Texts with their answers to each question, as they were read."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from attnserve._data.examples import Examples, plain_key
from attnserve._data.options import ReadOptions
from attnserve._data.provenance import LABELLED_BY, PERSON, QUESTION
from attnserve._data.writers import STRINGS, write_table

LABELS = "labels"  # the type of a column that holds a row's label, or with several, a list

_Row = tuple[str, Any]  # a text, and its place in its file


@dataclass(frozen=True)
class Dataset:
    by_question: list[Examples]  # the rows that answer each

    @property
    def names(self) -> list[str]:
        return [examples.question.name for examples in self.by_question]

    def options(self, reading: ReadOptions, question: str) -> ReadOptions:
        """Those that are about one question. Only --question makes its name one that flags take."""
        named = self.by_question[0].question.flag
        return replace(reading, question_names=self.names if named else [""]).about(question)

    @cached_property
    def _joined(self) -> tuple[list[str], list[str], list[list[int]]]:
        rows, groups, places = list[_Row](), list[str](), []
        for examples in self.by_question:
            own = list(zip_longest(examples.texts, examples.places))
            found = _same_rows(own, rows) if rows else {}
            for index, row in enumerate(own):
                if found.setdefault(index, len(rows)) == len(rows):
                    rows.append(row)
                    groups.append(examples.groups[index] if examples.groups else "")
            places.append([found[index] for index in range(len(own))])
        return [text for text, _ in rows], groups, places

    @property
    def texts(self) -> list[str]:
        """Of the rows that answer any question."""
        return self._joined[0]

    @property
    def groups(self) -> list[str]:
        return self._joined[1]

    def rows_of(self, question: int) -> list[int]:
        """Where its examples stand among `texts`."""
        return self._joined[2][question]

    @property
    def unlabelled(self) -> list[str]:
        """The texts of the rows that answer none."""
        found = max((examples.unlabelled for examples in self.by_question), key=len)
        labelled = set(self.texts) if self.by_question[1:] else ()
        return [text for text in found if text not in labelled]


def _same_rows(some: list[_Row], among: list[_Row]) -> dict[int, int]:
    """Each with its very own row, or else with a copy of its text, as from another file."""
    found: dict[int, int] = {}
    keys: list[Callable[[_Row], Any]] = [lambda row: row, lambda row: plain_key(row[0])]
    for key in keys:
        free = defaultdict(list)
        for index in sorted(set(range(len(among))) - set(found.values()), reverse=True):
            free[key(among[index])].append(index)
        for index, row in enumerate(some):
            if index not in found and (alike := free.get(key(row))):
                found[index] = alike.pop()
    return found


def write_listed(
    path: Path,
    types: dict[str, str],
    listed: Sequence[tuple[Examples, Mapping[int, Sequence[Any]]]],
    by_question: bool,
) -> int:
    """Some rows of each question, with the cells of `types`. Their labels keep their source.

    `by_question`, each label stands in its question's own column, so that the file reads back.
    """
    several = [examples.multi_label for examples, _ in listed]
    columns, records = {name: "string" if x == LABELS else x for name, x in types.items()}, []
    lists = [name for name in types if types[name] == LABELS]
    columns |= dict.fromkeys(lists, STRINGS) if all(several) else {}
    for examples, rows in listed:
        name = examples.question.name if by_question else "label"
        source = f"{name}_{LABELLED_BY}" if by_question else LABELLED_BY
        columns[name] = STRINGS if examples.multi_label else "string"
        columns |= {source: "string"} if examples.model_labelled else {}
        for row, cells in rows.items():
            record = dict(zip(types, cells, strict=True))
            label = record.pop("label")
            if examples.multi_label and not all(several):
                record |= {
                    x: json.dumps(record[x], ensure_ascii=False) for x in lists if x in record
                }
            by = examples.model_labelled.get(row, PERSON)
            records.append(record | {name: label, QUESTION: name, source: by})
    if by_question:
        names = [examples.question.name for examples, _ in listed]
        rest = [name for name in columns if name not in ("text", "label", *names)]
        columns = {name: columns.get(name, "string") for name in ("text", *names, QUESTION, *rest)}
    write_table(path, columns, [[record.get(name) for name in columns] for record in records])
    return len(records)
