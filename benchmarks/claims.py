"""The published claims for TextRNNAtt and for mixed attention, with all else held equal."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import torch

from attnserve._evaluate.metrics import macro_f1
from attnserve.models._training.corpus import Corpus
from attnserve.models._training.device import run_isolated
from attnserve.models._training.from_scratch import ScratchTrainer
from attnserve.models._training.split import held_out_sets
from attnserve.models._training.trainer import Task, Trainer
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
def _load(data: Path, name: str) -> tuple[Corpus, np.ndarray, int]:
    train, test = (common.read_split(data, name, split) for split in ("train", "test"))
    corpus = Corpus.of(train.texts + test.texts, IMDB_TOKENS if name == "imdb" else 256)
    return corpus, np.unique(train.labels + test.labels, return_inverse=True)[1], len(train.texts)


def _measure(data: Path, variant: Variant, seed: int) -> common.Figures:
    corpus, labels, size = _load(data, variant.data)
    hparams = replace(_BASE[variant.data], seed=seed, encoder=variant.encoder, **variant.changes)
    task = Task(corpus, torch.from_numpy(labels), labels.max() + 1, hparams)
    held_out = held_out_sets(labels[:size], corpus.twins()[:size], seed=0)[0]
    trainer = ScratchTrainer(task, np.setdiff1d(np.arange(size), held_out), held_out)
    for _ in range(hparams.epochs):
        trainer.train_epoch(lambda _: None)
    trainer.keep_best_epoch()
    predicted = trainer.predict(np.arange(size, len(labels))).argmax(1).numpy()
    figures = {
        "held_out": float(
            (trainer.predict(held_out).argmax(1) == task.labels[held_out]).float().mean()
        ),
        "accuracy": float((predicted == labels[size:]).mean()),
        "macro_f1": macro_f1(labels[size:], predicted),
    }
    return figures | _sparsity(trainer, held_out[:256])


@torch.no_grad()
def _sparsity(trainer: Trainer, rows: np.ndarray) -> common.Figures:
    encoder = trainer.classifier.encoder
    if not isinstance(encoder, Mixed) or encoder.change in ("soft", "no-reduction"):
        return {}
    batch = trainer.batches.load(rows)
    _, plus, minus = encoder.matrices(trainer.classifier.embedding(**batch.inputs), batch.mask)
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
