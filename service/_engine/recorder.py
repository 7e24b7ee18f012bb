"""`--record`: a request only queues its texts, and a thread makes rows of them and writes those."""

import asyncio
import logging
import random
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import groupby, repeat, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from attnserve._bulk.added_columns import AddedColumns, answer_columns
from attnserve._data.profile import fold
from attnserve._data.provenance import LABELLED_BY, OTHER, RECORDED, SAMPLED
from attnserve._runtime.card import Head
from attnserve._runtime.decision import Answers
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.backlog import Call
from attnserve.service._engine.group import Served
from attnserve.service._engine.record_files import RecordFiles
from attnserve.service._logs import log
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_WRITE_SECONDS, _SECONDS_TO_FINISH = 0.4, 5
_MAX_QUEUED_BYTES, _BYTES_BESIDE_THE_TEXT = 64 * 2**20, 500


class Opinion(NamedTuple):
    """An LLM's, of one text."""

    by: str
    labels: dict[int, list[str]]  # by head. There are none where it said that no class fits.
    sampled: bool  # whether it would have been asked whatever the model said


class Entry(NamedTuple):
    time: float
    id: str | None
    text: str
    predictor: Predictor
    answers: list[Answers]  # of each head, to all the texts that were run with this one
    row: int  # among those
    opinion: Opinion | None = None

    @property
    def size(self) -> int:
        logits = 4 * self.predictor.card.label_count
        return sys.getsizeof(self.text) + logits + _BYTES_BESIDE_THE_TEXT


def entries_of(call: Call, texts: list[str], served: Served) -> list[Entry]:
    now, predictor, answers = time.time(), served.results.predictor, served.results.answers
    each = enumerate(zip_longest(call.ids, texts), served.start)
    return [Entry(now, own, text, predictor, answers, row) for row, (own, text) in each]


class Recorder:
    def __init__(self, folder: Path, settings: Settings, metrics: Metrics) -> None:
        self._files = RecordFiles(folder, round(settings.record_max_mb * 1e6))
        self._share, self._metrics = settings.record_share, metrics
        metrics.expect_records()
        self._queue, self._stop = deque[Entry](), threading.Event()
        self._added = self._taken = 0  # in bytes. Each has one thread that changes it.
        self._fault: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._added > self._taken

    def wants_one_of(self, call: Call) -> bool:
        """Whether its next text is in the share that is recorded."""
        return call.is_recorded and random.random() < self._share

    def add(self, entry: Entry) -> None:
        if self._added - self._taken > _MAX_QUEUED_BYTES:
            self._metrics.records_lost("slow_disk").inc()
        else:
            self._added += entry.size
            self._queue.append(entry)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # A daemon, so that a disk which hangs cannot keep the process from ending.
        writer = threading.Thread(target=self._keep_writing, name="recorder", daemon=True)
        writer.start()
        try:
            yield
        finally:
            self._stop.set()
            await asyncio.to_thread(writer.join, _SECONDS_TO_FINISH)

    def _keep_writing(self) -> None:
        while not self._stop.wait(_WRITE_SECONDS):
            self._write_queued()
        self._write_queued()

    def _write_queued(self) -> None:
        entries = [self._queue.popleft() for _ in range(len(self._queue))]
        lines, count = bytearray(), 0
        for line in _lines(entries):
            if lines and len(lines) + len(line) > self._files.file_bytes:
                self._write(bytes(lines), count)
                lines, count = bytearray(), 0
            lines += line
            count += 1
        if lines:
            self._write(bytes(lines), count)
        self._taken += sum([entry.size for entry in entries])

    def _write(self, content: bytes, count: int) -> None:
        if len(content) > self._files.max_bytes:
            self._metrics.records_lost("too_large").inc(count)
            return
        try:
            self._files.append(content)
            self._metrics.records.inc(count)
            fault = None
        except OSError as error:
            self._metrics.records_lost("disk_error").inc(count)
            fault = error.strerror or type(error).__name__
        if fault and fault != self._fault:
            log(logging.ERROR, "record_failed", f"Texts are answered, but not recorded: {fault}.")
        elif fault != self._fault:
            log(logging.INFO, "record_works", "Texts are recorded again.")
        self._fault = fault


def _lines(entries: list[Entry]) -> Iterator[bytes]:
    for predictor, of_a_model in groupby(entries, lambda entry: entry.predictor):
        heads = predictor.card.heads
        taken = {fold(head.name) for head in heads} if heads[1:] else set()
        *own, sampled = (f"recorded_{x}" if x in taken else x for x in (*RECORDED, SAMPLED))
        names = [*own, *AddedColumns().types(predictor)]
        for _, together in groupby(of_a_model, lambda entry: id(entry.answers)):
            some = list(together)
            rows: Any = [entry.row for entry in some]
            when = datetime.fromtimestamp(some[0].time, UTC).isoformat(timespec="milliseconds")
            start = repeat(when), [x.id for x in some], repeat(predictor.name)
            columns: list[Any] = [*start, repeat(predictor.version), [x.text for x in some]]
            columns += [x for answers in some[0].answers for x in answer_columns(answers.at(rows))]
            for entry, cells in zip(some, zip(*columns, repeat(None), strict=False), strict=True):
                fields = dict(zip(names, cells, strict=True))
                if entry.opinion and (labels := _label_fields(entry.opinion, heads)):
                    fields |= labels | {sampled: entry.opinion.sampled}
                yield orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
            time.sleep(0)  # so that the event loop need not wait for its turn


def _label_fields(opinion: Opinion, heads: list[Head]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for index, labels in opinion.labels.items():
        head, kind = heads[index], heads[index].question.kind
        # Where no class fits, a text is off-topic. Other kinds of question may just not apply.
        aside = head.decision.abstain_label or (OTHER if kind == "single" else None)
        labels = labels or ([aside] if aside and kind != "under" else [])
        if labels or kind == "multi":
            name, by = (
                (head.name, f"{head.name}_{LABELLED_BY}") if heads[1:] else ("label", LABELLED_BY)
            )
            fields |= {name: labels if kind == "multi" else labels[0], by: opinion.by}
    return fields
