"""Data sets, resumable results and Markdown tables."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from attnserve._data.dataset import Dataset
from attnserve._data.examples import Examples
from attnserve._data.labelled import read_examples
from attnserve._data.options import ReadOptions
from attnserve._evaluate.metrics import summary
from attnserve._evaluate.predictions import Judged, Predictions, predictions_for
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._system.files import write_whole
from attnserve._system.reporter import Reporter

Figures = dict[str, Any]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of SET/SPLIT.jsonl.gz files")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="where results are kept")
    parser.add_argument("--only", default="", help="run only what this regular expression finds")
    return parser


def split_path(data: Path, name: str, split: str) -> Path:
    return data / name / f"{split}.jsonl.gz"


def read_split(data: Path, name: str, split: str, multi_label: bool = False) -> Examples:
    labels = ("labels" if multi_label else "label",)
    options = ReadOptions(("text",), labels, multi_label=multi_label)
    return read_examples(split_path(data, name, split), options)


def everyday_questions() -> list[str]:
    return Path(__file__).with_name("everyday_questions.txt").read_text("utf-8").splitlines()


def read_file(path: Path) -> Examples:
    return read_examples(path, ReadOptions())


def examples_of(rows: Iterable[tuple]) -> Examples:
    return Examples(*map(list, zip(*rows, strict=True)))


def pairs(examples: Examples) -> list[tuple]:
    return list(zip(examples.texts, examples.labels, strict=True))


def cut_rows(examples: Examples, count: int | None = None) -> Examples:
    """So many of them, in an order that is random and always the same."""
    rows = pairs(examples)
    random.Random(0).shuffle(rows)
    return examples_of(rows[:count])


def score(figure: str, truth: list[str], predicted: list[str]) -> float:
    """`figure` is "accuracy" or "macro_f1"."""
    from sklearn.metrics import accuracy_score, f1_score

    measure = accuracy_score if figure == "accuracy" else partial(f1_score, average="macro")
    return float(measure(truth, predicted))


def write_rows(path: Path, texts: Iterable[str], labels: Iterable[str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for text, label in zip(texts, labels, strict=True):
            print(json.dumps({"text": text, "label": label}, ensure_ascii=False), file=file)
    return path


def remembered(path: Path, measure: Callable[[], Figures] | None) -> Figures | None:
    """A stored result, or else a new one. This is what makes a benchmark resumable."""
    if not path.exists() and measure:
        print(f"Measuring {path.stem}", file=sys.stderr, flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps(measure()).encode())
    return json.loads(path.read_bytes()) if path.exists() else None


def each_remembered(
    options: argparse.Namespace, folder: str, runs: dict[str, Callable[[Path], Figures]]
) -> dict[str, Figures]:
    """Those runs that are stored, or that --only asks for. Each is given a path for its model."""
    found = {}
    for name, measure in runs.items():
        path = options.work / folder / f"{name}.json"
        wanted = re.search(options.only, name) and partial(measure, path.with_suffix(".onnx"))
        if figures := remembered(path, wanted):
            found[name] = figures
    return found


def run_attnserve(*words: object) -> Figures:
    """Run a command as a user would, for its time and its largest process's peak memory."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "attnserve", *map(str, words)]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {command}")
    # Linux hands a child its parent's peak, so measure before the parent has grown.
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / 1000,
    }


def scores_of(model: str | Path, examples: Examples) -> Figures:
    return asdict(summary(predictions_of(open_predictor(model, "cpu"), examples)))


def predictions_of(predictor: Predictor, examples: Examples) -> Predictions:
    """For its first question, on every row."""
    first = predictor.card.heads[0]
    labels = list(dict.fromkeys([*first.labels, *examples.counts]))
    judged = Judged(0, labels, first.decision.abstain_label)
    [found] = predictions_for(predictor, Dataset([examples]), [judged], Reporter())
    # A peer cannot abstain, so a class that the training rows lacked is a mistake for us too.
    return replace(found, to_catch=found.to_catch & False)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()
