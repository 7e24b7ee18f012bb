"""`attnserve.teach`: corrections and changes of the classes, without torch or the old rows."""

import json
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from attnserve._data.classes import Classes, load_classes
from attnserve._data.examples import Data
from attnserve._data.options import DataOptions, QuestionKeywords
from attnserve._data.several import sources_in
from attnserve._errors import AttnserveError
from attnserve._evaluate.abstaining import Accuracies, parsed_targets
from attnserve._evaluate.calibrate import targets_of
from attnserve._evaluate.judged_rows import loaded
from attnserve._evaluate.overlap import has_seen
from attnserve._model import UNSAVED, Model
from attnserve._runtime.card import Card
from attnserve._runtime.loading import open_content
from attnserve._runtime.model_file import CARD_KEY, check_whole, metadata_in, with_card
from attnserve._runtime.session import Device
from attnserve._runtime.verdict import Abstentions, Verdict
from attnserve._system.arguments import file_to_write
from attnserve._system.files import one_at_a_time, write_whole
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter
from attnserve._teach.account import Taught
from attnserve._teach.gate import judged_and_calibrated
from attnserve._teach.lesson import Tutor
from attnserve._teach.plan import plans_for

_COMPARED = 20  # of the latest lessons, since old ones lose their digests


class TaughtModel(Model):
    """What `teach` returns: a `Model`, and an account of what changed.

    Attributes:
        taught: What was learned and what changed, for the first question that was changed.
        taught_by_question: The same for each question that was changed, by its name.
        verdict: Its measured accuracy and other figures, as in `taught`. None unless there were
            `dev` rows, or only names have changed.
        warnings: What in the data was skipped or guessed at, and when to train anew.
        path: The model file, or None if `teach` had no `out`.
    """

    taught_by_question: dict[str, Taught]
    warnings: list[str]
    path: Path | None

    @property
    def taught(self) -> Taught:
        return next(iter(self.taught_by_question.values()))

    @property
    def verdict(self) -> Verdict | None:
        return self.taught.verdict


@public(DataOptions)
def teach(
    model: Model | str | Path,
    data: Data | None = None,
    out: str | Path | None = None,
    *,
    classes: Classes | None = None,
    dev: Data | None = None,
    target_accuracy: Accuracies = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Unpack[QuestionKeywords],
) -> TaughtModel:
    """Teach a model corrections and new classes, or rename, merge and remove classes, in seconds.

    It needs neither PyTorch nor the rows that the model was trained on. It suits a fine-tuned model
    best: a model trained from scratch cannot learn new words. A model file of formats 1 to 3 can
    only have its classes renamed.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: Texts with their right labels, as in `train`. A label that the model lacks is a new
            class. Rows of its abstain label, or else of "other", are off-topic.
        out: The `.onnx` file to write. It may be the model's own. Without it, nothing is written.
        classes: New classes of the first question: a file as in `train`, a list of names, or
            descriptions by name. Those that the model has already are skipped.
        dev: Labelled texts drawn at random from the traffic. The new model is calibrated on them,
            and is not written if it is worse than the old one beyond chance.
        target_accuracy: With `dev`, as in `calibrate`.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
        rename: New names by the old ones. A name that the model has already merges two classes.
        remove: Classes to take away. Their texts then go to a person.
    """
    if parsed_targets(target_accuracy) and dev is None:
        raise AttnserveError("--target-accuracy needs rows to measure the model on. Give --dev.")
    reporter = Reporter(progress)
    path = None if out is None else file_to_write("--out", out, ".onnx")
    given, sources = DataOptions(**options), [] if data is None else sources_in(data)
    if any(isinstance(x, str | Path) and str(x).lower().endswith(".onnx") for x in sources):
        raise AttnserveError("A model is given as data. The model comes first, and then the rows.")
    listed = {} if classes is None else load_classes(classes, reporter, fewest=1)
    with one_at_a_time(path) if path else nullcontext():
        old = loaded("model", model, device)._predictor
        targets = targets_of(old.card, target_accuracy, given)
        plans = plans_for(old.card, sources, listed, given.reading(), reporter)
        if not any(plan.needs_fitting or plan.changes.renamed for plan in plans):
            if listed or given.rename or given.remove:
                raise AttnserveError(
                    "There is nothing to teach: the model has that change already."
                )
            raise AttnserveError(
                "There is nothing to teach. Give a file of labelled texts, new --classes, or a "
                "class to --rename or --remove."
            )
        tutor, sides = Tutor(old, plans, reporter), dict[int, tuple[Abstentions, Abstentions]]()
        new = open_content(content := tutor.taught(), path or UNSAVED, old.runtime)
        texts = [text for plan in plans for text in plan.examples.texts]
        if dev is not None:
            card, sides = judged_and_calibrated(old, new, texts, dev, targets, given, reporter)
            new = open_content(content := with_card(content, card), new.source, old.runtime)
        accounts = tutor.accounts(new)
        if path:
            _warn_of_lost_lessons(path, new.card, texts, reporter)
            write_whole(path, content)

    _warn_of_many_rows(new.card, reporter)
    found, heads = TaughtModel(new), new.card.heads
    found.taught_by_question = {}
    for index, own in accounts.items():
        before, uncalibrated = sides.get(index, (None, None))
        own = replace(own, verdict=heads[index].verdict, before=before, uncalibrated=uncalibrated)
        found.taught_by_question[heads[index].name] = own
    found.warnings, found.path = reporter.warnings, path
    return found


def _warn_of_lost_lessons(path: Path, new: Card, texts: list[str], reporter: Reporter) -> None:
    content = path.read_bytes() if path.is_file() else b""
    with suppress(AttnserveError):  # it is no model
        check_whole(content, path)
        replaced = Card.from_json(json.loads(metadata_in(content)[CARD_KEY]), path)
        kept = {head.name: head.lessons for head in new.heads}
        lost = (
            x
            for own in replaced.heads
            for x in own.lessons[-_COMPARED:]
            if x not in kept.get(own.name, [])
        )
        # A record that has grown is taught anew, and holds all of its earlier lesson.
        if any(x.rows > len(texts) or not has_seen(x.texts_digest, x.rows, texts) for x in lost):
            reporter.warn(
                f"The earlier {path} had lessons that this model lacks. To add to a taught "
                "model, give that one as the model to teach."
            )


def _warn_of_many_rows(card: Card, reporter: Reporter) -> None:
    taught = max(sum(lesson.rows for lesson in head.lessons) for head in card.heads)
    if taught > card.training.rows:
        reporter.warn(
            f"This model has now been taught {taught:,} rows, and was trained on "
            f"{card.training.rows:,}. `attnserve train` with all of them would learn more."
        )
