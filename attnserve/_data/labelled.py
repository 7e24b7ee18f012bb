"""Reading labelled texts from any file, or from memory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from attnserve._data.asked import Asked, in_columns
from attnserve._data.columns import ChosenColumns, SeveralQuestions, choose_columns
from attnserve._data.examples import NO_TEXT, Data, Examples, name_of, plain_key
from attnserve._data.formats import open_table
from attnserve._data.labels import LabelReader, labels_in
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, fold_label
from attnserve._data.relabelling import Relabelling
from attnserve._data.table import SAMPLE_ROWS, Row, Table, Unusable, cell_text, has_fields, is_empty
from attnserve._data.writers import unguarded
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._text.tokenizer import is_blank

_LONGEST_LABEL = 200


def read_examples(data: Data, options: ReadOptions, known_labels: Sequence[str] = ()) -> Examples:
    """For one question."""
    [examples] = read_questions(data, options, [known_labels])
    return examples


def read_questions(
    data: Data, options: ReadOptions, known_labels: Sequence[Sequence[str]] = ()
) -> list[Examples]:
    """A label that matches a known one of its question but for case and spaces is spelled so."""
    kinds = [asked.kind for asked in options.questions]
    if options.label_separator and not options.multi_label and "multi" not in kinds:
        raise AttnserveError("--label-separator goes with --multi-label.")
    with open_table(data, options) as table:
        # From all through the file, which may be sorted by label.
        step = max(1, (table.size or 0) // SAMPLE_ROWS)
        filled = (row for row in table.rows() if not is_empty(row.cells))
        sample = [row for index, row in enumerate(filled) if index % step == 0 or index < 100]
        if not sample:
            raise AttnserveError(f"{name_of(data)} has no rows, beyond perhaps a header.")

        def each_read(options: ReadOptions) -> list[Examples]:
            each: Any = zip_longest(_for_each_question(table, options), known_labels, fillvalue=())
            return [_read(name_of(data), table, sample, own, known) for own, known in each]

        try:
            return each_read(options)
        except SeveralQuestions as several:
            found = each_read(replace(options, questions=tuple(several.noticed)))
            found[0].noticed = several.noticed
            return found


def _for_each_question(table: Table, options: ReadOptions) -> list[ReadOptions]:
    """One whose column is in another file is not `labelled`."""
    if not options.questions:
        return [options]
    questions, found = in_columns(options.questions, table.columns), []
    names = [asked.name for asked in questions]
    is_here = [name in table.columns or bool(table.fields_of(name)) for name in names]
    columns = list(names)
    if options.one_of_several and not any(is_here):  # a plain file has the first question's labels
        columns[0] = next((x for x in table.columns if fold(x) == "label"), names[0])
        is_here[0] = True
    for index, asked in enumerate(questions):
        is_elsewhere = options.one_of_several and not is_here[index]
        several = asked.kind == "multi"
        found.append(
            replace(
                replace(options, questions=questions).about(asked.name),
                question=asked,
                label_columns=() if is_elsewhere else (columns[index],),
                labelled=not is_elsewhere,
                multi_label=several,
                label_separator=options.label_separator if several else None,
                noticing=False,
            )
        )
    return found


def _read(
    name: str, table: Table, sample: list[Row], options: ReadOptions, known_labels: Sequence[str]
) -> Examples:
    if options.question and not options.labelled:
        return Examples([], [], question=options.question, absent_columns=[options.question.name])
    columns = choose_columns(table, sample, options)
    examples = _collect(table, columns, options, known_labels)
    own = examples.label_columns[0] if len(examples.label_columns) == 1 else Asked.name
    examples.question = options.question or Asked(own, "multi" if options.multi_label else "single")
    examples.noticed, examples.from_a_record = list(columns.noticed), table.is_record
    if table.hidden_merges and (examples.unlabelled or () in examples.labels):
        raise AttnserveError(
            f"{name} has merged cells, which cannot be read from .ods, so some rows seem "
            "to have no label. Save it as .xlsx."
        )

    skips, usable = examples.skips.counts, len(examples.texts) + len(examples.unlabelled)
    # A comment that was left blank, or a row that annotators rejected, is no fault of the file.
    faults = [why for why in skips if not usable or (why != NO_TEXT and "annotator" not in why)]
    skipped = sum(skips[why] for why in faults)
    if skipped > usable or (skipped >= 10 and skipped > 0.2 * (skipped + usable)):
        raise AttnserveError(
            f"{name} was read as {examples.description}, but {skipped:,} of its "
            f"{skipped + usable:,} rows cannot be used: {'; '.join(examples.skips.describe())}. "
            "Mend or remove them, or choose other columns with --text-column and --label-column."
        )
    if examples.sampled:
        # A text that the model keeps passing on to the LLM must be learned, and not held out.
        passed_on = {plain_key(examples.texts[row]) for row in examples.chosen}
        again = {row for row in examples.sampled if plain_key(examples.texts[row]) in passed_on}
        examples.chosen, examples.sampled = examples.chosen | again, examples.sampled - again
    examples.written_labels = set(examples.counts)
    _merge_spellings(examples, known_labels, options.relabelling)
    return examples


def _collect(
    table: Table, columns: ChosenColumns, options: ReadOptions, known_labels: Sequence[str]
) -> Examples:
    examples = Examples(
        [],
        [],
        None if columns.group is None else [],
        [table.columns[index] for index in columns.text],
        [table.columns[index] for index in columns.labels],
        f"{table.description}; {columns.describe(table)}",
        list(table.notices),
        table.unit,
        absent_columns=list(columns.absent),
    )
    reader = LabelReader(table, columns.labels, columns.flags, options, known_labels)
    if reader.separator:
        examples.description += f", labels split at {quoted(reader.separator)}"
    spare = _spare_columns(table, columns)
    spilled: list[Row] = []
    first_unlabelled, provenance = "", reader.provenance
    rationales_at = table.columns.index("rationales") if "rationales" in table.columns else None
    for row in table.rows():
        if not row.fault and is_empty(row.cells):
            continue
        text, own = columns.text_of(row.cells), [row.cells[index] for index in columns.labels]
        labels, model = reader.read(row.cells)
        if provenance.written and not options.multi_label and len(labels or ()) > 1:
            flag = ":multi to its --question" if options.questions else "--multi-label"
            raise AttnserveError(
                f"At {table.where(row.place)}, a text has several labels. Add {flag}."
            )
        if fault := row.fault or _fault_in(text, own, labels or [], options.multi_label):
            examples.skips.add(fault, table.where(row.place))
            continue
        if labels is None:
            examples.unlabelled.append(text)
            first_unlabelled = first_unlabelled or table.where(row.place)
            continue
        if rationales_at is not None and row.cells[rationales_at]:
            examples.rationales[len(examples.texts)] = row.cells[rationales_at]
        if provenance.written and provenance.was_chosen(row.cells):
            examples.chosen.add(len(examples.texts))
        if provenance.was_sampled(row.cells):
            examples.sampled.add(len(examples.texts))
        if model:
            examples.model_labelled[len(examples.texts)] = model
        examples.texts.append(text)
        examples.labels.append(tuple(labels) if options.multi_label else labels[0])
        examples.places.append(row.place)
        if examples.groups is not None and columns.group is not None:
            examples.groups.append(cell_text(row.cells[columns.group]).strip())
        if spare and not is_empty([row.cells[index] for index in spare]):
            spilled.append(row)
    if examples.unlabelled and not options.questions[1:] and not table.is_record:
        fix = " To say that no label applies, write []." * options.multi_label
        examples.notices.append(
            f"Rows without a label: {len(examples.unlabelled):,}, first at {first_unlabelled}. "
            f"They are not used as examples.{fix}"
        )
    if (without_any := examples.labels.count(())) and not (options.questions or provenance.written):
        examples.notices.append(
            f"{without_any:,} {'row has' if without_any == 1 else 'rows have'} no label, which is "
            "taken to mean that none applies."
        )
    if spilled:
        examples.notices.append(
            f"{len(spilled):,} {'rows spill' if spilled[1:] else 'row spills'} into columns "
            f"without a name, first at {table.where(spilled[0].place)}. Those cells are not read; "
            "to join them to the text, give --text-column for each."
        )
    return examples


def _spare_columns(table: Table, columns: ChosenColumns) -> list[int]:
    """Columns without a name to the right of the text, where a badly quoted text ends up."""
    if not table.named:
        return []
    right = range(max(columns.text) + 1, len(table.columns))
    unused = (index for index in right if index not in (*columns.labels, columns.group))
    return [index for index in unused if table.columns[index] == str(index + 1)]


def is_read_as_written(label: str) -> bool:
    """Whether a cell that holds this gives one label, which is the same string."""
    is_plain = label == unguarded(label).strip() and labels_in(label, printed=True) == [label]
    return is_plain and len(label) <= _LONGEST_LABEL and not has_fields(label)


def _fault_in(text: str, cells: list[Any], labels: list[str], multi_label: bool) -> str | None:
    for cell in (cell for cell in cells if isinstance(cell, Unusable)):
        return cell.reason
    if any(len(label) > _LONGEST_LABEL for label in labels):
        return f"has a label of over {_LONGEST_LABEL} characters"
    if any(map(has_fields, labels)):
        return "has an object for a label (--label-column takes one of its fields)"
    if len(labels) > 1 and not multi_label:
        return "has several labels (--multi-label reads them)"
    return NO_TEXT if is_blank(text) else None


def _merge_spellings(examples: Examples, known_labels: Iterable[str], changes: Relabelling) -> None:
    examples.relabel(changes.name_of)
    counts = examples.counts
    spelling = {fold_label(label): label for label in known_labels}
    exact = {label: label for label in known_labels}  # a stored model may have both 1 and 1.0
    for label, _ in counts.most_common():
        key = fold_label(label)
        spelling.setdefault(
            key, key if key in counts and key[-1].isdigit() and "." in label else label.strip()
        )
    renamed = {label: exact.get(label) or spelling[fold_label(label)] for label in counts}
    examples.relabel(renamed.__getitem__)
    if changed := [label for label in counts if renamed[label] != label]:
        examples.notices.append(
            "Labels that differ only in case, width, spaces or a final . or .0 are one class: "
            f"{quoted(changed[0])} is read as {quoted(renamed[changed[0]])}"
            + (f", and so on for {listed(changed[1:])}." if changed[1:] else ".")
        )
