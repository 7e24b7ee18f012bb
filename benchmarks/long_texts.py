"""Macro F1 on GitHub issues, and what it costs: on a base, small, and TF-IDF + SVM."""

from functools import partial
from pathlib import Path

from benchmarks import common, peers
from benchmarks.common import score

_SETS = ("react_issues", "tensorflow_issues")


def _ours(data: Path, name: str, flags: list[str], out: Path) -> common.Figures:
    cost = common.run_attnserve(
        "train", common.split_path(data, name, "train"), "--out", out, *flags
    )
    scores = common.scores_of(out, common.read_split(data, name, "test"))
    return cost | {"macro_f1": scores["macro_f1"]}


def _tfidf(data: Path, name: str, _: Path) -> common.Figures:
    train, test = (common.read_split(data, name, split) for split in ("train", "test"))
    macro_f1 = partial(score, "macro_f1")
    return {"macro_f1": macro_f1(test.labels, peers.tfidf_svm(train, test.texts, macro_f1)[0])}


def main() -> None:
    options, runs = common.arguments(__doc__).parse_args(), {}
    for name in _SETS:
        runs[f"{name}-base"] = partial(_ours, options.data, name, ["--base", "auto"])
        runs[f"{name}-small"] = partial(_ours, options.data, name, [])
        runs[f"{name}-tfidf"] = partial(_tfidf, options.data, name)
    rows = [
        [run, f"{100 * found['macro_f1']:.1f}", round(found.get("cpu_seconds", 0)) or ""]
        for run, found in common.each_remembered(options, "long_texts", runs).items()
    ]
    common.print_table(["Run", "Macro F1", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
