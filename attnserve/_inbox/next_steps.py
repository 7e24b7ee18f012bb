"""The commands to run on the labelled rows. They name only what is in a file."""

from collections.abc import Iterable
from dataclasses import replace
from glob import escape
from pathlib import Path

from attnserve._data.asked import Asked
from attnserve._data.profile import fold_label
from attnserve._data.provenance import OTHER
from attnserve._data.several import is_path
from attnserve._inbox.answer_columns import AnswerColumns
from attnserve._inbox.class_list import ClassList
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.options import InboxOptions
from attnserve._inbox.question import InboxQuestion
from attnserve._runtime.model_file import BUILT_IN
from attnserve._system.commands import NextStep, command_line, path_of

_NEXT_MODEL = "next.onnx"


def next_steps(inbox: Inbox, pool: object, options: InboxOptions) -> list[NextStep]:
    """Each is a choice of its own, and the first is the usual one."""
    train, model = train_step(inbox, pool, options), _model_file(inbox, pool, options)
    if not model:
        return [train]
    hint = f" In place of {model}, give your model's file." * (
        not inbox.predictor and not Path(model).exists()
    )
    found = []
    if options.random:
        reason = f"Set how sure the model must be, which takes a few hundred answers.{hint}"
        words = [model, inbox.sheet.path, *_reading_flags(inbox, options), *_former_names(inbox)]
        found.append(NextStep(reason, command_line("calibrate", *words, "--out", _NEXT_MODEL)))
    if inbox.predictor.can_be_taught if inbox.predictor else model not in BUILT_IN:
        reason = f"Teach the model these answers, in seconds.{hint}"
        found.append(NextStep(reason, _teach_command(inbox, model, options)))
    return (found or [train]) if inbox.recorded_model else [train, *found]


def train_step(inbox: Inbox, pool: object, options: InboxOptions) -> NextStep:
    sheet, asked_now = inbox.sheet, {own.name: own for own in inbox.questions}
    words: list[object] = [*filter(is_path, options.labelled_sources()), sheet.path]
    words += ["--base", options.base]
    # `train` would read the pool by its own guesses, which these flags have overruled.
    if all(x is None for x in (options.encoding, options.separator, options.header, options.sheet)):
        words += _flag("--unlabelled", [path_of(pool)])
    # A question that no row answers yet would stop the training.
    idle = {name for name, own in asked_now.items() if not own.counts()}
    questions = [x for x in sheet.questions() if x.name not in idle or idle == asked_now.keys()]
    lists = inbox.other_classes | {name: own.classes for name, own in asked_now.items()}
    questions = [
        asked_now[x.name].asked if x.name in asked_now else _today(x, lists) for x in questions
    ]
    parents = [None, *(asked.name for asked in questions)]
    questions = [x if x.parent in parents else Asked(x.name) for x in questions]
    first, classes = lists.get(questions[0].name), None
    if first and len(first.descriptions) > 1:
        words += _flag("--classes", [classes := _classes_file(first, options)])
    words += _text_flags(inbox, options)
    for asked in questions:
        start = f"{asked.name}:" * bool(questions[1:])
        if own := asked_now.get(asked.name):
            is_listed = own.classes is first and classes != path_of(own.classes.path)
            words += _flag("--abstain-label", [start + own.other] * (own.other in own.counts()))
            words += _changes(
                inbox, own, [*own.in_files, *[*own.classes.listed] * is_listed], start
            )
        elif any(AnswerColumns(asked).labels(record) == (OTHER,) for record in sheet.records):
            words += ["--abstain-label", start + OTHER]
    if inbox.questions[0].asked.flag or questions[1:]:
        words += _flag("--question", questions)
    else:
        words += ["--multi-label"] * inbox.questions[0].multi_label
    command = command_line("train", *words, "--out", "model.onnx")
    return NextStep("Train a model on these answers.", command)


def _today(asked: Asked, lists: dict[str, ClassList]) -> Asked:
    """A question that is not asked now, with its levels' names of today."""
    levels = map(lists.get(asked.name, ClassList()).name_of, asked.levels)
    return replace(asked, levels=tuple(dict.fromkeys(filter(None, levels))))


def _teach_command(inbox: Inbox, model: str, options: InboxOptions) -> str:
    words: list[object] = [model, inbox.sheet.path]
    # `teach` may take a new class for a slip of the pen, unless it is listed.
    words += _flag("--classes", [_classes_file(inbox.questions[0].classes, options)])
    words += _reading_flags(inbox, options)
    for own in inbox.questions:
        words += _changes(inbox, own, own.in_model, f"{own.name}:" * bool(inbox.questions[1:]))
    return command_line("teach", *words, "--out", _NEXT_MODEL)


def _former_names(inbox: Inbox) -> list[object]:
    """`calibrate` changes no class, so it must read the output by the model's own names."""
    words: list[object] = []
    for own in inbox.questions:
        start, counts = f"{own.name}:" * bool(inbox.questions[1:]), own.counts()
        former = {own.name_today(label): label for label in sorted(own.in_model)}
        new = [x for x in former if x in counts and x not in {*own.in_model, own.other}]
        words += _flag("--rename", (f"{start}{name}={former[name]}" for name in new))
    return words


def _reading_flags(inbox: Inbox, options: InboxOptions) -> list[object]:
    """For a command that is given the model."""
    words = _text_flags(inbox, options)
    for own in inbox.questions:
        stored = own.head and own.head.decision.abstain_label
        if own.other in own.counts() and own.other != (stored or OTHER):
            start = f"{own.name}:" * bool(inbox.questions[1:])
            words += ["--abstain-label", start + own.other]
    return words + _flag("--question", [x.name for x in inbox.questions if x.asked.flag])


def _text_flags(inbox: Inbox, options: InboxOptions) -> list[object]:
    columns = inbox.sheet.layout.text_columns
    return _flag("--text-column", columns if options.text_column or columns[1:] else ())


def _changes(inbox: Inbox, own: InboxQuestion, outside: Iterable[str], start: str) -> list[object]:
    """--rename and --remove, for labels that the output or these others have by a former name."""
    today = {fold_label(label): (label, own.name_today(label)) for label in sorted(outside)}
    for record in inbox.sheet.records if own.flags else ():
        for label in own.columns.labels(record) or ():
            name = own.flags.name_of(label)
            today.setdefault(fold_label(label), (label, None if own.flags.removes(name) else name))
    pairs = today.values()
    renamed = (f"{start}{old}={new}" for old, new in pairs if new and new != old)
    removed = (start + old for old, new in pairs if new is None)
    return _flag("--rename", renamed) + _flag("--remove", removed)


def _classes_file(classes: ClassList, options: InboxOptions) -> str | None:
    if classes.path and classes.path.exists():
        return path_of(classes.path)
    return path_of(options.classes) if classes.listed else None


def _model_file(inbox: Inbox, pool: object, options: InboxOptions) -> str | None:
    """A record has only the name of its model, whose file is often close by."""
    if inbox.predictor:
        knows_all = all(question.head for question in inbox.questions)
        return path_of(options.model) or path_of(inbox.predictor.source) if knows_all else None
    if not (name := inbox.recorded_model) or not all(x.proposals for x in inbox.questions):
        return None
    if name in BUILT_IN:
        return name
    beside, file = Path(path_of(pool) or "").parent, f"{Path(name).name}.onnx"
    found = [Path(file), beside / file, *sorted(beside.glob(f"*/{escape(file)}"))]
    return str(next(filter(Path.is_file, found), file))


def _flag(name: str, values: Iterable[object]) -> list[object]:
    return [word for value in values if value is not None for word in (name, value)]
