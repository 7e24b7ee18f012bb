"""Classifying a whole table: in chunks, on every core, in the order of its rows."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from attnserve._bulk.added_columns import AddedColumns
from attnserve._data.columns import ChosenColumns
from attnserve._data.examples import NO_TEXT
from attnserve._data.table import Row, is_empty
from attnserve._errors import AttnserveError
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._system.processes import exit_with_parent
from attnserve._text.tokenizer import NEWEST_RULES, is_blank

# A chunk is large enough to sort into full batches, and small enough to keep memory flat.
_CHUNK_ROWS, _CHUNK_CHARACTERS = 2048, 600_000
# With many labels it has fewer rows: each has a logit for every label, and perhaps as many cells.
_CHUNK_LOGITS, _CHUNK_CELLS = 1_000_000, 50_000


class Chunk(NamedTuple):
    rows: list[Row]  # those that cannot be classified have a fault
    texts: list[str]  # of the others


def chunks_of(
    rows: Iterable[Row],
    columns: ChosenColumns,
    labels: int = 1,
    cells: int = 1,
    rules: int = NEWEST_RULES,
) -> Iterator[Chunk]:
    """For a model with this many `labels` and these `rules`, which adds `cells` to each row."""
    max_rows = min(_CHUNK_ROWS, _CHUNK_LOGITS // labels, _CHUNK_CELLS // cells)
    chunk, characters = Chunk([], []), 0
    for row in rows:
        text = columns.text_of(row.cells)
        if not row.fault and is_blank(text, rules):
            row = row._replace(fault="is blank" if is_empty(row.cells) else NO_TEXT)
        chunk.rows.append(row)
        if not row.fault:
            chunk.texts.append(text)
        characters += sum(len(cell) for cell in row.cells if isinstance(cell, str))
        if len(chunk.rows) >= max_rows or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = Chunk([], []), 0
    if chunk.rows:
        yield chunk


def output_rows(
    chunk: Chunk, answers: list[list[Any]], width: int, skipped: Callable[[str], list[Any]]
) -> list[list[Any]]:
    """Each row's first `width` cells, and then its answer, or what `skipped` makes of its fault."""
    remaining = iter(answers)
    return [
        [*row.cells[:width], *(skipped(row.fault) if row.fault else next(remaining))]
        for row in chunk.rows
    ]


def classified(
    predictor: Predictor, chunks: Iterator[Chunk], added: AddedColumns, workers: int
) -> Iterator[tuple[Chunk, list[list[Any]]]]:
    """Tokenising holds the GIL, so the cores are used through processes, not threads."""
    first = list(islice(chunks, 4))
    if workers == 1 or len(first) < 4:  # less work than starting the processes
        for chunk in chain(first, chunks):
            yield chunk, added.cells(predictor, chunk.texts)
        return
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(
        workers, spawn, _start_worker, (predictor.source, predictor.version, added)
    )
    pending: deque[tuple[Chunk, Future[list[list[Any]]]]] = deque()
    try:
        for chunk in chain(first, chunks):
            pending.append((chunk, pool.submit(_work, chunk.texts)))
            if len(pending) > 2 * workers:
                oldest, answers = pending.popleft()
                yield oldest, answers.result()
        yield from ((chunk, answers.result()) for chunk, answers in pending)
    except BrokenProcessPool:
        raise AttnserveError(
            "A worker process ended early: it was killed, ran out of memory, or found that the "
            "model file had changed. Nothing was written."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


_worker_predictor: Predictor
_worker_columns: AddedColumns


def _start_worker(model: Path, version: str, added: AddedColumns) -> None:
    global _worker_predictor, _worker_columns
    _worker_columns = added
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    exit_with_parent()
    _worker_predictor = open_predictor(model, Runtime("cpu", threads=1))
    if _worker_predictor.version != version:
        os._exit(1)


def _work(texts: list[str]) -> list[list[Any]]:
    return _worker_columns.cells(_worker_predictor, texts)
