"""The recipe of the built-in models, and their scores on the test sets."""

import re
import shutil
from pathlib import Path

from attnserve._runtime.model_file import locate
from benchmarks import common, review_data

_TEACHER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_TEST_SETS = {
    "imdb-rnn": ("imdb", "sst2"),
    "imdb-mixed": ("imdb", "sst2"),
    "toutiao-rnn": ("toutiao",),
}


def recipe(name: str, data: Path, folder: Path) -> list[object]:
    """The arguments of `attnserve train`."""
    if name == "toutiao-rnn":
        train, dev = (common.split_path(data, "toutiao", split) for split in ("train", "dev"))
        return [train, "--dev", dev, "--epochs", 7]
    train, dev, unlabelled = review_data.write_files(data, folder)
    arch = "textrnn-att" if name == "imdb-rnn" else "mixed-attention"
    return [train, "--dev", dev, "--teacher", _TEACHER, "--unlabelled", unlabelled, "--arch", arch]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--train", action="store_true", help="train and replace the built-ins")
    options = parser.parse_args()
    rows, folder = [], options.work / "builtins"
    for name in filter(re.compile(options.only).search, _TEST_SETS):
        if options.train:
            model, flags = folder / f"{name}.onnx", recipe(name, options.data, folder)
            common.run_attnserve("train", *flags, "--out", model)
            shutil.copyfile(model, locate(name))
        size = locate(name).stat().st_size / 1e6
        for test in _TEST_SETS[name]:
            scores = common.scores_of(name, common.read_split(options.data, test, "test"))
            shares = (f"{100 * scores[key]:.2f}" for key in ("accuracy", "macro_f1"))
            rows.append([f"`{name}`", f"`{test}`", *shares, f"{scores['ece']:.3f}", f"{size:.1f}"])
    common.print_table(["Model", "Test set", "Accuracy", "Macro F1", "ECE", "MB"], rows)


if __name__ == "__main__":
    main()
