"""Where a file and its journal differ: was it edited, or was an older copy saved over it?"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from attnserve._data.provenance import PERSON
from attnserve._inbox.answer_columns import AnswerColumns
from attnserve._inbox.journal import Entry
from attnserve._inbox.layout import Layout, Record, cell_in, key_of


class Differences(NamedTuple):
    edited: list[Entry]  # what a person did in the file, for the journal
    lost: list[tuple[Entry, list[Record]]]  # what the file lacks, each with the rows that it is for


def differences(
    records: list[Record], entries: Sequence[Entry], columns: AnswerColumns, layout: Layout
) -> Differences:
    """For one question. A row in which a person has corrected a model is marked as the person's."""
    histories: dict[tuple[Any, ...], list[Entry]] = {}  # in the order of their last entries
    for entry in entries:
        key = tuple(entry["text"]), key_of(entry["record"], entry["text"])
        histories[key] = [*histories.pop(key, ()), entry]
    rows: dict[tuple[Any, ...], list[Record]] = {}
    for names, record in product({names for names, _ in histories}, records):
        rows.setdefault((names, key_of(record, names)), []).append(record)
    known = {id(record) for key in histories for record in rows.get(key, ())}
    new = [x for x in records if columns.by(x) and id(x) not in known]
    edited: list[Entry] = [{"text": layout.text_columns, "record": x} for x in new]
    lost, has_a_later_answer = [], False
    for key, history in reversed(histories.items()):
        last, found = history[-1], rows.get(key, [])
        earlier = [columns.state(entry["before"] or {}) for entry in history if "before" in entry]
        state = columns.state(found[0]) if found else None
        if state == columns.state(last["record"]) and not last.get("gone"):
            has_a_later_answer |= bool(earlier) and state not in earlier
        elif state and (state not in earlier or (has_a_later_answer and state[0] is not None)):
            edited.append({"text": last["text"], "record": _by_a_person(found[0], last, columns)})
        elif not found and (last.get("gone") or columns.labels(last["record"]) is None):
            continue
        elif not found and (same := [x for x in new if _is_alike(x, last, columns, layout)]):
            new.remove(same[0])  # a stale copy has no new row, so its text was edited
            edited.append(last | {"gone": True, "before": last["record"]})
        else:
            lost.append((last, found))
    return Differences(edited, lost[::-1])


def _is_alike(record: Record, entry: Entry, columns: AnswerColumns, layout: Layout) -> bool:
    """But for an edit of its text. Without another cell to know it by, half its words stay."""
    beside = set(layout.columns) - set(layout.text_columns)
    new, old = (set(layout.text_of(x).split()) for x in (record, entry["record"]))
    is_same = all(
        cell_in(record, name) == cell_in(entry["record"], name)
        for name in (*beside, columns.names.suggested, columns.names.reason)
    )
    return is_same and (bool(beside) or 2 * len(new & old) >= len(old))


def _by_a_person(record: Record, last: Entry, columns: AnswerColumns) -> Record:
    """A correction may have left the model's name beside it."""
    if columns.labels(record) not in (None, columns.labels(last["record"])):
        record[columns.names.by] = PERSON
    return record
