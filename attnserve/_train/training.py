"""`attnserve.train`: read the data, learn, and write the model with its checkpoint."""

from functools import partial
from pathlib import Path
from typing import Any

from attnserve._data.examples import Data
from attnserve._data.several import sources_in
from attnserve._model import Model
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._system.arguments import file_to_write, user_errors
from attnserve._system.reporter import Progress, Reporter
from attnserve._train.options import TrainingOptions


class TrainedModel(Model):
    """What `train` returns: a `Model` on the CPU, and an account of its training.

    Attributes:
        verdict: Its scores on rows that it had not learned from. None if nothing could be
            measured: each class had one row, or a teacher may have learned from them all.
        verdicts: The same for each question, by its name. `verdict` is the first one's.
        teacher: Its teacher's `name`, and their `agreement`. None without a teacher.
        warnings: What in the data was skipped, guessed at or likely to spoil the model.
        rows: How many labelled rows it learned from.
        median_tokens: The length of a typical one.
        path: The model file.
        checkpoint: The folder from which `attnserve export` makes that file again.
    """

    warnings: list[str]

    @property
    def verdict(self) -> Verdict | None:
        return self._predictor.card.heads[0].verdict

    @property
    def verdicts(self) -> dict[str, Verdict | None]:
        return {head.name: head.verdict for head in self._predictor.card.heads}

    @property
    def teacher(self) -> Teaching | None:
        return self._predictor.card.heads[0].teacher

    @property
    def rows(self) -> int:
        return self._predictor.card.training.rows

    @property
    def median_tokens(self) -> int:
        return self._predictor.card.training.median_tokens

    @property
    def path(self) -> Path:
        return self._predictor.source

    @property
    def checkpoint(self) -> Path:
        return self.path.with_suffix(".checkpoint")


@user_errors()
def train(
    data: Data | None = None,
    out: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> TrainedModel:
    """Train a model on labelled texts, and write it as one verified file. Needs the `train` extra.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`. A mistake in an
    argument, the data or a file raises `AttnserveError`.

    Args:
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs. Or a list
            of paths and DataFrames: where two have one text, the later label counts. With
            `classes`, it may be left out.
        out: The `.onnx` file to write. Its checkpoint is left beside it.
        progress: Called often, from the training thread, with the step's name and the share done.
        options: Any of the following, which are also the command's flags.
    """
    settings, reporter = TrainingOptions(**options), Reporter(progress)
    path = file_to_write("--out", out, ".onnx")

    # Late, so that `import attnserve` and serving need no training extra.
    from attnserve._train import pipeline, run, workspace

    with workspace.exclusive(path):
        work, folder = partial(pipeline.learn_and_write, path), path.with_suffix(".checkpoint")
        sources = [] if data is None else sources_in(data)
        run.carry_out(work, sources, settings, folder / "unfinished", reporter)
        model = TrainedModel(open_predictor(path, "cpu"))
    model.warnings = reporter.warnings
    return model


train.__doc__ = f"{(train.__doc__ or '').rstrip()}\n{TrainingOptions.describe()}\n"
