"""`attnserve train` with no flags on a few hundred rows, against TF-IDF with the classes' names."""

import gzip
import json
import random
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks import common, peers
from benchmarks.common import score

# The set, the key of its label, and the numbers of rows. The first six chose no setting.
CASES = {
    "nhs_subtopic": ("nhs_feedback", "subtopic", (200, 600)),
    "airline_reason": ("airline_tweets", "reason", (200, 600)),
    "go_emotions": ("go_emotions", "labels", (200, 600)),
    "nlupp_banking": ("nlupp_banking", "labels", (300,)),
    "tensorflow_issues": ("tensorflow_issues", "label", (200,)),
    "imdb": ("imdb", "label", (200,)),
    "nhs_topic": ("nhs_feedback", "topic", (400,)),
    "airline_sentiment": ("airline_tweets", "sentiment", (400,)),
    "sofmattress": ("sofmattress", "label", (328,)),
    **{
        name: (name, "label", (200,))
        for name in ("toutiao", "banking77", "sst2", "ag_news", "waimai_10k")
    },
}
_DRAW, _TEST_ROWS = 100, 3000


def _rows(data: Path, name: str, key: str, split: str) -> list[tuple[str, str]]:
    """Those with one label, shuffled. Of nlupp_banking's several, the last by name is taken."""
    with gzip.open(common.split_path(data, name, split), "rt", encoding="utf-8") as file:
        found = [(row["text"], row[key]) for row in map(json.loads, file) if row[key]]
    if key == "labels":
        found = [(x, max(own)) for x, own in found if len(own) == 1 or name == "nlupp_banking"]
    rows = [(text, label.strip()) for text, label in found if label != "NO_NODES_DETECTED"]
    return random.Random(_DRAW).sample(rows, len(rows))


def _measure(data: Path, name: str, key: str, count: int, out: Path) -> common.Figures:
    train = common.examples_of(_rows(data, name, key, "train")[:count])
    test = common.examples_of(_rows(data, name, key, "test")[:_TEST_ROWS])
    rows = common.write_rows(out.with_suffix(".jsonl"), train.texts, train.labels)
    cost, accuracy = common.run_attnserve("train", rows, "--out", out), partial(score, "accuracy")
    peer = accuracy(test.labels, peers.tfidf_svm_with_names(train, test.texts, accuracy)[0])
    return cost | {"ours": common.scores_of(out, test)["accuracy"], "peer": peer}


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    runs = {
        f"{case}-{count}": partial(_measure, options.data, name, key, count)
        for case, (name, key, counts) in CASES.items()
        for count in counts
    }
    found = common.each_remembered(options, "default_model", runs)
    table = {run: [100 * own["ours"], 100 * own["peer"]] for run, own in found.items()}
    table["Mean"] = list(map(fmean, zip(*table.values(), strict=True)))
    rows = [[run, f"{x:.1f}", f"{y:.1f}", f"{x - y:+.1f}"] for run, (x, y) in table.items()]
    common.print_table(["Set and rows", "attnserve", "TF-IDF + SVM", "Lead"], rows)


if __name__ == "__main__":
    main()
