"""The keywords that `train` and `audit` share, and the checks on them."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args

from attnserve._data.examples import Data
from attnserve._data.table import Column, Columns, ReadOptions, read_options
from attnserve._data.unlabelled import Unlabelled
from attnserve._errors import AttnserveError
from attnserve._model import Model
from attnserve._runtime.session import Device
from attnserve._system.arguments import check_choice, whole_number, wrong_argument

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


@dataclass(frozen=True)
class TrainingOptions:
    """`train` describes them."""

    base: str | Path | None = None
    teacher: str | Path | Model | None = None
    unlabelled: Unlabelled | None = None
    multi_label: bool = False
    target_accuracy: float | None = None
    dev: Data | None = None
    seed: int = 0
    device: Device = "auto"
    resume: bool = False
    arch: Arch = "textrnn-att"
    cell: Cell | None = None
    layers: int | None = None
    bidirectional: bool | None = None
    embedding_size: int | None = None
    hidden_size: int | None = None
    epochs: int | None = None
    text_column: Columns | None = None
    label_column: Columns | None = None
    label_separator: str | None = None
    group_column: Column | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        check_choice("device", self.device, *get_args(Device))
        check_choice("resume", self.resume, True, False)
        check_choice("arch", self.arch, *get_args(Arch))
        check_choice("cell", self.cell, *get_args(Cell), None)
        check_choice("bidirectional", self.bidirectional, True, False, None)
        if not isinstance(self.base, str | Path | None) or self.base == "":
            raise wrong_argument("base", '"auto", a name or a folder', self.base)
        target: object = self.target_accuracy
        if target is not None and not (isinstance(target, Real) and 0 < float(target) <= 1):
            raise wrong_argument(
                "--target-accuracy", "a share over 0 and up to 1, such as 0.95", target
            )
        if self.dev is not None and self.group_column is not None:
            raise AttnserveError(
                "--dev is itself the split, so it does not go with --group-column."
            )
        self._check_teacher()
        self.choices()
        self.reading()

    def _check_teacher(self) -> None:
        teacher = self.teacher
        if not isinstance(teacher, str | Path | Model | None) or teacher == "":
            raise wrong_argument("teacher", '"auto", a model, a name or a folder', teacher)
        if teacher is None and self.unlabelled is not None:
            raise AttnserveError(
                "--unlabelled needs a --teacher to label it, such as --teacher auto."
            )
        if teacher is not None and self.base is not None:
            raise AttnserveError(
                "--teacher makes a small model, so it does not go with --base. To choose the "
                "teacher's base, train it first, and give its file to --teacher."
            )
        if teacher is not None and self.target_accuracy and self.dev is None:
            raise AttnserveError(
                "--target-accuracy needs labelled rows that neither the student nor its teacher "
                "has seen. Give a file of them to --dev."
            )

    def choices(self) -> dict[str, Any]:
        """The hyperparameters that were given."""
        names = ("arch", "cell", "bidirectional", "multi_label", *BOUNDS)
        return {
            name: whole_number(name, value, *BOUNDS[name]) if name in BOUNDS else value
            for name in names
            if (value := getattr(self, name)) is not None or name == "seed"
        }

    def reading(self) -> ReadOptions:
        return read_options(
            self.text_column,
            self.label_column,
            self.group_column,
            self.encoding,
            self.separator,
            self.header,
            self.sheet,
            self.multi_label,
            self.label_separator,
        )
