"""`attnserve.classify`: every row of a file or a DataFrame, with the model's answer beside it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar, Unpack, overload

from attnserve._bulk.added_columns import AddedColumns
from attnserve._bulk.tables import classified_table, classify_file
from attnserve._data.memory import is_data_frame
from attnserve._data.options import DataOptions, FileKeywords
from attnserve._data.several import is_path
from attnserve._data.writers import table_to_write
from attnserve._errors import AttnserveError, quoted
from attnserve._evaluate.judged_rows import loaded
from attnserve._model import Model
from attnserve._runtime.session import Device
from attnserve._system.arguments import many_texts
from attnserve._system.public import public
from attnserve._system.reporter import LoudReporter, Progress


class _DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...
    def itertuples(self) -> Any: ...


class _Series(Protocol):
    def to_frame(self) -> Any: ...


_Frame = TypeVar("_Frame", bound=_DataFrame)
_Model = Model | str | Path


class ClassifyKeywords(FileKeywords, total=False):
    top_k: int
    evidence: int
    min_score: float | None
    question: str | None
    similar: int
    device: Device
    progress: Progress | None


@overload
def classify(
    model: _Model,
    data: _Frame,
    output: str | Path | None = None,
    **keywords: Unpack[ClassifyKeywords],
) -> _Frame: ...
@overload
def classify(
    model: _Model,
    data: _Series,
    output: str | Path | None = None,
    **keywords: Unpack[ClassifyKeywords],
) -> Any: ...
@overload
def classify(
    model: _Model,
    data: Path | Iterable[str | None],
    output: None = None,
    **keywords: Unpack[ClassifyKeywords],
) -> list[dict[str, Any]]: ...
@overload
def classify(
    model: _Model,
    data: Path | Iterable[str | None],
    output: str | Path,
    **keywords: Unpack[ClassifyKeywords],
) -> int: ...
@public(DataOptions)
def classify(
    model: Model | str | Path,
    data: Any,
    output: str | Path | None = None,
    *,
    top_k: int = 1,
    evidence: int = 0,
    min_score: float | None = None,
    question: str | None = None,
    similar: int = 0,
    device: Device = "auto",
    progress: Progress | None = None,
    **keywords: Unpack[FileKeywords],
) -> Any:
    """Classify every row of a table, and add the answers as columns, such as `predicted_label`.

    A DataFrame or a Series always gives a new DataFrame, with the same index. A path or a list
    gives a dictionary for each row. If those go to an `output`, it gives only their number.

    If the table has one of the new columns already, all of them get a suffix, such as `_2`.

    A row without a text is kept. It has no label, and its `skip_reason` says why.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: A pandas DataFrame or Series, the path of a file or a folder, or a list of texts.
        output: A `.csv`, `.jsonl` or `.parquet` file to write the rows to.
        top_k: How many labels each row gets, with their scores.
        evidence: How many of its strongest phrases each row gets.
        min_score: Under this score, `abstain` is "unsure". Default: the model's own rule.
        question: Of a model's several, the one that `evidence` and `similar` are for.
        similar: How many of the `examples` that `load` was given to add to each row.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
    """
    reading, reporter = DataOptions(**keywords).reading(), LoudReporter(progress)
    if isinstance(data, str) and " " in data and not is_path(data):
        raise AttnserveError(f"There is no file {quoted(data)}. For one text, call Model.classify.")
    path = None if output is None else table_to_write(output, data)
    opened = loaded("model", model, device)
    added = AddedColumns(top_k, evidence, min_score, question, similar, opened._examples)
    if isinstance(data, str | os.PathLike) or not hasattr(data, "iloc"):
        source = data if isinstance(data, str | os.PathLike) else many_texts("data", data)
        if path:
            return classify_file(opened._predictor, source, path, reading, added, reporter)
        with classified_table(opened._predictor, source, reading, added, reporter) as table:
            return [dict(zip(table.header, x, strict=True)) for rows in table.chunks for x in rows]
    if not is_data_frame(data):
        data = data.to_frame("text" if data.name is None else data.name)
        reading = replace(reading, text_columns=(str(data.columns[0]),))
    source = _with_its_index(data)
    with classified_table(opened._predictor, source, reading, added, reporter, path) as table:
        rows = [row for chunk in table.chunks for row in chunk]
    new = list(enumerate(table.header))[len(source.columns) :]
    return data.assign(**{name: [row[at] for row in rows] for at, name in new})


def _with_its_index(frame: Any) -> Any:
    """A named index may hold the texts, or the ids by which a written file is joined again.

    It comes last, so that the columns keep their numbers.
    """
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.assign(**{str(name): frame.index.get_level_values(name) for name in names})
