"""Texts a second by batch size, on the CPU and on CUDA, in training and in inference.

It needs no data, no FastAPI and no installation: `python -m benchmarks.gpu` in the checkout.
"""

import time
from collections.abc import Callable

import numpy as np
import torch

from attnserve._runtime import cuda
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.self_test import self_test
from attnserve.models._hyperparameters import Hyperparameters
from attnserve.models._training.corpus import Corpus
from attnserve.models._training.device import run_isolated
from attnserve.models._training.from_scratch import ScratchTrainer
from attnserve.models._training.trainer import Task
from benchmarks import common

MODELS = ("imdb-rnn", "imdb-mixed")
TOKENS = 64


def _texts(words: list[str], count: int) -> list[str]:
    """Made up, with words as unevenly common as in real text."""
    ranks = np.random.default_rng(0).zipf(1.2, (count, TOKENS)) % len(words)
    return [" ".join(words[rank] for rank in row) for row in ranks]


def _rate(work: Callable[[], object], texts: int, seconds: float = 1) -> str:
    work()
    start, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < seconds:
        work()
        calls += 1
    return f"{calls * texts / spent:,.0f}"


def _training(model: str, device: str, batch_size: int) -> str:
    predictor, rows = open_predictor(model, "cpu"), np.arange(1024)
    shape = predictor.card.architecture | {"batch_size": batch_size, "epochs": 10**6}
    corpus = Corpus.of(_texts(predictor.builder.vocabulary.words, len(rows)))
    task = Task(corpus, torch.from_numpy(rows % 2), 2, Hyperparameters(**shape), device)

    def measure() -> str:
        trainer = ScratchTrainer(task, rows, rows[:1])  # scoring the held-out row waits for the GPU
        return _rate(lambda: trainer.train_epoch(lambda _: None), len(rows))

    return run_isolated(device, measure)


def _inference(model: str, device: str, batch_size: int) -> str:
    predictor = open_predictor(model, device)
    texts = _texts(predictor.builder.vocabulary.words, batch_size)
    windows = [window for text in texts for window in predictor.windows(text)]
    return _rate(lambda: list(predictor.run(windows)), batch_size)


def main() -> None:
    no_torch_gpu = None if torch.cuda.is_available() else "PyTorch finds no GPU"
    for title, measure, sizes, obstacle in (
        ("Training", _training, (32, 128, 256), no_torch_gpu),
        ("Inference", _inference, (1, 16, 64, 256, 1024), cuda.obstacle(0)),
    ):
        if obstacle:
            print(f"{title} on CUDA is skipped: {obstacle}.\n")
        rows = [
            [model, device, *(measure(model, device, size) for size in sizes)]
            for model in MODELS
            for device in ("cpu", "cuda")[: 1 if obstacle else 2]
        ]
        common.print_table(
            [f"{title}: texts of {TOKENS} tokens a second", "Device", *map(str, sizes)], rows
        )
    for model in () if cuda.obstacle(0) else MODELS:
        gap = self_test(open_predictor(model, "cuda"), open_predictor(model, "cpu"))
        print(f"{model}: CUDA is within {gap:.1e} of the CPU.")


if __name__ == "__main__":
    main()
