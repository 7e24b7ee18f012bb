from contextlib import ExitStack
from typing import Annotated

import typer

from attnserve._cli.common import LabelFileOption, UnlabelledArgument
from attnserve._cli.terminal import interruptible, say, showing_progress
from attnserve._errors import counted
from attnserve._inbox import label as library

_LLM = "Labelling with an LLM"


def label(
    context: typer.Context,
    pool: UnlabelledArgument,
    output: LabelFileOption,
    host: Annotated[
        str, typer.Option(help="The page's address. 0.0.0.0 lets colleagues open it.")
    ] = library.LOOPBACK,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port. 0 takes any free one.")
    ] = 0,
    review: Annotated[
        bool, typer.Option("--review", help="Show only the model-labelled rows that are in doubt.")
    ] = False,
    llm: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="An OpenAI-compatible endpoint. Its key is ATTNSERVE_LLM_API_KEY.",
            rich_help_panel=_LLM,
        ),
    ] = None,
    llm_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The LLM's name.", rich_help_panel=_LLM)
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, help="The most texts to send to it.", rich_help_panel=_LLM)
    ] = None,
    ask_again: Annotated[
        bool,
        typer.Option(
            "--ask-again", help="Send the texts that got no label once more.", rich_help_panel=_LLM
        ),
    ] = False,
) -> None:
    """Label the texts that teach a model most, in your browser or with an LLM."""
    with interruptible(), ExitStack() as stack:

        def ready(address: str) -> None:
            stack.close()  # the progress bar
            stack.enter_context(showing_progress())  # for later warnings
            say(f"Open {address}", "bold")
            say("Each tab that opens it gets texts of its own.")
            say(f"Every answer is saved in {output}. Stop with Finish, or with Ctrl-C here.")

        found = library.label(
            pool,
            output,
            host=host,
            port=port,
            review=review,
            llm=llm,
            llm_model=llm_model,
            count=count,
            ask_again=ask_again,
            ready=ready,
            progress=stack.enter_context(showing_progress()),
            **context.obj,
        )
    if found.unusable:
        texts = counted(found.unusable, "text")
        say(f"Left without a label: {texts}. The LLM refused those, or named none of the classes.")
        say("Add --ask-again to send them once more.")
    say(f"{output} has {counted(found.rows, 'labelled row')}." + " Next:" * bool(found.rows))
    if found.rows:
        say(found.command, "bold")
    if llm and found.rows:
        say("To check the doubtful ones yourself, run `label` with --review in place of the LLM.")
