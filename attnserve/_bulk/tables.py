"""From a table of texts to a table of results."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from attnserve._bulk.added_columns import AddedColumns
from attnserve._bulk.chunks import chunks_of, classified, output_rows
from attnserve._data.columns import ChosenColumns
from attnserve._data.examples import Data, Skips, name_of
from attnserve._data.formats import open_table
from attnserve._data.options import ReadOptions
from attnserve._data.table import first_filled
from attnserve._data.unlabelled import text_columns
from attnserve._data.writers import (
    STANDARD_OUTPUT,
    check_distinct,
    check_nothing_added,
    open_writer,
)
from attnserve._errors import counted
from attnserve._runtime.predictor import Predictor
from attnserve._system.reporter import Reporter


class ClassifiedTable(NamedTuple):
    header: list[str]  # the table's own columns, and then the added ones
    chunks: Iterator[list[list[Any]]]  # of rows, which are classified as they are asked for


@contextmanager
def classified_table(
    predictor: Predictor,
    source: Data,
    reading: ReadOptions,
    added: AddedColumns,
    reporter: Reporter,
    output: Path | None = None,
    workers: int = 1,
) -> Iterator[ClassifiedTable]:
    """Each chunk is also written to any `output`, which takes its name when the block ends."""
    card, skips, count = predictor.card, Skips(), 0
    reading = replace(reading.preferring_columns_of(card), labelled=False)
    with open_table(source, reading) as table, ExitStack() as stack:
        if isinstance(source, str | os.PathLike) or first_filled(table.rows()):
            columns = text_columns(table, name_of(source), reading, reporter)
        else:  # a filter may well leave a program no rows, while an empty file is a mistake
            columns = ChosenColumns([], [], None)
        own = table.own_columns
        new, write = added.types(predictor, own), None
        if output:
            check_nothing_added(output, [*own, *new])
            write = stack.enter_context(open_writer(output, [*own, *new], table.arrow_types | new))

        def each_chunk() -> Generator[list[list[Any]], None, None]:
            nonlocal count
            chunks = chunks_of(table.rows(), columns, card.label_count, len(new), card.rules)
            for chunk, answers in classified(predictor, chunks, added, workers):
                rows = output_rows(chunk, answers, len(own), partial(added.skipped, predictor))
                if write:
                    write(rows)
                for row in chunk.rows:
                    if row.fault:
                        skips.add(row.fault, table.where(row.place))
                count, place = count + len(rows), chunk.rows[-1].place
                reached = place if isinstance(place, int) else count
                reporter.progress("Classifying", reached, table.size)
                yield rows

        yield ClassifiedTable([*own, *new], stack.enter_context(closing(each_chunk())))
    reporter.warn(*(f"Kept without a label: {skip}." for skip in skips.describe()))
    if output:
        destination = "standard output" if output == STANDARD_OUTPUT else output
        reporter.info(f"Wrote {counted(count, 'row')} to {destination}.")


def classify_file(
    predictor: Predictor,
    source: Data,
    output: Path,
    reading: ReadOptions,
    added: AddedColumns,
    reporter: Reporter,
    workers: int = 1,
) -> int:
    """It holds only a few chunks at a time. Returns the number of rows written."""
    if isinstance(source, Path):
        check_distinct(source, output)
    with classified_table(predictor, source, reading, added, reporter, output, workers) as table:
        return sum(map(len, table.chunks))
