"""Large files: the speed and memory of bulk classification, and the memory of training."""

import csv
import json
import random
import re
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from attnserve._bulk.chunks import chunks_of
from attnserve._data.columns import ChosenColumns
from attnserve._data.table import Row
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import OUTPUTS
from attnserve._runtime.session import Runtime
from attnserve._system.processes import usable_cores
from benchmarks import common


def _apart(function, *arguments):
    """In another process: a child inherits its parent's peak memory, so this one stays small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _write_made_up(data: Path, path: Path, count: int) -> None:
    """Distinct rows, each two Banking77 queries of one class."""
    examples, chance = common.read_split(data, "banking77", "train"), random.Random(0)
    by_label = {}
    for text, label in zip(examples.texts, examples.labels, strict=True):
        by_label.setdefault(label, []).append(text)
    labels = chance.choices(examples.labels, k=count)
    texts = (" ".join(chance.sample(by_label[label], 2)) for label in labels)
    if path.suffix == ".jsonl":
        common.write_rows(path, texts, labels)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])


def _write_reviews(data: Path, path: Path) -> None:
    both = [common.read_split(data, "imdb", split) for split in ("train", "test")]
    common.write_rows(path, both[0].texts + both[1].texts, both[0].labels + both[1].labels)


def _bare_seconds(path: Path) -> dict[str, float]:
    """ONNX Runtime alone, on ready-made inputs, in two ways to use every core."""
    with path.open(encoding="utf-8") as file:
        rows = [Row(0, [json.loads(line)["text"]]) for line in file]
    cores = usable_cores()
    single, threaded = (
        open_predictor("imdb-rnn", Runtime("cpu", threads)) for threads in (1, cores)
    )
    feeds = []
    for chunk in chunks_of(rows, ChosenColumns([0], [], None)):
        windows = [window for text in chunk.texts for window in single.windows(text)]
        groups = single.batching.groups([window.length for window in windows])
        feeds += [single.inputs([windows[index] for index in group]) for group in groups]

    def seconds(predictor, callers: int) -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            sum(pool.map(lambda feed: len(predictor.session.run(OUTPUTS, feed)), feeds))
        return time.perf_counter() - started

    return {
        "Bare session, its own threads": seconds(threaded, 1),
        "Bare session, one caller a core": seconds(single, cores),
    }


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    work = options.work / "scale"
    work.mkdir(parents=True, exist_ok=True)

    def classify(source: Path) -> common.Figures:
        return common.run_attnserve(
            "classify", "imdb-rnn", "--input", source, "--output", work / f"out{source.suffix}"
        )

    if re.search(options.only, "speed"):
        _apart(_write_reviews, options.data, source := work / "reviews.jsonl")
        bare, own = _apart(_bare_seconds, source), classify(source)["seconds"]
        rows = [
            [name, f"{50_000 / seconds:,.0f}", f"{seconds / own:.0%}"]
            for name, seconds in {**bare, "classify --input": own}.items()
        ]
        common.print_table(["50,000 IMDB reviews", "Rows a second", "Bulk's share of it"], rows)
    rows = []
    for kind, sizes in {
        "bulk.csv": (100_000, 1_000_000),
        "bulk.jsonl": (100_000, 1_000_000),
        "train.jsonl": (50_000, 250_000),
    }.items():
        for size in sizes if re.search(options.only, kind) else ():
            _apart(_write_made_up, options.data, source := work / kind, size)
            if kind.startswith("bulk"):
                cost = classify(source)
            else:
                cost = common.run_attnserve(
                    "train", source, "--out", work / "m.onnx", "--epochs", 1
                )
            rows.append(
                [kind, f"{size:,}", f"{source.stat().st_size / 1e6:.0f}", f"{cost['peak_mb']:.0f}"]
            )
    common.print_table(["Job", "Rows", "File MB", "Peak MB of the largest process"], rows)


if __name__ == "__main__":
    main()
