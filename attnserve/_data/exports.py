"""What contents cannot tell of some tools' exports: votes, rejections, roles and extra headers."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from attnserve._data.table import Row, Table, Unusable, cell_text

Record = dict[str, Any]

_REJECTED = Unusable("was rejected, ignored or cancelled by its annotator")
_TIED = Unusable("has annotators who disagree, with no majority")


def adapted(table: Table) -> Table:
    adapters = (_label_studio, _prodigy, _chat, _not_yet_seen)
    return next(filter(None, (adapter(table) for adapter in adapters)), table)


def _records(table: Table) -> Iterator[Record]:
    return (dict(zip(table.columns, row.cells, strict=True)) for row in table.rows())


def _objects(cell: Any) -> list[Record]:
    return [item for item in cell if isinstance(item, dict)] if isinstance(cell, list) else []


def _adding(
    table: Table, tool: str, text: list[str], labels: list[str], derive: Callable[[Record], Record]
) -> Table:
    """A new column hides an older one of its name."""
    names, size = [*text, *labels], len(table.columns)

    def rows() -> Iterator[Row]:
        for row in table.rows():
            derived = derive(dict(zip(table.columns, row.cells, strict=True)))
            yield row._replace(cells=[*row.cells, *map(derived.get, names)])

    return replace(
        table,
        description=f"{tool}, as {table.description}",
        columns=table.columns + names,
        rows=rows,
        nested=table.nested + len(names),
        text_among=list(range(size, size + len(text))),
        labels_among=list(range(size + len(text), size + len(names))),
        blank_means_none=False,
    )


def _label_studio(table: Table) -> Table | None:
    """A column for each control. Older releases say "completions"."""
    key = "completions" if "completions" in table.columns else "annotations"
    if not any(name.startswith(f"{key}.result.value.") for name in table.columns):
        return None

    def answers(annotation: Record) -> dict[str, tuple[str, ...]]:
        found = {}
        for result in _objects(annotation.get("result")):
            value = result["value"] if isinstance(result.get("value"), dict) else {}
            given = value.get("choices") or value.get("taxonomy") or value.get("rating")
            if given and "start" not in value:  # which would be of a span, not of the text
                paths = (x if isinstance(x, list) else [x] for x in _as_list(given))
                names = sorted("/".join(map(cell_text, path)) for path in paths)
                found[cell_text(result.get("from_name", "label"))] = tuple(names)
        return found

    def derive(task: Record) -> Record:
        every = _objects(task[key])
        kept = [x for x in every if not (x.get("was_cancelled") or x.get("skipped"))]
        votes = list(map(answers, [x for x in kept if x.get("ground_truth")] or kept))
        if not votes:
            return dict.fromkeys(controls, _REJECTED if every else None)
        return {name: _majority([vote.get(name, ()) for vote in votes]) for name in controls}

    annotations = (x for task in _records(table) for x in _objects(task[key]))
    controls = list({name: None for annotation in annotations for name in answers(annotation)})
    data = [index for index, name in enumerate(table.columns) if name.startswith("data.")]
    return replace(_adding(table, "Label Studio", [], controls, derive), text_among=data)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _majority(votes: list[tuple[str, ...]]) -> list[str] | Unusable:
    (best, most), *others = Counter(votes).most_common()
    if not others or others[0][1] < most:
        return list(best)
    counts = Counter(label for vote in votes for label in vote)
    return [label for label, count in counts.items() if 2 * count > len(votes)] or _TIED


def _prodigy(table: Table) -> Table | None:
    """`answer` accepts or rejects the options in `accept`, or the one `label` that was shown."""
    if "answer" not in table.columns:
        return None
    shown, answers = set(), ("accept", "reject", "ignore", None, "")
    for record in _records(table):
        if record["answer"] not in answers:
            return None
        shown.add(cell_text(record.get("label")))

    def derive(record: Record) -> Record:
        answer, label = record["answer"], record.get("accept", record.get("label"))
        if answer == "reject":
            is_binary = len(shown - {""}) == 1 and "accept" not in record
            label = f"not {cell_text(label)}" if is_binary else _REJECTED
        if answer == "ignore":
            answer = label = _REJECTED
        return {"answer": answer, "label": label if answer else None}

    has_label = {"accept", "label"} & set(table.columns)
    found = _adding(table, "Prodigy", [], ["answer", *["label"] * bool(has_label)], derive)
    return replace(found, labels_among=found.labels_among[-1:])


def _chat(table: Table) -> Table | None:
    """For fine-tuning an LLM: the user's last turn, labelled by the assistant's."""
    if not {"messages.role", "messages.content"} & set(table.columns):
        return None

    def derive(record: Record) -> Record:
        found: Record = {}
        for turn in _objects(record["messages"]):
            parts = [part.get("text") for part in _objects(turn.get("content"))]
            said = "\n".join(map(cell_text, parts or [turn.get("content")]))
            if turn.get("role") == "user":
                found = {"user": said}
            elif turn.get("role") == "assistant":
                found["assistant"] = said.strip()
        return found

    return _adding(table, "chats", ["user"], ["assistant"], derive)


def _not_yet_seen(table: Table) -> Table | None:
    """doccano and GitHub write a text that nobody has seen like one to which no label applies."""
    if {"id", "label", "Comments"} <= set(table.columns):
        return _adding(table, "doccano", [], ["label"], lambda x: {"label": x["label"] or None})
    return replace(table, blank_means_none=False) if "labels.color" in table.columns else None


def survey_header(rows: list[list[str]]) -> tuple[list[str], int, list[int]] | None:
    """Of Qualtrics and SurveyMonkey: the names, how many rows they fill, and the questions."""
    first, second, third = [*rows[:3], [], []][:3]
    if "StartDate" in first and "Start Date" in second:
        bookkeeping = "Start End Status IP Progress Duration Finished Recorded Response Recipient"
        starts = (*bookkeeping.split(), "External", "Location", "Distribution", "UserLanguage")
        questions = [index for index, name in enumerate(first) if not name.startswith(starts)]
        return first, 2 + any("ImportId" in cell for cell in third), questions
    if [name.lower().replace(" ", "") for name in first[:2]] == ["respondentid", "collectorid"]:
        extra = not "".join(second[:2])  # it has the kind of each answer, or a choice's name
        parts = dict(enumerate(second if extra else ()))
        names = [name or parts.get(index, "") for index, name in enumerate(first)]
        return names, 1 + extra, [index for index, part in parts.items() if part]
    return None
