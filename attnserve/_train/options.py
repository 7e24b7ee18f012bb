"""The options of `train` and `audit`. Each field is a keyword in Python, and a flag."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from attnserve._data.classes import CLASSES_IN_WORDS, Classes
from attnserve._data.examples import Data
from attnserve._data.options import Column, DataOptions, QuestionKeywords
from attnserve._data.unlabelled import Unlabelled
from attnserve._errors import AttnserveError
from attnserve._evaluate.abstaining import Accuracies, parsed_targets
from attnserve._model import Model
from attnserve._runtime.session import Device
from attnserve._system.arguments import wrong_argument
from attnserve._system.options import option

Arch = Literal["textrnn-att", "mixed-attention"]
Cell = Literal["lstm", "gru", "rnn"]

TEACHER_FILE = "teacher.onnx"  # which `teacher="auto"` leaves in the checkpoint folder

_network = partial(option, panel="Network")
_FROM_DATA = "Default: chosen from the data."


def checkpoint_beside(model: Path) -> Path:
    return model.with_suffix(".checkpoint")


class TrainingKeywords(QuestionKeywords, total=False):
    group_column: Column | None
    base: str | Path | None
    whole_base: bool
    teacher: str | Path | Model | None
    unlabelled: Unlabelled | None
    classes: Classes | None
    target_accuracy: Accuracies
    dev: Data | None
    seed: int
    device: Device
    resume: bool
    arch: Arch
    cell: Cell | None
    layers: int | None
    bidirectional: bool | None
    embedding_size: int | None
    hidden_size: int | None
    epochs: int | None


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(DataOptions):
    base: str | Path | None = option(
        None,
        "A pretrained encoder to fine-tune, which learns far more from few rows. Give auto, a "
        "folder, or a name on Hugging Face, which may end in @REVISION. Default: train from "
        "scratch.",
        flag_type=str | None,
        metavar="auto|NAME|FOLDER",
    )
    whole_base: bool = option(
        False,
        "Do not prune the pretrained encoder. The model is slower, and may catch more off-topic "
        "texts.",
    )
    teacher: str | Path | Model | None = option(
        None,
        "Train a fast model from scratch that imitates this one (distillation). Give a model, a "
        "Hugging Face classifier's name or folder, or auto, which first fine-tunes a teacher.",
        flag_type=str | None,
        metavar="auto|MODEL",
    )
    unlabelled: Unlabelled | None = option(
        None,
        "Texts without labels to learn from as well. It needs --base or --teacher.",
        in_python="Give paths, a DataFrame or strings.",
        flag_type=list[Path] | None,
        metavar="FILE",
    )
    classes: Classes | None = option(
        None,
        f"{CLASSES_IN_WORDS} With --base, it is enough to train a first model.",
        in_python="Or a list of names, or a dictionary of descriptions.",
        flag_type=Path | None,
        metavar="FILE",
    )
    target_accuracy: Accuracies = option(
        None,
        "The share of its answers that must be right, such as 0.9. The model gives the texts that "
        "it is less sure of to a person. A target that is out of reach is an error.",
        in_python="With several questions, a dictionary by their names.",
        flag_type=list[str] | None,
        metavar="[QUESTION=]SHARE",
    )
    dev: Data | None = option(
        None,
        "A validation set: labelled texts to measure and calibrate the model on, best from real "
        "traffic. Default: rows held out of the training data.",
        flag_type=Path | None,
        metavar="FILE",
    )
    seed: int = option(0, "The same seed gives the same model on one machine.", min=0, max=2**32)
    device: Device = option("auto", "Where to train. auto takes a GPU if one can be used.")
    resume: bool = option(
        False,
        "Fail unless there is an interrupted run to go on with. One is continued without this too.",
    )
    arch: Arch = _network("textrnn-att", "The attention network.")
    cell: Cell | None = _network(None, "The recurrent cell of textrnn-att. Default: lstm.")
    layers: int | None = _network(
        None, "The recurrent layers of textrnn-att. Default: 1.", min=1, max=8
    )
    bidirectional: bool | None = _network(
        None,
        "Whether textrnn-att reads a text in both directions. Default: it does.",
        flag="--bidirectional/--unidirectional",
    )
    embedding_size: int | None = _network(
        None, f"The size of a token's vector. {_FROM_DATA}", min=1, max=1024
    )
    hidden_size: int | None = _network(
        None, f"The size of the network's states. {_FROM_DATA}", min=1, max=1024
    )
    epochs: int | None = _network(None, f"The most passes over the rows. {_FROM_DATA}", min=1)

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
            raise AttnserveError(f"Give {', '.join(recurrent)} with --arch textrnn-att only.")
        if self.whole_base and not base:
            raise AttnserveError("--whole-base needs a pretrained encoder. Add --base auto.")
        if base and self.embedding_size:
            raise AttnserveError(
                "--embedding-size does not go with --base, since a pretrained encoder has a size "
                "of its own. Leave one of them out."
            )
        if dev and self.group_column is not None:
            raise AttnserveError(
                "--dev does not go with --group-column, since with --dev no training rows are "
                "held out. Leave one of them out."
            )
        if self.unlabelled is not None and not self.pretrained:
            raise AttnserveError(
                "--unlabelled needs --base auto, or for a fast model trained from scratch, "
                "--teacher auto."
            )
        if teacher and base:
            raise AttnserveError(
                "--teacher trains a model from scratch, so it does not go with --base. To choose "
                "the teacher's pretrained encoder, train the teacher first, and give its file to "
                "--teacher."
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
