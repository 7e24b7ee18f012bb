"""The options of `train` and `audit`. Each field is a keyword in Python, and a flag."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from attnserve._data.classes import Classes
from attnserve._data.examples import Data
from attnserve._data.options import DataOptions
from attnserve._data.unlabelled import Unlabelled
from attnserve._errors import AttnserveError
from attnserve._evaluate.abstaining import Accuracies, parsed_targets
from attnserve._model import Model
from attnserve._runtime.session import Device
from attnserve._system.arguments import wrong_argument
from attnserve._system.options import option

Arch = Literal["textrnn-att", "mixed-attention"]

TEACHER_FILE = "teacher.onnx"  # which `teacher="auto"` leaves in the checkpoint folder

_network = partial(option, panel="Network")
_FROM_DATA = "Default: chosen from the data."


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(DataOptions):
    base: str | Path | None = option(
        None,
        "A pretrained encoder to start from, which learns far more from few rows: auto, a folder, "
        "or a name on Hugging Face, which may end in @REVISION.",
        flag_type=str | None,
        metavar="auto|NAME|FOLDER",
    )
    whole_base: bool = option(
        False, "Do not prune the base. It is slower, and may be about a point more accurate."
    )
    teacher: str | Path | Model | None = option(
        None,
        "Make a small model that also learns from this one: a model or its file, a Hugging Face "
        "classifier's name or folder, or auto, which first trains one on a base.",
        flag_type=str | None,
        metavar="auto|MODEL",
    )
    unlabelled: Unlabelled | None = option(
        None,
        "Texts without labels, for a base or a teacher to learn from. Repeatable. In Python: "
        "paths, a DataFrame or strings.",
        flag_type=list[Path] | None,
        metavar="FILE",
    )
    classes: Classes | None = option(
        None,
        "A class on each line, or two columns: its name and a description. With a base, it can "
        "take the place of the labelled rows. They are the first question's. In "
        "Python: also a list or a dictionary.",
        flag_type=Path | None,
        metavar="FILE",
    )
    target_accuracy: Accuracies = option(
        None,
        "Such as 0.95: abstain until its answers are this accurate, or refuse to write it. "
        "Repeatable, with a question's name. In Python: also a dictionary.",
        flag_type=list[str] | None,
        metavar="[QUESTION=]SHARE",
    )
    dev: Data | None = option(
        None,
        "Labelled texts to choose the epoch and calibrate on, best of real traffic. A label that "
        "the training rows lack is off-topic. Default: held-out rows.",
        flag_type=Path | None,
    )
    seed: int = option(0, "The same seed gives the same model.", min=0, max=2**32)
    device: Device = option("auto", "Where to train. auto takes a GPU if one can be used.")
    resume: bool = option(
        False, "Refuse to start anew. An interrupted run goes on even without this."
    )
    arch: Arch = _network("textrnn-att", "The encoder.")
    cell: Literal["lstm", "gru", "rnn"] | None = _network(None, "For textrnn-att. Default: lstm.")
    layers: int | None = _network(None, "For textrnn-att. Default: 1.", min=1, max=8)
    bidirectional: bool | None = _network(
        None, "For textrnn-att. Default: both ways.", flag="--bidirectional/--unidirectional"
    )
    embedding_size: int | None = _network(None, _FROM_DATA, min=1, max=1024)
    hidden_size: int | None = _network(None, _FROM_DATA, min=1, max=1024)
    epochs: int | None = _network(None, _FROM_DATA, min=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        base, teacher, dev = (x is not None for x in (self.base, self.teacher, self.dev))
        if not isinstance(self.base, str | Path | None) or self.base == "":
            raise wrong_argument("base", '"auto", a name or a folder', self.base)
        if not isinstance(self.teacher, str | Path | Model | None) or self.teacher == "":
            raise wrong_argument("teacher", '"auto", a model, a name or a folder', self.teacher)
        parsed_targets(self.target_accuracy)
        recurrent = [f"--{x}" for x in ("bidirectional", "cell", "layers") if x in self.overrides()]
        if recurrent and self.arch != "textrnn-att":
            raise AttnserveError(f"{', '.join(recurrent)}: for --arch textrnn-att only.")
        if self.whole_base and not base:
            raise AttnserveError("--whole-base needs a base, such as --base auto.")
        if base and self.embedding_size:
            raise AttnserveError("--embedding-size does not go with --base, which has its own.")
        if dev and self.group_column is not None:
            raise AttnserveError("--dev is the split, so it does not go with --group-column.")
        if self.unlabelled is not None and not self.pretrained:
            raise AttnserveError(
                "--unlabelled needs --base auto, or for a small model, --teacher auto."
            )
        if teacher and base:
            raise AttnserveError(
                "--teacher makes a small model, so it does not go with --base. To choose the "
                "teacher's base, train it first, and give its file to --teacher."
            )
        if teacher and self.target_accuracy and not dev:
            raise AttnserveError(
                "--target-accuracy needs labelled rows that neither the student nor its teacher "
                "has seen. Give a file of them to --dev."
            )

    @property
    def pretrained(self) -> bool:
        return self.base is not None or self.teacher is not None

    def overrides(self) -> dict[str, Any]:
        """The hyperparameters that were given. Rules choose the others."""
        shape = ("arch", "cell", "layers", "bidirectional", "embedding_size", "hidden_size")
        names = (*shape, "epochs", "seed")
        return {name: value for name in names if (value := getattr(self, name)) is not None}
