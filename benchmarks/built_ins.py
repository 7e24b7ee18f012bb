"""The recipe of the built-in models, and their scores on the test sets."""

import re
import shutil

from attnserve._runtime.model_file import locate
from benchmarks import common

# The data set, and the options of `attnserve train`.
RECIPES = {
    "imdb-rnn": ("imdb", []),
    "imdb-mixed": ("imdb", ["--arch", "mixed-attention"]),
    "toutiao-rnn": ("toutiao", []),
}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--train", action="store_true", help="train and replace the built-ins")
    options = parser.parse_args()
    rows = []
    for name, (data, flags) in RECIPES.items():
        if not re.search(options.only, name):
            continue
        if options.train:
            model = options.work / "builtins" / f"{name}.onnx"
            train = common.split_path(options.data, data, "train")
            dev = common.split_path(options.data, data, "dev")
            held_out = ["--dev", dev] if dev.exists() else []
            common.run_attnserve("train", train, "--out", model, "--resume", *held_out, *flags)
            shutil.copyfile(model, locate(name))
        scores = common.scores_of(name, common.read_split(options.data, data, "test"))
        shares = (f"{100 * scores[key]:.2f}" for key in ("accuracy", "macro_f1"))
        size = locate(name).stat().st_size / 1e6
        rows.append([f"`{name}`", *shares, f"{scores['ece']:.3f}", f"{size:.1f}"])
    common.print_table(["Model", "Test accuracy", "Macro F1", "ECE", "MB"], rows)


if __name__ == "__main__":
    main()
