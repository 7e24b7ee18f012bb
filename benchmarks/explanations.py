"""How faithful each kind of explanation is, for each built-in model."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import torch

from attnserve._classify.job import classify, predict
from attnserve._classify.options import Options
from attnserve._classify.work import finish
from attnserve._evaluate.faithfulness import (
    erasure_scores,
    explained,
    sample_rows,
)
from attnserve._explain import occlusion
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from benchmarks import common
from benchmarks.twin import Twin

# A model, a data set and its split. Toutiao has only headlines, so its long texts are made by
# joining ten of one class.
CASES = {
    "imdb-rnn-short": ("imdb-rnn", "sst2", "test"),
    "imdb-rnn-long": ("imdb-rnn", "imdb", "test"),
    "imdb-mixed-short": ("imdb-mixed", "sst2", "test"),
    "imdb-mixed-long": ("imdb-mixed", "imdb", "test"),
    "toutiao-rnn-short": ("toutiao-rnn", "toutiao", "test"),
    "toutiao-rnn-long": ("toutiao-rnn", "toutiao", "test"),
}
METHODS = ("random", "attention", "contribution", "leave_one_out", "integrated_gradients", "lime")

Explainer = Callable[[str], np.ndarray]


def explainers(predictor: Predictor, lime_samples: int = 5000) -> dict[str, Explainer]:
    """Each goes from a text to a score for each token, for the predicted label."""
    from captum.attr import IntegratedGradients
    from lime.lime_text import LimeTextExplainer

    twin, random = Twin(predictor), np.random.default_rng(0)

    def one_pass(field: str, text: str) -> np.ndarray:
        return np.array(
            [token[field] for token in classify(predictor, [text], Options())[0]["tokens"]]
        )

    def leave_one_out(text: str) -> np.ndarray:
        log_score = explained(predictor, text).log_score
        return -finish(occlusion.leave_one_out(predictor, predictor.tokenize(text), 0, log_score))

    def integrated_gradients(text: str) -> np.ndarray:
        x, mask = twin.embed(text)
        label = int(predict(predictor, [text]).argmax())
        scores = IntegratedGradients(partial(twin.logits, mask=mask)).attribute(
            x[None], target=label
        )
        return scores[0].sum(-1)[mask].detach().numpy()

    def lime(text: str) -> np.ndarray:
        """Its default bag of words, over our tokens, with a weight for each."""
        tokens, label = predictor.tokenize(text), int(predict(predictor, [text]).argmax())
        explainer = LimeTextExplainer(
            random_state=0, split_expression=r"\s+", feature_selection="none"
        )

        def probabilities(texts: list[str]) -> np.ndarray:
            return np.exp(predict(predictor, texts))

        found = explainer.explain_instance(
            " ".join(tokens.texts), probabilities, [label], num_samples=lime_samples
        )
        weights = dict(found.as_list(label))
        return np.array([weights[token] for token in tokens.texts])

    return {
        "random": lambda text: random.random(len(predictor.tokenize(text).texts)),
        "attention": partial(one_pass, "attention"),
        "contribution": partial(one_pass, "contribution"),
        "leave_one_out": leave_one_out,
        "integrated_gradients": integrated_gradients,
        "lime": lime,
    }


def _texts(data, case: str, count: int) -> list[str]:
    examples = common.read_split(data, *CASES[case][1:])
    rows = sample_rows(examples, count)
    if case != "toutiao-rnn-long":
        return [examples.texts[row] for row in rows]
    labels, random = np.array(examples.labels), np.random.default_rng(0)
    picks = (random.choice(np.flatnonzero(labels == labels[row]), 10) for row in rows)
    return ["。".join(examples.texts[row] for row in pick) for pick in picks]


def _erasure(
    data, case: str, methods: Sequence[str], count: int, lime_samples: int
) -> common.Figures:
    """For each method and measure, a figure for each text."""
    predictor = open_predictor(CASES[case][0], Runtime("cpu", threads=1))
    texts, explain, figures = _texts(data, case, count), explainers(predictor, lime_samples), {}
    for method in methods:
        scores = [erasure_scores(explained(predictor, x), explain[method](x)) for x in texts]
        figures[method] = {key: [score[key] for score in scores] for key in scores[0]}
    return figures


def _share_of_leave_one_out(found: common.Figures) -> str:
    """With a 95% interval, from a paired bootstrap over the texts."""
    ours, theirs = (np.array(found[m]["comprehensiveness"]) for m in METHODS[2:4])
    draws = np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))
    low, high = np.percentile(100 * ours[draws].sum(1) / theirs[draws].sum(1), [2.5, 97.5])
    return f"{100 * ours.sum() / theirs.sum():.1f} ({low:.1f} to {high:.1f})"


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--texts", type=int, default=300)
    parser.add_argument("--peer-texts", type=int, default=50, help="for gradients and LIME")
    parser.add_argument("--lime-samples", type=int, default=5000)
    options = parser.parse_args()
    torch.set_num_threads(1)

    def result(name: str, measure: Callable, *more: object) -> common.Figures | None:
        wanted = partial(measure, options.data, *more) if re.search(options.only, name) else None
        return common.remembered(options.work / "explanations" / f"{name}.json", wanted)

    for step, methods, count in (
        ("erasure", METHODS[:4], options.texts),
        ("peers", METHODS[2:], options.peer_texts),
    ):
        more = methods, count, options.lime_samples
        cases = [x for x in CASES if step == "erasure" or x.endswith("short")]  # LIME is slow
        results = {case: result(f"{step}-{case}", _erasure, case, *more) for case in cases}
        measured = {case: found for case, found in results.items() if found}
        for key in ("comprehensiveness", "sufficiency"):
            rows = [
                [case, *(f"{fmean(found[method][key]):.3f}" for method in methods)]
                for case, found in measured.items()
            ]
            common.print_table([key, *methods], rows)
        rows = [[case, _share_of_leave_one_out(found)] for case, found in measured.items()]
        common.print_table([f"{count} texts", "contribution, in % of leave_one_out"], rows)


if __name__ == "__main__":
    main()
