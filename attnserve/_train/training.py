"""`attnserve.train`: read the data, train, save the checkpoint, export, load."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

from attnserve._data.examples import Data
from attnserve._data.table import Column, Columns
from attnserve._data.unlabelled import Unlabelled
from attnserve._evaluate.scores import Teaching, Verdict
from attnserve._model import Model
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.session import Device
from attnserve._system.arguments import file_to_write, user_errors
from attnserve._system.reporter import Progress, Reporter
from attnserve._train.inputs import read_inputs
from attnserve._train.options import TEACHER_FILE, Arch, Cell, TrainingOptions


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
    multi_label: bool = False,
    target_accuracy: float | None = None,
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
    text_column: Columns | None = None,
    label_column: Columns | None = None,
    label_separator: str | None = None,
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
        multi_label: A text has any number of labels: a list, a cell that is split, several label
            columns, or columns of 0 and 1.
        target_accuracy: Store the lowest score threshold at which held-out answers were at least
            this accurate. Under it, the model abstains.
        dev: Labelled texts to choose the epoch and calibrate on. Default: held-out rows of `data`.
        seed: The same seed gives the same model.
        device: Where to train. "auto" takes a GPU if one can be used.
        resume: Continue an interrupted run that had the same data and arguments.
        arch: The encoder.
        cell, layers, bidirectional: For "textrnn-att". Default: one LSTM layer, both ways.
        embedding_size, hidden_size, epochs: Default: chosen from the data.
        text_column, label_column: A name, or a number from 1. Several text columns are joined.
            Default: chosen by the columns' names and contents.
        label_separator: What stands between the labels in a cell. Default: found from the cells.
        group_column: Rows that share its value stay on one side of the split.
        encoding, separator, header, sheet: How to read a file. Default: found from its contents.
        progress: Called often, from the training thread, with the step's name and the share done.

    Raises:
        AttnserveError: For an argument, data or a file that cannot be used, or a missing extra.
    """
    given = locals()
    options = TrainingOptions(
        **{field.name: given[field.name] for field in fields(TrainingOptions)}
    )
    reporter, path = Reporter(progress), file_to_write("--out", out, ".onnx")
    inputs = read_inputs(data, options, reporter)

    # Late, so that `import attnserve` and serving never load torch.
    from attnserve._train.learner import Learner, write_model

    folder = path.with_suffix(".checkpoint")
    state = folder / "unfinished"
    checkpoint, verdict = Learner(inputs, options, reporter).learn(inputs.examples, state, reporter)
    write_model(checkpoint, path, reporter)
    if teacher == "auto":
        (state / TEACHER_FILE).replace(folder / TEACHER_FILE)
    shutil.rmtree(state)

    model = TrainedModel(open_predictor(path, "cpu"))
    model.verdict, model.warnings = verdict, reporter.warnings
    model.path, model.checkpoint = path, folder
    return model
