"""Parquet files, with class names from Hugging Face's metadata."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from attnserve._data.source import LONGEST_FIELD, Source, check_unpacked_size, field_too_long
from attnserve._data.table import Row, Table
from attnserve._errors import AttnserveError, first_line


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.path) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise AttnserveError(
            f"{source.name} is a damaged Parquet file ({first_line(error)}). Export it again."
        ) from error


def read_parquet(source: Source) -> Table:
    with _opened(source) as file:
        schema, metadata = file.schema_arrow, file.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_unpacked_size(source.name, source.size, sum(g.total_byte_size for g in groups))
        class_names = _class_names(schema.metadata or {})
        types = {field.name: field.type for field in schema if field.name not in class_names}

    def rows() -> Iterator[Row]:
        number = characters = 0
        with _opened(source) as file:
            for batch in file.iter_batches(batch_size=256):
                # A dictionary page can repeat one long text without the metadata showing it.
                characters += batch.nbytes
                check_unpacked_size(source.name, source.size, characters)
                columns = [
                    [_named(cell, class_names[name]) for cell in column.to_pylist()]
                    if name in class_names
                    else _cells(column)
                    for name, column in zip(schema.names, batch.columns, strict=True)
                ]
                for cells in zip(*columns, strict=True):
                    number += 1
                    if any(isinstance(c, str | bytes) and len(c) > LONGEST_FIELD for c in cells):
                        raise field_too_long(source.name, f"row {number:,}")
                    yield Row(number, list(cells))

    table = Table("Parquet", schema.names, rows, unit="row", size=metadata.num_rows)
    table.arrow_types, table.has_objects = types, any(kind.num_fields for kind in types.values())
    return table


def _cells(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # times with nanoseconds or far years, which Python lacks
        return list(column.cast(times_as_text(column.type)).to_pylist())


def times_as_text(kind: Any) -> Any:
    """An Arrow type with a string in place of each time, at any depth."""
    import pyarrow

    inner = [kind.field(index) for index in range(kind.num_fields)]
    inner = [field.with_type(times_as_text(field.type)) for field in inner]
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(*inner[0].type)
    if inner:
        return pyarrow.struct(inner) if pyarrow.types.is_struct(kind) else pyarrow.list_(inner[0])
    return pyarrow.string() if pyarrow.types.is_temporal(kind) else kind


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        # A list of classes has its names one level down.
        inner = {
            column: feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            for column, feature in features.items()
        }
        return {column: list(kind["names"]) for column, kind in inner.items() if "names" in kind}
    return {}


def _named(cell: Any, names: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(item, names) for item in cell]
    if not isinstance(cell, int):
        return cell
    return names[cell] if 0 <= cell < len(names) else None  # -1 marks a row without a label
