"""Setting a run up: its rows, any base or teacher, its device, and its folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from attnserve._data.dataset import Dataset
from attnserve._data.several import is_path
from attnserve._errors import AttnserveError, first_line
from attnserve._evaluate.abstaining import targets_for
from attnserve._system.reporter import Reporter
from attnserve._train.options import TrainingOptions
from attnserve._train.read import read
from attnserve._train.teacher import Teacher, open_teacher
from attnserve._train.vectors import VECTORS_FOLDER
from attnserve._train.workspace import fingerprint, workspace
from attnserve.models._fit.device import choose_device, is_out_of_gpu_memory, run_isolated
from attnserve.models._fit.fine_tuning import Base
from attnserve.models._fit.rows import Rows

_T = TypeVar("_T")


@dataclass(frozen=True)
class Run:
    """What the steps work with, beside the rows."""

    options: TrainingOptions
    dataset: Dataset
    device: str
    base: Base | None  # the model's, or with `teacher="auto"` its teacher's
    teacher: Teacher | None  # one that was given
    folder: Path  # for what an interrupted run goes on from
    reporter: Reporter
    kept_vectors: tuple[Path, ...] = ()  # folders in which `label` and `suggest` may have left some
    cross_validate: bool = True  # or else, hold out only the rows that calibration needs


def carry_out(
    work: Callable[[Rows, Run], _T],
    sources: list[Any],
    options: TrainingOptions,
    unfinished: Path,
    reporter: Reporter,
    cross_validate: bool = True,
) -> _T:
    """Do the work on the best device that can, in a folder inside `unfinished`."""
    dataset, rows = read(sources, options, reporter)
    targets_for(options.target_accuracy, dataset.names)  # so that a wrong name shows at once
    beside = {Path(), *(Path(path).parent for path in filter(is_path, sources))}
    kept = tuple(folder / VECTORS_FOLDER for folder in sorted(beside))

    def on(device: str) -> _T:
        base = teacher = None
        if name := "auto" if options.teacher == "auto" else options.base:
            base = _load_base(name, rows.read.tolist(), reporter)
        elif options.teacher:
            teacher = open_teacher(options.teacher, rows, device, reporter)
        source = base and (base.source, options.whole_base)
        models = bool(options.base), source, teacher and teacher.revision
        folder = unfinished / fingerprint(rows, models, options.overrides())
        with workspace(folder, options.resume, reporter):
            run = Run(
                options, dataset, device, base, teacher, folder, reporter, kept, cross_validate
            )
            return work(rows, run)

    device = choose_device(options.device, reporter)
    try:
        return run_isolated(device, partial(on, device), reporter.cancel)
    except RuntimeError as error:
        if device == "cpu" or not is_out_of_gpu_memory(error):
            raise
        cause = f"The GPU ran out of memory ({first_line(error)[:100]})."
    if options.device == "cuda":
        fix = "Free some, or use --device cpu. What was done is kept."
        raise AttnserveError(f"{cause} {fix}", "no_cuda")
    reporter.warn(f"{cause} Training goes on with the CPU.")
    return run_isolated("cpu", partial(on, "cpu"), reporter.cancel)


def _load_base(name: str | Path, texts: list[str], reporter: Reporter) -> Base:
    import onnxscript  # noqa: F401 (export needs it, and its absence must show before training)

    from attnserve.export._tracing import check_exportable
    from attnserve.models._pretrained.base import load_base

    base = load_base(name, texts, reporter)
    check_exportable(base.embedding, base.inputs)
    return base
