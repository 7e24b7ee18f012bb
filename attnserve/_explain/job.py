"""One text in depth. Nothing here is on the path of `/classify`."""

from typing import NamedTuple

import numpy as np

from attnserve._classify.job import Job
from attnserve._classify.options import check_count
from attnserve._classify.results import Reply, Results
from attnserve._classify.work import Inference, Work
from attnserve._errors import AttnserveError
from attnserve._explain.occlusion import leave_one_out
from attnserve._explain.phrases import top_phrases
from attnserve._runtime.model_file import of_head
from attnserve._runtime.predictor import Floats
from attnserve._runtime.questions import log_softmax

MAX_PHRASES = 100
MAX_OCCLUDED_TOKENS = 4_000

_MATRICES = ["soft", "enhancement", "reduction"]


class ExplainOptions(NamedTuple):
    phrases: int = 5
    occlusion: bool = False
    matrices: bool = False


def check_explainable(job: Job, asked: ExplainOptions) -> int:
    """Of a job of one text, which has been read. Returns the tokens of further inference."""
    check_count("phrases", asked.phrases, MAX_PHRASES)
    outputs = {output.name for output in job.predictor.session.get_outputs()}
    if asked.matrices and not outputs.issuperset(_MATRICES):
        raise AttnserveError(
            "Only a mixed-attention model has matrices. Choose one, or do not ask for them.",
            "no_matrices",
        )
    size = len(job.tokens.texts)
    in_one_window = min(size - (len(job.windows) > 1), job.predictor.window)
    for name, limit in (("occlusion", MAX_OCCLUDED_TOKENS), ("matrices", in_one_window)):
        if getattr(asked, name) and size > limit:
            raise AttnserveError(
                f"The text has {size:,} tokens, over the limit of {limit:,} for {name}. Send a "
                "part of it.",
                "too_long_to_explain",
            )
    # Occlusion runs a window once for each of its tokens, and twice more.
    may_grow = job.read_tokens.undecided and (asked.occlusion or asked.matrices)
    windows = job.predictor.builder.windows(job.tokens) if may_grow else job.windows
    return sum(
        ((len(window.tokens) + 2) * asked.occlusion + 2 * asked.matrices) * window.length
        for window in windows
    )


def explanation(job: Job, results: Results, text: str, asked: ExplainOptions) -> Work[Reply]:
    [reply] = yield from results.replies()
    sides = yield from top_phrases(text, reply, job.predictor, asked.phrases)
    reply["phrases_for"], reply["phrases_against"] = sides
    [needed] = job.predictor.card.heads[job.asked].decision.needed_scores(results.own).tolist()
    if (
        reply["abstain"] == "unsure"
        and job.options.min_score is None
        and needed > results.own.sureness[0]
    ):
        reply["needed_score"] = needed
    if asked.occlusion:
        labels = [results.contrasts[0].target] + (
            [] if results.versus is None else [results.versus]
        )

        def log_scores(logits: Floats) -> Floats:
            return results.log_scores(0, logits)[:, labels]

        whole, tokens = log_scores(results.outputs[job.asked].logits), job.read_tokens.of(0)
        without = yield from leave_one_out(job.predictor, tokens, job.asked, log_scores)
        falls = _probability(whole) - _probability(without)
        reply["occlusion"] = job.read_tokens.spread(falls).tolist()
    if asked.matrices:
        reply["matrices"] = yield from _matrices(job)
    return reply


def _matrices(job: Job) -> Work[dict[str, list[list[float]]]]:
    predictor, real, outputs = job.predictor, slice(len(job.windows[0].tokens)), []

    def take(*_: object) -> None:
        names = [of_head(_MATRICES[0], job.asked), *_MATRICES[1:]]  # all heads share the others
        outputs.extend(predictor.session.run(names, predictor.inputs(job.windows)))

    # Batches have no such outputs. Fetched on a batch's turn, they never hold up a server's loop.
    yield Inference(predictor, job.windows, take)
    spread = job.read_tokens.spread
    soft, enhancement, reduction = (spread(spread(x[0, real, real]).T).T for x in outputs)
    matrices = (soft, enhancement, reduction, soft + enhancement - reduction)
    return {n: m.tolist() for n, m in zip([*_MATRICES, "combined"], matrices, strict=True)}


def _probability(logs: Floats) -> Floats:
    """Of the first label. Beside a second one, as if there were only those two."""
    return np.exp(log_softmax(logs) if logs.shape[1] > 1 else logs)[:, 0]
