"""`attnserve train` with no flags on all rows, against TF-IDF + SVM and fastText."""

from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks import common, peers

_SETS = ("imdb", "toutiao", "banking77", "sst2", "ag_news", "waimai_10k")
_PEERS = {"tfidf": peers.tfidf_svm_with_names, "fasttext": peers.fasttext_classifier}


def _measure(data: Path, name: str, system: str, out: Path) -> common.Figures:
    if system not in _PEERS:
        cost = common.run_attnserve("train", common.split_path(data, name, "train"), "--out", out)
        scores = common.scores_of(out, common.read_split(data, name, "test"))
        return cost | {key: scores[key] for key in ("accuracy", "ece")}
    train, test = (common.cut_rows(common.read_split(data, name, x)) for x in ("train", "test"))
    accuracy = partial(common.score, "accuracy")
    predicted, setting = _PEERS[system](train, test.texts, accuracy)
    return {"accuracy": accuracy(test.labels, predicted), "setting": setting}


def main() -> None:
    options, systems = common.arguments(__doc__).parse_args(), ("attnserve", *_PEERS)
    # Our trainings first, while the process is small: a child's peak memory starts at its parent's.
    runs = {
        f"{name}-{system}": partial(_measure, options.data, name, system)
        for system in systems
        for name in _SETS
    }
    found = common.each_remembered(options, "accuracy", runs)
    table = {
        name: [100 * found[f"{name}-{system}"]["accuracy"] for system in systems]
        for name in _SETS
        if all(f"{name}-{system}" in found for system in systems)
    }
    rows = [[name, *(f"{x:.1f}" for x in scores)] for name, scores in table.items()]
    for row in rows:
        own = found[f"{row[0]}-attnserve"]
        row += [f"{own['ece']:.3f}", f"{own['cpu_seconds']:.0f}", f"{own['peak_mb']:.0f}"]
    rows.append(["Mean", *(f"{mean(x):.1f}" for x in zip(*table.values(), strict=True))])
    common.print_table(["Set", *systems, "ECE", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
