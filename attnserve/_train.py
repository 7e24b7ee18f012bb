"""`attnserve.train`: read the data, train, save the checkpoint, export, load."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from attnserve._data.examples import Data, Examples, load_examples
from attnserve._data.quality import quality_warnings
from attnserve._data.table import Column, read_options
from attnserve._data.unlabelled import Unlabelled, load_unlabelled
from attnserve._errors import AttnserveError
from attnserve._evaluate.scores import Teaching, Verdict
from attnserve._model import Model
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN
from attnserve._runtime.session import Device
from attnserve._system.arguments import (
    check_choice,
    file_to_write,
    user_errors,
    whole_number,
    wrong_argument,
)
from attnserve._system.reporter import Progress, Reporter

if TYPE_CHECKING:
    from attnserve.models._checkpoint import Checkpoint
    from attnserve.models._training.fine_tuning import Base
    from attnserve.models._training.procedure import Setup
    from attnserve.models._training.teacher import Teacher

Arch = Literal["textrnn-att", "mixed-attention"]
Cell = Literal["lstm", "gru", "rnn"]

TEACHER_FILE = "teacher.onnx"  # which `teacher="auto"` leaves in the checkpoint folder
# The least and the most that each number may be, here and as a flag.
BOUNDS = {
    "seed": (0, 2**32),
    "layers": (1, 8),
    "embedding_size": (1, 1024),
    "hidden_size": (1, 1024),
    "epochs": (1, None),
}


class TrainedModel(Model):
    """What `train` returns: a `Model` on the CPU, and an account of its training.

    Attributes:
        verdict: Its scores on rows that it had not learned from. None if nothing could be
            measured: each class had one row, or a teacher may have learned from them all.
        teacher: Its teacher's `name`, and their `agreement`. None without a teacher.
        warnings: What in the data was skipped, guessed at or likely to spoil the model.
        rows: How many labelled rows it learned from.
        path: The model file.
        checkpoint: The folder from which `attnserve export` makes that file again.
    """

    verdict: Verdict | None
    warnings: list[str]
    path: Path
    checkpoint: Path

    @property
    def rows(self) -> int:
        return int(self._predictor.card.training["rows"])

    @property
    def teacher(self) -> Teaching | None:
        stored = self._predictor.card.training.get("teacher")
        return Teaching(**stored) if stored else None

    def __getstate__(self) -> tuple[Any, ...]:
        return super().__getstate__(), self.verdict, self.warnings, self.path, self.checkpoint

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        model, self.verdict, self.warnings, self.path, self.checkpoint = state
        super().__setstate__(model)


@user_errors()
def train(
    data: Data,
    out: str | Path,
    *,
    base: str | Path | None = None,
    teacher: str | Path | Model | None = None,
    unlabelled: Unlabelled | None = None,
    dev: Data | None = None,
    seed: int = 0,
    device: Device = "auto",
    resume: bool = False,
    arch: Arch = "textrnn-att",
    cell: Cell | None = None,
    layers: int | None = None,
    bidirectional: bool | None = None,
    embedding_size: int | None = None,
    hidden_size: int | None = None,
    epochs: int | None = None,
    text_column: Column | Sequence[Column] | None = None,
    label_column: Column | None = None,
    group_column: Column | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    progress: Progress | None = None,
) -> TrainedModel:
    """Train a model on labelled texts, and write it as one verified file. Needs the `train` extra.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        out: The `.onnx` file to write. Its checkpoint is left beside it.
        base: A pretrained encoder to start from, which learns far more from few rows: "auto", a
            name on Hugging Face, or a folder. Needs the `pretrained` extra.
        teacher: A model whose probabilities a small one also learns from: a `Model` or its file,
            a Hugging Face text classifier's name or folder, or "auto", which first trains one with
            `base="auto"`. The last two need the `pretrained` extra.
        unlabelled: Texts for the teacher to label: a path, a list of paths, a DataFrame or strings.
        dev: Labelled texts to choose the epoch and calibrate on. Default: held-out rows of `data`.
        seed: The same seed gives the same model.
        device: Where to train. "auto" takes a GPU if one can be used.
        resume: Continue an interrupted run that had the same data and arguments.
        arch: The encoder.
        cell, layers, bidirectional: For "textrnn-att". Default: one LSTM layer, both ways.
        embedding_size, hidden_size, epochs: Default: chosen from the data.
        text_column, label_column: A name, or a number from 1. Several text columns are joined.
            Default: chosen by the columns' names and contents.
        group_column: Rows that share its value stay on one side of the split.
        encoding, separator, header, sheet: How to read a file. Default: found from its contents.
        progress: Called often, from the training thread, with the step's name and the share done.

    Raises:
        AttnserveError: For an argument, data or a file that cannot be used, or a missing extra.
    """
    check_choice("device", device, *get_args(Device))
    check_choice("resume", resume, True, False)
    check_choice("arch", arch, *get_args(Arch))
    check_choice("cell", cell, *get_args(Cell), None)
    check_choice("bidirectional", bidirectional, True, False, None)
    if not isinstance(base, str | Path | None) or base == "":
        raise wrong_argument("base", '"auto", a name or a folder', base)
    _check_teacher(teacher, base, unlabelled)
    choices = _given(
        arch=arch,
        cell=cell,
        layers=layers,
        bidirectional=bidirectional,
        embedding_size=embedding_size,
        hidden_size=hidden_size,
        epochs=epochs,
        seed=seed,
    )
    reading = read_options(
        text_column, label_column, group_column, encoding, separator, header, sheet
    )
    if dev is not None and group_column is not None:
        raise AttnserveError("--dev is itself the split, so it does not go with --group-column.")
    reporter, path = Reporter(progress), file_to_write("--out", out, ".onnx")

    pretrained = base is not None or teacher is not None
    examples = load_examples(data, replace(reading, class_list=pretrained), reporter)
    reporter.warn(*quality_warnings(examples))
    like_the_data = replace(
        reading,
        usual_text_columns=tuple(examples.text_columns),
        usual_label_column=examples.label_column,
    )
    dev_examples = (
        None if dev is None else load_examples(dev, like_the_data, reporter, examples.labels)
    )
    texts = [] if unlabelled is None else load_unlabelled(unlabelled, like_the_data, reporter)

    # Late, so that `import attnserve` and serving never load torch.
    from attnserve.models._hyperparameters import check_choices
    from attnserve.models._training.device import choose_device
    from attnserve.models._training.distillation import Lessons, train_student
    from attnserve.models._training.procedure import Setup, check_labels

    check_labels(examples, dev_examples, pretrained)
    check_choices(choices, base is not None)
    folder = path.with_suffix(".checkpoint")
    setup = Setup(choices, choose_device(device), folder / "unfinished", resume, reporter)
    if teacher is None:
        checkpoint, verdict = _trained(examples, dev_examples, base, setup)
    else:
        lessons = Lessons(
            partial(_new_teacher, examples, dev_examples, setup)
            if teacher == "auto"
            else _given_teacher(teacher, examples, setup),
            texts,
        )
        checkpoint, verdict = train_student(examples, dev_examples, lessons, setup)
    _write(checkpoint, path, reporter)
    if teacher == "auto":
        (setup.folder / TEACHER_FILE).replace(folder / TEACHER_FILE)
    shutil.rmtree(setup.folder)

    model = TrainedModel(open_predictor(path, "cpu"))
    model.verdict, model.warnings = verdict, reporter.warnings
    model.path, model.checkpoint = path, folder
    return model


def _trained(
    examples: Examples, dev: Examples | None, base: str | Path | None, setup: "Setup"
) -> tuple["Checkpoint", Verdict | None]:
    from attnserve.models._training.procedure import train_checkpoint

    loaded = None if base is None else _load_base(base, examples.texts, setup.reporter)
    return train_checkpoint(examples, dev, loaded, setup)


def _write(checkpoint: "Checkpoint", path: Path, reporter: Reporter) -> None:
    from attnserve.export._export import export

    reporter.progress("Exporting and verifying", 0, None)
    checkpoint.save(folder := path.with_suffix(".checkpoint"))  # first, so that no training is lost
    try:
        with user_errors():
            export(checkpoint, path)
    except AttnserveError as error:
        message = f"{error} The training is saved in {folder}, for `attnserve export`."
        raise AttnserveError(message, error.code) from error


def _check_teacher(teacher: object, base: object, unlabelled: object) -> None:
    if not isinstance(teacher, str | Path | Model | None) or teacher == "":
        raise wrong_argument("teacher", '"auto", a model, a name or a folder', teacher)
    if teacher is None and unlabelled is not None:
        raise AttnserveError("--unlabelled needs a --teacher to label it, such as --teacher auto.")
    if teacher is not None and base is not None:
        raise AttnserveError(
            "--teacher makes a small model, so it does not go with --base. To choose the "
            "teacher's base, train it first, and give its file to --teacher."
        )


def _given_teacher(name: str | Path | Model, examples: Examples, setup: "Setup") -> "Teacher":
    from attnserve.models._training.teacher import Teacher

    if isinstance(name, Model):
        teacher = Teacher.from_predictor(name._predictor)
    elif name in BUILT_IN or Path(name).suffix.lower() == ".onnx" or Path(name).is_file():
        device: Device = "cpu" if setup.device == "cpu" else "auto"
        teacher = Teacher.from_predictor(open_predictor(name, device))
    else:
        from attnserve.models._pretrained.teacher import load_teacher

        teacher = load_teacher(name, setup.device, setup.reporter)
    teacher.columns_of(sorted(set(examples.labels)))  # so that a mismatch shows before any work
    return teacher


def _new_teacher(
    examples: Examples, dev: Examples | None, setup: "Setup", folder: Path
) -> "Teacher":
    """Trained in the student's state folder, so it is there only if the run is being resumed."""
    if not (path := folder / TEACHER_FILE).exists():
        setup.reporter.info("Training the teacher first.")
        state = folder / "teacher"
        choices = {"arch": "textrnn-att", "seed": setup.choices["seed"]}
        own = replace(setup, choices=choices, folder=state, resume=state.exists())
        _write(_trained(examples, dev, "auto", own)[0], path, setup.reporter)
    model = Model(open_predictor(path, "cpu" if setup.device == "cpu" else "auto"))
    accuracy = model._predictor.card.scores.get("accuracy")
    return replace(_given_teacher(model, examples, setup), accuracy=accuracy)


def _load_base(name: str | Path, texts: list[str], reporter: Reporter) -> "Base":
    import onnxscript  # noqa: F401 (export needs it, and its absence must show before training)

    from attnserve.export._base import check_exportable
    from attnserve.models._pretrained.base import load_base
    from attnserve.models._training.device import run_isolated

    def load() -> "Base":
        base = load_base(name, texts, reporter)
        check_exportable(base.embedding, base.inputs.longest)
        return base

    return run_isolated("cpu", load, reporter.cancel)


def _given(**hyperparameters: Any) -> dict[str, Any]:
    return {
        name: whole_number(name, value, *BOUNDS[name]) if name in BOUNDS else value
        for name, value in hyperparameters.items()
        if value is not None
    }
