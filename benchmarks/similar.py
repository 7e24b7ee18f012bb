"""Similar texts: which vector finds the right class, and what 100,000 examples cost. Needs wrk."""

import random
import time
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import attnserve
from attnserve._similar import index
from attnserve._system.reporter import Reporter
from attnserve._teach.vectors import embedded
from attnserve._text.tokenizer import tokenize
from attnserve.export._parity import training_batch
from attnserve.models._checkpoint import Checkpoint
from benchmarks import common, servers, teaching

_MANY, _ROUNDS, _SECONDS = 100_000, 5, 2
_POOLS = ("banking77", "ag_news", "sst2", "imdb", "toutiao", "waimai_10k")


@torch.no_grad()
def _mean_states(model: Path, texts: list[str]) -> np.ndarray:
    checkpoint = Checkpoint.load(model.with_suffix(".checkpoint"))
    batches = (training_batch(checkpoint, texts[at : at + 16]) for at in range(0, len(texts), 16))
    embed = checkpoint.classifier.embedding
    return np.concatenate([batch.directions(embed(**batch.inputs)) for batch in batches])


def _vectors(data: Path, name: str, kind: str, out: Path) -> common.Figures:
    """The examples are the model's training rows, and the texts are other rows of that file."""
    path = teaching.model_for(data, out.parents[1] / "teaching", name, kind, 0)
    rows = teaching.split(data, name, 0)
    (known, labels), (asked, truth) = (zip(*rows[x], strict=True) for x in ("train", "week"))
    model, texts = attnserve.load(path, examples=rows["train"]), [*known, *asked]
    results = model.classify_many(asked, explain=False, similar=1)
    found = {"Words (served)": [x.similar[0].label if x.similar else "" for x in results]}
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    vectors = {"Characters": characters.fit(known).transform(texts)}
    vectors["Pooled"] = normalize(embedded(model._predictor, texts, Reporter())[0].pooled)
    if kind == "base":
        vectors["The base's mean"] = _mean_states(path, texts)
    for vector, own in vectors.items():
        nearest = np.asarray((own[len(known) :] @ own[: len(known)].T).argmax(1)).ravel()
        found[vector] = np.array(labels)[nearest]
    wrong = np.array([result.label for result in results]) != truth
    right = {vector: np.array(own) == truth for vector, own in found.items()}
    return {vector: [100 * own.mean(), 100 * own[wrong].mean()] for vector, own in right.items()}


def _many_rows(data: Path) -> teaching.Rows:
    rows = [x for name in _POOLS for x in common.pairs(common.read_split(data, name, "train"))]
    rows += common.pairs(common.read_split(data, "ag_news", "test"))
    return random.Random(0).sample(rows, _MANY)


def _queries(data: Path) -> list[str]:
    return random.Random(0).sample(common.read_split(data, "banking77", "test").texts, 500)


def _exactness(data: Path, _: Path) -> common.Figures:
    texts = [tokenize(text).texts for text, _ in _many_rows(data)]
    exact = TfidfVectorizer(analyzer=lambda x: [*index._terms(x).elements()], sublinear_tf=True)
    vectors, ours, all_rows = exact.fit_transform(texts), index.Index(texts), np.ones(_MANY, bool)
    hits = []
    for query in (tokenize(text).texts for text in _queries(data)):
        cosines = (vectors @ exact.transform([query]).T).toarray()[:, 0]
        hits.append(cosines[ours.nearest(query, 3, all_rows)[0][0]] > cosines.max() - 1e-6)
    return {"The nearest is found, %": 100 * fmean(hits)}


def _cost(data: Path, kind: str, out: Path) -> common.Figures:
    """Of explained requests, one at a time, to a server on one core."""
    model = teaching.model_for(data, out.parents[1] / "teaching", "banking77", kind, 0)
    examples = common.write_rows(out.with_suffix(".jsonl"), *zip(*_many_rows(data), strict=True))
    plain, asking = (
        servers.write_bodies(
            out.with_suffix(f".{n}"), ({"text": x, "similar": n} for x in _queries(data))
        )
        for n in (0, 3)
    )
    starts = []
    for flags in ([], ["--examples", examples]):
        began = time.perf_counter()
        with servers.started([*servers.ATTNSERVE, model, *flags]) as server:
            starts.append(time.perf_counter() - began)
            if not flags:
                continue
            meanwhile = server.load(plain, 1, _SECONDS)["median_ms"]
            while '"examples":null' in server.get("/models"):
                time.sleep(0.2)
            ready = time.perf_counter() - began
            rounds = [
                [server.load(x, 1, _SECONDS)["median_ms"] for x in (plain, asking)]
                for _ in range(_ROUNDS)
            ]
    return {
        "Start without examples, s": starts[0],
        "Start with them, s": starts[1],
        "Until they are read, s": ready,
        "A request, ms": (usual := median(first for first, _ in rounds)),
        "While they are read, times that": meanwhile / usual,
        "With three similar texts, times that": median(second / first for first, second in rounds),
    }


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    runs = {
        f"vectors-{name}-{kind}": partial(_vectors, options.data, name, kind)
        for kind in teaching.KINDS
        for name in ("banking77", "ag_news")
    }
    for run, found in common.each_remembered(options, "similar", runs).items():
        rows = [[vector, *(f"{x:.1f}" for x in both)] for vector, both in found.items()]
        common.print_table(
            [run, "The nearest has the right class, %", "Where the model errs"], rows
        )
    runs = {f"cost-{kind}": partial(_cost, options.data, kind) for kind in teaching.KINDS}
    runs["exactness"] = partial(_exactness, options.data)
    for run, found in common.each_remembered(options, "similar", runs).items():
        common.print_table([run, ""], [[name, f"{x:.2f}"] for name, x in found.items()])


if __name__ == "__main__":
    main()
