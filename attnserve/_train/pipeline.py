"""From a table of rows to a checkpoint: the one sequence of steps. Importing this loads torch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

from attnserve._data.classes import class_names
from attnserve._data.unlabelled import sample_of
from attnserve._errors import AttnserveError
from attnserve._evaluate.overlap import digests_of
from attnserve._model import UNSAVED
from attnserve._runtime.card import Card, Head, Training
from attnserve._runtime.model_file import SUMMARIES_KEY, with_metadata
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.verdict import Teaching
from attnserve._system.files import replacing
from attnserve._system.reporter import Reporter
from attnserve._teach.summary import stored, summarised
from attnserve._text.tokenizer import is_blank
from attnserve._train.class_names import with_class_names
from attnserve._train.examine import examine
from attnserve._train.fit import MakeTrainer, Outcome, fit
from attnserve._train.judge import Judgement, judge
from attnserve._train.options import TEACHER_FILE, TrainingOptions, checkpoint_beside
from attnserve._train.pruning import pruned
from attnserve._train.read import with_labels_masked
from attnserve._train.run import Run
from attnserve._train.self_training import self_trained
from attnserve._train.soft_labels import with_soft_labels, with_spans
from attnserve._train.split import split
from attnserve._train.teacher import Teacher, open_teacher, sample
from attnserve._train.tfidf import opening_decides
from attnserve.export._export import export, verified
from attnserve.models import _hyperparameters as rules
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.fine_tuning import Base, FineTuner
from attnserve.models._fit.from_scratch import ScratchTrainer
from attnserve.models._fit.rows import Role, Rows

_CHECKED_TEXTS, _CHECKED_CHARACTERS = 64, 400
_SUMMARISED_TEXTS, _TEXTS_A_CLASS = 1000, 5
_SUMMARISED_LOGITS = 20_000_000  # which bounds the memory where there are thousands of labels
_SUMMARISED_TOKENS = 100_000  # which take a base about half a minute on one core


def learn(rows: Rows, run: Run, measured: bool = True) -> Checkpoint:
    """Unless it is `measured`, only dev rows are held out, and there is no verdict."""
    options, reporter, teacher = run.options, run.reporter, run.teacher
    if options.teacher == "auto":
        teacher = _new_teacher(rows, run, measured)
    if teacher:
        rows = with_soft_labels(with_spans(rows, options.seed), teacher, run.folder, reporter)
    pool = rows[rows.role == Role.UNLABELLED]
    if options.base:
        rows = rows[rows.role != Role.UNLABELLED]
    hparams = _recipe(rows, run)
    if hparams.class_names:
        rows = with_class_names(rows)
    folds = split(rows, options, measured, reporter, run.cross_validate)
    base = run.base if options.base else None
    if base and not options.whole_base:
        base = pruned(base, rows + pool, folds, run.device, reporter) or base

    tuned = " and the pretrained encoder" if base else ""
    reporter.info(f"Training {hparams.arch}{tuned} on {run.device}.")
    masked = [with_labels_masked(own) if measured else None for own in rows.by_question]
    further = partial(examine, rows, masked, bool(options.base))

    def fitting(learned: list[Rows], later: Sequence[Rows] = ()) -> Outcome:
        own, make = _trainer(hparams, base, learned[-1], run)
        more = own.epochs * sum(map(own.work_an_epoch, later))
        return fit(rows, folds, learned, make, own, further, run.folder, reporter, more)

    if base and measured and len(pool):
        outcome = self_trained(pool, rows, folds, fitting, run)
    else:
        outcome = fitting(list(map(rows.apart_from, folds.runs)))
    kept, judgements = outcome.keep(), judge(rows, folds, outcome, run, measured)

    heads, dev = [], rows.having(Role.DEV).text.tolist()
    taught = _teaching(teacher, rows[folds.held_out], judgements, run) if teacher else repeat(None)
    networks, each = kept.classifier.each_head(), run.dataset.by_question
    for network, share, judged, examples, teaching in zip(
        networks, outcome.shares, judgements, each, taught, strict=False
    ):
        head = Head(
            judged.decision,
            judged.verdict,
            *judged.calibration[:2],
            learned_abstaining=network.learns_abstaining,
            linear_size=network.linear.stop - (network.linear.start or 0),
            linear_share=share if network.linear.stop else None,
            label_columns=examples.label_columns,
            named=bool(examples.question.flag),
            calibration_digest=digests_of(dev) if dev else None,
            teacher=teaching,
            usual=judged.usual,
        )
        heads.append(head)
    labelled = outcome.learned.having(Role.LABELLED)
    training = Training(
        rows=len(labelled),
        best_epoch=outcome.epochs,
        median_tokens=int(np.median(labelled.lengths)),
        text_columns=run.dataset.by_question[0].text_columns,
        texts_digest=digests_of(labelled.text.tolist()),
        recipe=outcome.hparams.recipe(),
    )
    card = Card(heads, replace(hparams.architecture(), base=base and base.source), training)
    return Checkpoint(kept.classifier, kept.vocabulary, card)


def learn_and_write(path: Path, rows: Rows, run: Run) -> None:
    """An older model and its checkpoint stay until their successors are verified and on disk."""
    try:
        checkpoint, folder = learn(rows, run), checkpoint_beside(path)
    except AttnserveError as error:
        if error.code != "unreachable_target":
            raise
        kept = (
            "The training is kept: the same command with another target, or none, goes on from it."
        )
        raise AttnserveError(f"{error} {kept}", error.code) from error
    try:
        content, checkpoint = _exported(checkpoint, rows, path, run.reporter)
    except AttnserveError as error:
        checkpoint.save(saved := run.folder / "checkpoint")
        message = f"{error} The training is saved in {saved}, for `attnserve export`."
        raise AttnserveError(message, error.code) from error
    with replacing(path) as file:
        file.write(content)
        file.flush()
        checkpoint.save(folder)
    if run.options.teacher == "auto":
        (run.folder / TEACHER_FILE).replace(folder / TEACHER_FILE)


def learn_in_memory(rows: Rows, run: Run) -> bytes:
    """The content of a model file."""
    return _exported(learn(rows, run), rows, UNSAVED, run.reporter)[0]


def _exported(
    checkpoint: Checkpoint, rows: Rows, path: Path, reporter: Reporter
) -> tuple[bytes, Checkpoint]:
    """Both with the summaries for `teach`, which are of the vectors that the file itself gives."""
    reporter.progress("Exporting and verifying", 0, None)
    predictor, checkpoint = verified(checkpoint, path, reporter, _some_texts(rows))
    summaries = stored(summarised(predictor, _texts_to_summarise(rows, predictor), reporter))
    content = with_metadata(predictor.content, {SUMMARIES_KEY: summaries})
    return content, replace(checkpoint, summaries=summaries)


def _some_texts(rows: Rows) -> list[str]:
    """A few that are not long, for export to check the file on."""
    order = np.random.default_rng(0).permutation(len(rows))[:_CHECKED_TEXTS]
    texts = (text.lstrip()[:_CHECKED_CHARACTERS] for text in rows.read[order])
    return [text for text in texts if not is_blank(text)]


def _texts_to_summarise(rows: Rows, predictor: Predictor) -> list[str]:
    """The classes' names, so that a rare one is not left out, and a sample of the other texts."""
    random, card = np.random.default_rng(0), predictor.card
    kinds = (random.permutation(rows.where(role)) for role in (Role.LABELLED, Role.UNLABELLED))
    some = np.concatenate(list(kinds))[: max(_SUMMARISED_TEXTS, _TEXTS_A_CLASS * card.label_count)]
    if card.base:
        some = some[: 1 + rows.lengths[some].cumsum().searchsorted(_SUMMARISED_TOKENS)]
    names = [name for head in card.heads for name in class_names(head.labels).values()]
    texts = [*names, *rows.having(Role.CLASS_NAME).text, *rows.text[some]]
    return texts[: max(_SUMMARISED_TEXTS, _SUMMARISED_LOGITS // card.label_count)]


def _new_teacher(rows: Rows, run: Run, measured: bool) -> Teacher:
    if not (path := run.folder / TEACHER_FILE).exists():
        run.reporter.info("Training the teacher first.")
        # A teacher is never served, so its accuracy is worth more than its speed.
        options = TrainingOptions(base="auto", whole_base=True, seed=run.options.seed)
        own = replace(run, options=options, folder=path.with_suffix(""))
        own.folder.mkdir(exist_ok=True)
        pool = ((rows.text[row], row) for row in rows.where(Role.UNLABELLED))
        wanted = rows.role != Role.UNLABELLED
        wanted[[row for _, row in sample_of(pool, rules.MAX_POOL, run.reporter)]] = True
        export(learn(rows[wanted], own, measured), path)
    return open_teacher(path, rows, run.device, run.reporter)


def _recipe(rows: Rows, run: Run) -> rules.FineTuning | rules.FromScratch:
    given, overrides = rows[rows.role != Role.DEV], run.options.overrides()
    if run.base and run.options.base:
        if rules.are_long(given.lengths) and opening_decides(given, rules.OPENING, run.reporter):
            overrides["reach"] = rules.REACH
            run.reporter.info(
                f"The texts' first {rules.OPENING} tokens tell as much as the whole, so the model "
                "learns from those, and gives less weight to what follows them."
            )
        else:
            cut = SubwordLoader(given, run.base.inputs, "cpu").kept < given.lengths
            _warn_of_cuts(int(cut.sum()), f"{rules.MAX_SUBWORDS:,} subwords", run.reporter)
        size = run.base.embedding.size
        return rules.choose_fine_tuning(given.lengths, rows.heads, size, overrides)
    cut = given.lengths == rules.MAX_TOKENS
    _warn_of_cuts(int(cut.sum()), f"{rules.MAX_TOKENS:,} tokens", run.reporter)
    choose = rules.choose_for_a_student if run.options.teacher else rules.choose_from_scratch
    return choose(given.lengths, rows.heads, overrides)


def _trainer(
    hparams: rules.FineTuning | rules.FromScratch, base: Base | None, learned: Rows, run: Run
) -> tuple[rules.Hyperparameters, MakeTrainer]:
    if isinstance(hparams, rules.FromScratch):
        return hparams, partial(ScratchTrainer, hparams=hparams, device=run.device)
    assert base
    if base.source.neurons_kept < 1:
        hparams = rules.for_a_pruned_base(hparams, learned, run.options.overrides())
    return hparams, partial(FineTuner, hparams=hparams, device=run.device, base=base)


def _warn_of_cuts(texts: int, limit: str, reporter: Reporter) -> None:
    if texts:
        reporter.warn(
            f"Texts that reach {limit}: {texts:,}. Training reads only their start and their end. "
            "The finished model reads every text whole."
        )


def _teaching(
    teacher: Teacher, held_out: Rows, judgements: list[Judgement], run: Run
) -> Iterator[Teaching]:
    some = sample(held_out)
    logits = teacher.logits(held_out.read[some]) if len(some) else []
    for index, (own, judged) in enumerate(zip(held_out.by_question, judgements, strict=True)):
        agreement, counts = None, (judged.counts & ~own.off_topic)[some]
        if counts.any():
            ours = judged.decision.question.chosen(judged.answers.logits[some])
            same = ours == teacher.chosen(logits, index)
            agreement = float(same[counts].all(1).mean())
        verdict = None if run.teacher else teacher.verdicts[index]  # a given one's is of other data
        figures = verdict.accuracy if verdict else None, agreement, int(counts.sum())
        by_model = bool(verdict and verdict.model_labelled_rows)
        yield Teaching(teacher.name, teacher.revision, teacher.licence, *figures, by_model)
