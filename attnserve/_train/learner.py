"""Training with any base or teacher, which is loaded once. Importing this loads torch."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, first_line
from attnserve._evaluate.scores import Verdict
from attnserve._model import Model
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN
from attnserve._runtime.session import Device
from attnserve._system.arguments import user_errors
from attnserve._system.reporter import Reporter
from attnserve._train.inputs import Inputs
from attnserve._train.options import TEACHER_FILE, TrainingOptions
from attnserve.export._export import export
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._hyperparameters import check_choices
from attnserve.models._training.device import choose_device, is_out_of_gpu_memory, run_isolated
from attnserve.models._training.distillation import Lessons, train_student
from attnserve.models._training.fine_tuning import Base
from attnserve.models._training.procedure import Setup, check_labels, train_checkpoint
from attnserve.models._training.teacher import Teacher


class Learner:
    def __init__(self, inputs: Inputs, options: TrainingOptions, reporter: Reporter) -> None:
        self._inputs, self._options, self._reporter = inputs, options, reporter
        base, teacher, examples = options.base, options.teacher, inputs.examples
        check_labels(examples, inputs.dev, base is not None or teacher is not None)
        check_choices(options.choices(), base is not None)
        self._use(choose_device(options.device, reporter))
        if self.teacher:
            self.teacher.check_fits(examples.classes, examples.multi_label)
        base = "auto" if teacher == "auto" else base
        self._base = None if base is None else _load_base(base, examples.texts, reporter)

    def _use(self, device: str) -> None:
        self._device, name = device, self._options.teacher
        self._teachers_device: Device = "cpu" if device == "cpu" else "auto"
        self.teacher: Teacher | None = None
        if name is not None and name != "auto":
            self.teacher = self._open_teacher(name, self._reporter)

    def learn(
        self, examples: Examples, folder: Path, reporter: Reporter, measured: bool = True
    ) -> tuple[Checkpoint, Verdict | None]:
        """From all of the labelled rows, or a part. `folder` keeps what a resumed run needs."""
        options = self._options
        setup = Setup(options.choices(), self._device, folder, options.resume, reporter)
        setup = replace(setup, target_accuracy=options.target_accuracy, measured=measured)
        try:
            return self._learn(examples, setup)
        except RuntimeError as error:
            if self._device == "cpu" or not is_out_of_gpu_memory(error):
                raise
            cause = f"The GPU ran out of memory ({first_line(error)[:100]})."
        if options.device == "cuda":
            fix = "Free some, or use --device cpu. --resume keeps what was done."
            raise AttnserveError(f"{cause} {fix}", "no_cuda")
        self._reporter.warn(f"{cause} Training goes on with the CPU.")
        self._use("cpu")
        return self._learn(examples, replace(setup, device="cpu", resume=True))

    def _learn(self, examples: Examples, setup: Setup) -> tuple[Checkpoint, Verdict | None]:
        options, dev = self._options, self._inputs.dev
        if options.teacher is None:
            return train_checkpoint(examples, dev, self._base, setup)
        teacher = self.teacher or partial(self._new_teacher, examples, setup)
        return train_student(examples, dev, Lessons(teacher, self._inputs.unlabelled), setup)

    def _open_teacher(self, name: str | Path | Model, reporter: Reporter) -> Teacher:
        if isinstance(name, Model):
            return Teacher.from_predictor(name._predictor)
        if name in BUILT_IN or Path(name).suffix.lower() == ".onnx" or Path(name).is_file():
            return Teacher.from_predictor(open_predictor(name, self._teachers_device))
        from attnserve.models._pretrained.teacher import load_teacher  # late: it needs the extra

        return load_teacher(name, self._device, reporter)

    def _new_teacher(self, examples: Examples, setup: Setup, folder: Path) -> Teacher:
        """Trained in the student's state folder, so it is there only if the run is resumed."""
        if not (path := folder / TEACHER_FILE).exists():
            setup.reporter.info("Training the teacher first.")
            state = folder / "teacher"
            choices = {name: setup.choices[name] for name in ("seed", "multi_label")}
            choices["arch"] = "textrnn-att"
            own = replace(
                setup, choices=choices, folder=state, resume=state.exists(), target_accuracy=None
            )
            checkpoint, _ = train_checkpoint(examples, self._inputs.dev, self._base, own)
            write_model(checkpoint, path, setup.reporter)
        predictor = open_predictor(path, self._teachers_device)
        return replace(
            Teacher.from_predictor(predictor), accuracy=predictor.card.scores.get("accuracy")
        )


def write_model(checkpoint: Checkpoint, path: Path, reporter: Reporter) -> None:
    reporter.progress("Exporting and verifying", 0, None)
    checkpoint.save(folder := path.with_suffix(".checkpoint"))  # first, so that no training is lost
    try:
        with user_errors():
            export(checkpoint, path)
    except AttnserveError as error:
        message = f"{error} The training is saved in {folder}, for `attnserve export`."
        raise AttnserveError(message, error.code) from error


def _load_base(name: str | Path, texts: list[str], reporter: Reporter) -> Base:
    import onnxscript  # noqa: F401 (export needs it, and its absence must show before training)

    from attnserve.export._base import check_exportable
    from attnserve.models._pretrained.base import load_base

    def load() -> Base:
        base = load_base(name, texts, reporter)
        check_exportable(base.embedding, base.inputs.longest)
        return base

    return run_isolated("cpu", load, reporter.cancel)
