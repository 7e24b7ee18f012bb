"""A loaded model, for use from Python."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from attnserve._classify.job import Job, classify
from attnserve._classify.options import Options, check_text
from attnserve._classify.work import finish
from attnserve._data.examples import Data
from attnserve._errors import AttnserveError
from attnserve._explain.job import ExplainOptions, check_explainable, explanation
from attnserve._result import Explanation, Result, typed_fields
from attnserve._runtime.loading import open_content, open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Device
from attnserve._similar.examples import ExampleTexts
from attnserve._system.arguments import file_to_write, many_texts, wrong_argument
from attnserve._system.files import write_whole
from attnserve._system.public import public
from attnserve._system.reporter import Reporter

UNSAVED = Path("model.onnx")  # what messages call a model that has no file yet


class Model:
    """A classifier, made by `load` or `train`.

    Threads may share one. It can also be pickled, as multiprocessing, Spark and Ray do: the copy
    carries the model file's bytes, and so needs no access to the file.

    Attributes:
        name: The file's stem, or "model" if it was made without a file.
        version: A hash of the file.
        questions: By the name of each question that it answers, the labels. Ordered levels stand
            in their order. The attributes from `labels` to `min_score` are the first question's.
        labels: The classes that it chooses between.
        multi_label: Whether a text can have any number of them.
        abstain_label: The label of the texts that it was taught to give to a person, if any.
        target_accuracy: The accuracy that its answers are meant to reach, if one was stored.
        min_score: If so, the lowest score that it ever answers with. Most texts need more, so do
            not pass it to `classify`.
        device: Where it really runs: "cpu" or "cuda".
    """

    def __init__(self, _predictor: Predictor) -> None:
        self._predictor = _predictor
        self._examples: ExampleTexts | None = None
        self.name: str = _predictor.name
        self.version: str = _predictor.version
        heads = _predictor.card.heads
        self.questions: dict[str, tuple[str, ...]] = {x.name: tuple(x.labels) for x in heads}
        self.labels: tuple[str, ...] = tuple(heads[0].labels)
        self.multi_label: bool = heads[0].question.multi_label
        self.abstain_label: str | None = heads[0].decision.abstain_label
        self.target_accuracy: float | None = heads[0].decision.target_accuracy
        self.min_score: float | None = heads[0].decision.min_score
        self.device: str = _predictor.device

    def __repr__(self) -> str:
        return f"<Model {self.name!r}, version {self.version}, {len(self.labels):,} labels>"

    def __getstate__(self) -> tuple[Any, ...]:
        predictor = self._predictor
        kept = {x: value for x, value in vars(self).items() if x not in ("_predictor", "device")}
        return predictor.content, predictor.source, replace(predictor.runtime, threads=0), kept

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Model.__init__(self, open_content(*state[:-1]))
        vars(self).update(state[-1])

    @public()
    def save(self, path: str | Path) -> Path:
        """Write the model as one file, which `load` and `attnserve serve` open.

        Args:
            path: It ends in `.onnx`. Its stem will be the model's name.
        """
        write_whole(file := file_to_write("path", path, ".onnx"), self._predictor.content)
        return file

    @public()
    def classify(
        self,
        text: str,
        *,
        top_k: int = 5,
        explain: bool = True,
        target: str | None = None,
        versus: str | None = None,
        min_score: float | None = None,
        question: str | None = None,
        similar: int = 0,
    ) -> Result:
        """The class of one text, and why.

        Args:
            text: Of any length. It is read whole.
            top_k: How many `scores` the result has.
            explain: Whether the result has `tokens`.
            target: The label that contributions speak for. By default, the predicted one.
            versus: A label to contrast `target` with: why this, and not that?
            min_score: Under this score, `abstain` is "unsure". By default, the model's own.
            question: The one that all fields but `answers` are about. By default, the first.
            similar: How many of the `examples` that `load` was given to look up.
        """
        if not isinstance(text, str):
            raise AttnserveError("text must be a string. For a list, call classify_many.")
        check_text(text)
        options = Options(
            top_k, explain, target, versus, min_score, question, similar, self._examples
        )
        [reply] = classify(self._predictor, [text], options)
        return Result(**typed_fields(reply))

    @public()
    def classify_many(
        self,
        texts: Iterable[str],
        *,
        top_k: int = 5,
        explain: bool = True,
        target: str | None = None,
        versus: str | None = None,
        min_score: float | None = None,
        question: str | None = None,
        similar: int = 0,
    ) -> list[Result]:
        """One result a text, in order. Batching makes this faster than a loop over `classify`.

        Args:
            texts: A list, a DataFrame's column, or any other iterable of strings.
            top_k: How many `scores` each result has.
            explain: Whether the results have `tokens`.
            target: The label that contributions speak for. By default, each predicted one.
            versus: A label to contrast `target` with.
            min_score: Under this score, `abstain` is "unsure". By default, the model's own.
            question: The one that all fields but `answers` are about. By default, the first.
            similar: How many of the `examples` that `load` was given to look up.
        """
        if isinstance(texts, str):
            raise AttnserveError("texts must be a list. For one text, call classify.")
        options = Options(
            top_k, explain, target, versus, min_score, question, similar, self._examples
        )
        replies = classify(self._predictor, many_texts("texts", texts), options)
        return [Result(**typed_fields(reply)) for reply in replies]

    @public()
    def explain(
        self,
        text: str,
        *,
        top_k: int = 5,
        target: str | None = None,
        versus: str | None = None,
        min_score: float | None = None,
        question: str | None = None,
        similar: int = 0,
        phrases: int = 5,
        occlusion: bool = False,
        matrices: bool = False,
    ) -> Explanation:
        """One text's result in depth.

        Args:
            text: Of any length, but see `occlusion` and `matrices`.
            top_k: How many `scores` the result has.
            target: The label to explain. By default, the predicted one.
            versus: A label to contrast `target` with.
            min_score: Under this score, `abstain` is "unsure". By default, the model's own.
            question: The one that all fields but `answers` are about. By default, the first.
            similar: How many of the `examples` that `load` was given to look up.
            phrases: How many phrases to give for `target`, and how many against.
            occlusion: Also run the text without each token in turn. For up to 4,000 tokens.
            matrices: Also give mixed attention's matrices. For a text of one window.
        """
        check_text(text)
        options = Options(top_k, True, target, versus, min_score, question, similar, self._examples)
        job = Job(self._predictor, [text], options)
        finish(job.read())
        check_explainable(job, asked := ExplainOptions(phrases, occlusion, matrices))
        reply = finish(explanation(job, finish(job.run()), text, asked))
        return Explanation(**typed_fields(reply))


@public()
def load(model: str | Path, *, device: Device = "auto", examples: Data | None = None) -> Model:
    """Open a model.

    Args:
        model: The path of an .onnx file that `train` wrote, or the name of a built-in model.
        device: "cpu", "cuda", or "auto", which takes a GPU if one can be used.
        examples: Labelled texts for `similar` to choose from, given as to `train`.

    Raises:
        AttnserveError: The file is missing, damaged or too new, or the device cannot be used.
    """
    if not isinstance(model, str | os.PathLike):
        raise wrong_argument("model", "a path or a built-in model's name", model)
    opened = Model(predictor := open_predictor(model, device))
    if examples is not None:
        opened._examples = ExampleTexts(examples, predictor.card, Reporter())
    return opened
