from typing import Annotated

import typer

from attnserve._cli.common import (
    DeviceOption,
    ExamplesOption,
    JsonOption,
    MinScoreOption,
    ModelArgument,
    QuestionOption,
    SimilarOption,
    TargetOption,
    TextArgument,
    TopKOption,
    VersusOption,
    given_text,
    naming_flags,
    print_json,
    similar_count,
)
from attnserve._cli.heat_map import show_explanation
from attnserve._cli.terminal import showing_progress
from attnserve._model import load


def explain(
    model: ModelArgument,
    text: TextArgument = None,
    top_k: TopKOption = 5,
    target: TargetOption = None,
    versus: VersusOption = None,
    min_score: MinScoreOption = None,
    question: QuestionOption = None,
    phrases: Annotated[
        int, typer.Option(help="How many phrases to show for, and how many against.")
    ] = 5,
    occlusion: Annotated[
        bool, typer.Option("--occlusion", help="Also run the text without each token in turn.")
    ] = False,
    matrices: Annotated[
        bool, typer.Option("--matrices", help="Also show mixed attention's matrices.")
    ] = False,
    examples: ExamplesOption = None,
    similar: SimilarOption = None,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Explain one text in depth, with the phrases for and against its class."""
    with showing_progress():
        loaded = load(model, device=device, examples=examples or None)
    text = given_text(text)
    with naming_flags():
        explanation = loaded.explain(
            text,
            top_k=top_k,
            target=target,
            versus=versus,
            min_score=min_score,
            question=question,
            similar=similar_count(similar, examples),
            phrases=phrases,
            occlusion=occlusion,
            matrices=matrices,
        )
    if as_json:
        print_json(explanation.to_dict())
    else:
        show_explanation(text, explanation)
