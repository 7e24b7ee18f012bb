import typer

from attnserve._cli.common import FilesArgument, JsonOption, print_json
from attnserve._cli.terminal import cell, show_table, showing_progress, warn
from attnserve._data.options import DataOptions
from attnserve._data.quality import quality_warnings
from attnserve._data.several import load_several
from attnserve._system.reporter import Reporter

_MAX_LABELS_SHOWN = 100


def inspect(context: typer.Context, data: FilesArgument, as_json: JsonOption = False) -> None:
    """Show how data files are understood, and what in them would spoil a model."""
    with showing_progress():
        reading = DataOptions(**context.obj).reading()
        examples = load_several(data, reading, Reporter())
    reading.relabelling.check(examples.written_labels)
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
                "unlabelled": len(examples.unlabelled),
                "model_labelled": len(examples.model_labelled),
                "skipped": skips.counts.total(),
                "labels": dict(counts.most_common()),
                "examples": [{"text": text, "label": label} for label, text in first],
                "read_as": examples.description,
                "text_columns": examples.text_columns,
                "label_columns": examples.label_columns,
                "skip_reasons": [
                    {"reason": reason, "rows": count, "first": skips.places[reason]}
                    for reason, count in skips.counts.most_common()
                ],
                "warnings": examples.notices + warnings,
            }
        )
        return
    commonest = counts.most_common(_MAX_LABELS_SHOWN)
    show_table(
        "Labels" if len(commonest) == len(counts) else f"The {len(commonest)} commonest labels",
        ["Label", "Rows", "Share"],
        [[label, f"{count:,}", f"{count / rows:.1%}"] for label, count in commonest],
    )
    shortened = [list(map(cell, row)) for row in first]
    show_table("First rows", ["Label", "Text"], shortened, left=2)
