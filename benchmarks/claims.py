"""The published claims for TextRNNAtt and for mixed attention, with all else held equal."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import torch

from attnserve._evaluate.metrics import accuracy, macro_f1
from attnserve._runtime.questions import Question
from attnserve._system.reporter import Reporter
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.split import folds_to_score
from attnserve.models._fit.batches import Loader
from attnserve.models._fit.device import run_isolated
from attnserve.models._fit.from_scratch import ScratchTrainer
from attnserve.models._fit.rows import Role, Rows, Targets
from attnserve.models._networks.classifier import Classifier
from benchmarks import common
from benchmarks.variants import Mixed, PooledRNN, TextCNN, WithEncoder

IMDB_TOKENS = 96
# As in both sources: words or characters alone, and no adversarial training.
_PLAIN = WithEncoder(pieces_and_pairs=False, adversarial_norm=0, learning_rate=1e-2, table_rate=0.3)
_BASE = {
    "toutiao": replace(_PLAIN, embedding_size=64, epochs=4, batch_size=128, table_rate=0.7),
    "imdb": replace(_PLAIN, epochs=2, batch_size=64),
}
_SWEEP = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


@dataclass
class Variant:
    data: str
    title: str
    encoder: Callable
    seeds: int = 1
    changes: dict = field(default_factory=dict)


def _rnn(pooling: str) -> Callable:
    return partial(PooledRNN, pooling=pooling)


def _mixed(change: str) -> Callable:
    return partial(Mixed, change=change)


VARIANTS = {
    "attention": Variant("toutiao", "Attention", _rnn("attention"), 3),
    "last": Variant("toutiao", "Last state", _rnn("last"), 3),
    "mean": Variant("toutiao", "Mean of states", _rnn("mean"), 3),
    "mu-0.9": Variant("imdb", "Mixed attention", Mixed, 3),
    "soft": Variant("imdb", "Plain self-attention", _mixed("soft"), 3),
    "textcnn": Variant("imdb", "TextCNN, widths 3, 4, 5", TextCNN),
    "lstm": Variant("imdb", "LSTM", _rnn("last"), changes={"bidirectional": False}),
    "bilstm": Variant("imdb", "BiLSTM", _rnn("last")),
    "bigru": Variant("imdb", "BiGRU", _rnn("last"), changes={"cell": "gru"}),
    "no-reduction": Variant("imdb", "Mixed, without A-", _mixed("no-reduction")),
    "no-distance": Variant("imdb", "Mixed, without the distance term", _mixed("no-distance")),
    "no-soft": Variant("imdb", "Mixed, without the soft term", _mixed("no-soft")),
    "hard": Variant("imdb", "Mixed, one position a row", _mixed("hard")),
    "below": Variant("imdb", "Reading: A- keeps what is under mu", _mixed("below")),
    "mirrored": Variant("imdb", "Reading: A- mirrors A+'s scores", _mixed("mirrored")),
    "near": Variant("imdb", "Reading: alpha starts at 5", _mixed("near")),
} | {
    f"mu-{mu}": Variant("imdb", f"Mixed, mu = {mu}/n", Mixed, changes={"threshold": mu})
    for mu in _SWEEP
    if mu != 0.9
}


@cache
def _load(data: Path, name: str) -> tuple[Rows, Rows]:
    train, test = (common.read_split(data, name, split) for split in ("train", "test"))
    targets = Targets.empty(Question("label", train.classes))
    rows, max_tokens = Rows.empty(targets), IMDB_TOKENS if name == "imdb" else 256
    for role, part in ((Role.LABELLED, train), (Role.DEV, test)):
        answers = [targets.of([[label] for label in part.labels])]
        rows = rows.added(role, part.texts, answers, max_tokens=max_tokens)
    return with_copies_grouped(rows.having(Role.LABELLED), Reporter()), rows.having(Role.DEV)


def _measure(data: Path, variant: Variant, seed: int) -> common.Figures:
    rows, test = _load(data, variant.data)
    hparams = replace(_BASE[variant.data], seed=seed, encoder=variant.encoder, **variant.changes)
    fold = folds_to_score(rows, seed=0)[0]
    trainer = ScratchTrainer(rows.apart_from(fold), held_out := rows[fold], hparams, "cpu")
    for _ in range(hparams.epochs):
        trainer.train_epoch(lambda _: None)
    classifier, _, score, *_ = trainer.finish()
    on_held_out, on_test = (score(part)[0]["logits"][:, 0].argmax(1) for part in (held_out, test))
    figures = {
        "held_out": accuracy(held_out.truth, on_held_out),
        "accuracy": accuracy(test.truth, on_test),
        "macro_f1": macro_f1(test.truth, on_test),
    }
    return figures | _sparsity(classifier, trainer.loader(held_out))


@torch.no_grad()
def _sparsity(classifier: Classifier, loader: Loader) -> common.Figures:
    encoder = classifier.encoder
    if not isinstance(encoder, Mixed) or encoder.change in ("soft", "no-reduction"):
        return {}
    batch = loader.load(np.arange(256))
    *_, plus, minus = encoder.read(classifier.embedding(**batch.inputs), batch.mask).shared
    real = batch.mask[:, :, None] & batch.mask[:, None, :]
    return {
        "zeros_plus": float((plus[real] == 0).float().mean()),
        "zeros_minus": float((minus[real] == 0).float().mean()),
        "difference": float((plus - minus).abs().sum(-1)[batch.mask].mean()),
    }


def _row(title: str, runs: list[common.Figures]) -> list[object]:
    def cell(key: str, scale: int = 100, digits: int = 1) -> str:
        values = [scale * run[key] for run in runs if key in run]
        spread = (
            f" ± {stdev(values):.1f}" if len(values) > 1 and key in ("accuracy", "macro_f1") else ""
        )
        return f"{mean(values):.{digits}f}{spread}" if values else ""

    shares = [cell(key) for key in ("held_out", "accuracy", "macro_f1")]
    zeros = [cell(key, digits=0) for key in ("zeros_plus", "zeros_minus")]
    return [title, len(runs), *shares, *zeros, cell("difference", 1, 2)]


def _plot(results: dict[str, list[common.Figures]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    soft = [100 * run["accuracy"] for run in results["soft"]]
    axes.axhspan(
        min(soft),
        max(soft),
        color="#f2b880",
        alpha=0.6,
        lw=0,
        label="Plain self-attention, range of 3 seeds",
    )
    sweep = [[100 * run["accuracy"] for run in results[f"mu-{mu}"]] for mu in _SWEEP]
    axes.plot(_SWEEP, [runs[0] for runs in sweep], "o-", label="Mixed attention, seed 0")
    others = sweep[_SWEEP.index(0.9)][1:]
    axes.plot(
        [0.9] * len(others),
        others,
        "o",
        color="C0",
        mfc="none",
        label="Mixed attention, other seeds",
    )
    axes.set(
        xlabel="Threshold mu, times n",
        ylabel="IMDB test accuracy (%)",
        ylim=(mean(soft) - 1.5, mean(soft) + 3.5),
    )
    axes.axhline(mean(soft) + 3.17, color="grey", ls="--", label="The paper's gain, +3.17")
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(0, 0.68))
    figure.savefig(path, dpi=110)


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    work, results = options.work / "claims", {}
    for name, variant in VARIANTS.items():
        wanted = re.search(options.only, f"{variant.data}-{name}")
        runs = [
            common.remembered(
                work / f"{variant.data}-{name}-{seed}.json",
                partial(run_isolated, "cpu", partial(_measure, options.data, variant, seed))
                if wanted
                else None,
            )
            for seed in range(variant.seeds)
        ]
        if all(runs):
            results[name] = runs
    headers = ["Seeds", "Held-out", "Test accuracy", "Test macro F1"]
    headers += ["Zeros in A+ (%)", "Zeros in A- (%)", "Row sum of abs(A+ - A-)"]
    for data, width in (("toutiao", 5), ("imdb", 8)):
        rows = [_row(VARIANTS[n].title, results[n]) for n in results if VARIANTS[n].data == data]
        common.print_table([data, *headers][:width], [row[:width] for row in rows])
    if {"soft", *(f"mu-{mu}" for mu in _SWEEP)} <= set(results):
        _plot(results, work / "mu-sweep.png")


if __name__ == "__main__":
    main()
