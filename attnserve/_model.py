"""A loaded model, for use from Python."""

from collections.abc import Iterable
from pathlib import Path

from attnserve._classify.job import Job, Options
from attnserve._errors import AttnserveError
from attnserve._explain.job import Depth, ExplainJob
from attnserve._result import Explanation, Result, typed_fields
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Device


class Model:
    """Made by `load`. Threads may share one."""

    def __init__(self, _predictor: Predictor) -> None:
        self._predictor = _predictor
        self.name: str = _predictor.name
        self.version: str = _predictor.version
        self.labels: tuple[str, ...] = tuple(_predictor.card.labels)
        self.device: str = _predictor.device

    def classify(
        self,
        text: str,
        *,
        top_k: int = 5,
        explain: bool = True,
        target: str | None = None,
        versus: str | None = None,
    ) -> Result:
        """Contributions speak for `target` (by default the predicted label), against `versus`."""
        if not isinstance(text, str):
            raise AttnserveError("text must be a string. For a list, call classify_many.")
        return self._run(text, Options(top_k, explain, target, versus))[0]

    def classify_many(
        self,
        texts: Iterable[str],
        *,
        top_k: int = 5,
        explain: bool = True,
        target: str | None = None,
        versus: str | None = None,
    ) -> list[Result]:
        """One result a text, in order. Batching makes this faster than a loop over `classify`."""
        if isinstance(texts, str):
            raise AttnserveError("texts must be a list. For one text, call classify.")
        return self._run(list(texts), Options(top_k, explain, target, versus))

    def explain(
        self,
        text: str,
        *,
        top_k: int = 5,
        target: str | None = None,
        versus: str | None = None,
        phrases: int = 5,
        occlusion: bool = False,
        matrices: bool = False,
    ) -> Explanation:
        """The result with its top `phrases` for and against, and on request more."""
        options, depth = Options(top_k, True, target, versus), Depth(phrases, occlusion, matrices)
        return Explanation(**typed_fields(ExplainJob(self._predictor, text, options, depth).run()))

    def _run(self, texts: str | list[str], options: Options) -> list[Result]:
        job = Job(self._predictor, texts, options)
        return [Result(**typed_fields(reply)) for reply in job.run()]


def load(model: str | Path, *, device: Device = "auto") -> Model:
    """Open a model file, or a built-in model by its name."""
    return Model(open_predictor(model, device))
