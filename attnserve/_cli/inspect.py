from attnserve._cli.common import DataArgument, JsonOption, print_json
from attnserve._cli.flag_groups import Flags
from attnserve._cli.reading import reads_data
from attnserve._cli.terminal import cell, show_table, showing_progress, warn
from attnserve._data.examples import load_examples
from attnserve._data.quality import quality_warnings
from attnserve._data.table import read_options
from attnserve._system.reporter import Reporter

_MOST_LABELS_SHOWN = 100


@reads_data()
def inspect(data: DataArgument, reading: Flags, as_json: JsonOption = False) -> None:
    """Show how a data file is understood, and what in it would spoil a model."""
    with showing_progress():
        examples = load_examples(data, read_options(**reading), Reporter())
    warnings = quality_warnings(examples)
    for warning in warnings:
        warn(warning)
    counts, rows = examples.counts, len(examples.texts)
    first = list(zip(examples.labels[:5], examples.texts[:5], strict=True))
    if as_json:
        skips = examples.skips
        print_json(
            {
                "rows": rows,
                "skipped": skips.counts.total(),
                "labels": dict(counts.most_common()),
                "examples": [{"text": text, "label": label} for label, text in first],
                "read_as": examples.description,
                "text_columns": examples.text_columns,
                "label_column": examples.label_columns[0],
                "label_columns": examples.label_columns,
                "skip_reasons": [
                    {"reason": reason, "rows": count, "first": skips.places[reason]}
                    for reason, count in skips.counts.most_common()
                ],
                "warnings": examples.notices + warnings,
            }
        )
        return
    commonest = counts.most_common(_MOST_LABELS_SHOWN)
    show_table(
        "Labels" if len(commonest) == len(counts) else f"The {len(commonest)} commonest labels",
        ["Label", "Rows", "Share"],
        [[label, f"{count:,}", f"{count / rows:.1%}"] for label, count in commonest],
    )
    shortened = [list(map(cell, row)) for row in first]
    show_table("First rows", ["Label", "Text"], shortened, left=2)
