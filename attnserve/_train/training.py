"""`attnserve.train`: read the data, learn, and write the model with its checkpoint."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Unpack

from attnserve._data.examples import Data
from attnserve._data.several import sources_in
from attnserve._errors import AttnserveError
from attnserve._model import UNSAVED, Model
from attnserve._runtime.loading import open_content, open_predictor
from attnserve._runtime.session import Runtime
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._system.arguments import file_to_write
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter
from attnserve._train.options import TrainingKeywords, TrainingOptions, checkpoint_beside


class TrainedModel(Model):
    """What `train` returns: a `Model` on the CPU, and an account of its training.

    Attributes:
        verdict: Its held-out accuracy and other figures, measured on rows that it had not learned
            from. None if nothing could be measured, such as when each class had one row, or a
            teacher may have learned from them all. `warnings` then says why.
        verdicts: The same for each question, by its name. `verdict` is the first one's.
        teacher: Its teacher's `name`, and their `agreement`: the share of held-out texts to which
            both give the same answer. None without a teacher.
        warnings: What in the data was skipped, guessed at or likely to spoil the model.
        rows: How many labelled rows it learned from.
        median_tokens: The median length of their texts, in tokens.
        path: The model file, or None if `train` had no `out`.
        checkpoint: The folder from which `attnserve export` makes that file again, or None.
    """

    warnings: list[str]
    path: Path | None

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
    def checkpoint(self) -> Path | None:
        return self.path and checkpoint_beside(self.path)


@public(TrainingOptions)
def train(
    data: Data | None = None,
    out: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[TrainingKeywords],
) -> TrainedModel:
    """Train a model on labelled texts. Needs the `train` extra.

    By default the model is trained from scratch. With `base`, a pretrained encoder is fine-tuned,
    which learns far more from few rows, and needs the `pretrained` extra.

    Args:
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs. Or a list
            of paths and DataFrames: where two have one text, the later label counts. With
            `classes`, it may be left out.
        out: The `.onnx` file to write. Its checkpoint is left beside it, and an interrupted run
            goes on from there. Without it, nothing is written until you call the model's `save`.
        progress: Called often, from the training thread, with the step's name and the share done.
    """
    settings, reporter = TrainingOptions(**options), Reporter(progress)
    if isinstance(out, list | tuple) or hasattr(out, "shape"):
        raise AttnserveError("Give the texts and the labels as one argument: zip(texts, labels).")
    path = None if out is None else file_to_write("--out", out, ".onnx")
    return trained(data, path, settings, reporter)


def trained(
    data: Data | None,
    path: Path | None,
    options: TrainingOptions,
    reporter: Reporter,
    cross_validate: bool = True,
) -> TrainedModel:
    """Unless it is to `cross_validate`, it holds out only the rows that calibration needs."""
    # Late, so that `import attnserve` and serving need no training extra.
    from attnserve._train import pipeline, run, workspace

    sources = [] if data is None else sources_in(data)
    if path:
        with workspace.exclusive(path):
            work, folder = partial(pipeline.learn_and_write, path), checkpoint_beside(path)
            run.carry_out(work, sources, options, folder / "unfinished", reporter, cross_validate)
            model = TrainedModel(open_predictor(path, "cpu"))
    elif options.resume:
        raise AttnserveError("--resume needs the --out of the interrupted run.")
    else:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, "unfinished")
            content = run.carry_out(
                pipeline.learn_in_memory, sources, options, folder, reporter, cross_validate
            )
        model = TrainedModel(open_content(content, UNSAVED, Runtime("cpu")))
    model.warnings, model.path = reporter.warnings, path
    return model
