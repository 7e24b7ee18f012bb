"""From a file of texts to a file of results."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from attnserve._bulk.added_columns import AddedColumns
from attnserve._bulk.chunks import chunks_of, classified, output_rows
from attnserve._data.examples import Skips
from attnserve._data.formats import open_table
from attnserve._data.options import ReadOptions
from attnserve._data.unlabelled import text_columns
from attnserve._data.writers import (
    STANDARD_OUTPUT,
    check_distinct,
    check_nothing_added,
    open_writer,
)
from attnserve._runtime.predictor import Predictor
from attnserve._system.reporter import Reporter


def classify_file(
    predictor: Predictor,
    source: Path,
    output: Path,
    reading: ReadOptions,
    added: AddedColumns,
    reporter: Reporter,
    workers: int = 1,
) -> int:
    """Returns the number of rows written."""
    check_distinct(source, output)
    reading = replace(reading.preferring_columns_of(predictor.card), labelled=False)
    with open_table(source, reading) as table:
        columns, own = text_columns(table, str(source), reading, reporter), table.own_columns
        new = added.types(predictor, own)
        header, types = [*own, *new], table.arrow_types | new
        check_nothing_added(output, header)
        skips, rows = Skips(), 0
        with open_writer(output, header, types) as write:
            card = predictor.card
            chunks = chunks_of(table.rows(), columns, card.label_count, len(new), card.rules)
            for chunk, answers in classified(predictor, chunks, added, workers):
                write(output_rows(chunk, answers, len(own), partial(added.skipped, predictor)))
                for row in chunk.rows:
                    if row.fault:
                        skips.add(row.fault, table.where(row.place))
                rows += len(chunk.rows)
                place = chunk.rows[-1].place
                reached = place if isinstance(place, int) else rows
                reporter.progress("Classifying", reached, table.size)
    reporter.warn(*(f"Kept without a label: {skip}." for skip in skips.describe()))
    destination = "standard output" if output == STANDARD_OUTPUT else output
    reporter.info(f"Wrote {rows:,} rows to {destination}.")
    return rows
