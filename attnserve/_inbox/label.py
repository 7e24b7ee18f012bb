"""`attnserve.label`: the rows most worth labelling, one at a time, for a person or an LLM."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from attnserve._data.unlabelled import Unlabelled
from attnserve._errors import AttnserveError
from attnserve._inbox.options import InboxKeywords, InboxOptions
from attnserve._inbox.suggest import sheet_path
from attnserve._system.arguments import whole_number
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Labelling:
    """What `label` returns.

    Attributes:
        rows: How many rows of the output have a label, including those of earlier runs.
        unusable: How many texts the LLM refused, or answered with no class. They have no label.
        command: What to run next. It trains a model on the labelled rows. If the texts are a
            server's record, it teaches them to that model instead, or with `random` calibrates it.
        warnings: What in the data was skipped or guessed at.
    """

    rows: int
    unusable: int
    command: str
    warnings: list[str]


@public(InboxOptions)
def label(
    pool: Unlabelled,
    output: str | Path,
    *,
    host: str = LOOPBACK,
    port: int = 0,
    review: bool = False,
    llm: str | None = None,
    llm_model: str | None = None,
    count: int | None = None,
    ask_again: bool = False,
    ready: Callable[[str], object] = print,
    progress: Progress | None = None,
    **options: Unpack[InboxKeywords],
) -> Labelling:
    """Label the texts that would teach a model most, in a browser or with an LLM.

    It needs the `pretrained` extra, and with an LLM also the `llm` extra. Without an LLM it serves
    a page, and returns on Ctrl-C, or on Finish in the last open tab. A later call with the same
    output goes on where this one stopped.

    Args:
        pool: The unlabelled texts: a path, a pandas DataFrame or strings.
        output: The `.csv`, `.jsonl` or `.parquet` file, which is written after every answer.
        host: The page's address. With 0.0.0.0, other machines can open it, given its token.
        port: The page's port. By default, any free one.
        review: Show only the model-labelled rows whose label the other rows cast doubt on.
        llm: The address of an OpenAI-compatible endpoint, such as `http://127.0.0.1:8080/v1`. Its
            key is the variable `ATTNSERVE_LLM_API_KEY`.
        llm_model: The LLM's name at that endpoint.
        count: The most texts to send to the LLM, including those of earlier runs on this output.
        ask_again: Send once more the texts that an LLM refused, or left without a label.
        ready: Called with the page's address, which holds its token.
        progress: Called often, with the step's name and the share done.
    """
    settings, reporter = InboxOptions(**options), Reporter(progress)
    given = [x is not None for x in (llm, llm_model, count)]
    if (any(given) or ask_again) and (not all(given) or review or port or host != LOOPBACK):
        raise AttnserveError(
            "--llm, --llm-model and --count go together, and not with --review, --host or --port. "
            "--ask-again needs them too."
        )
    if settings.asked()[1:] and llm:
        raise AttnserveError("--llm takes one --question at a time.")
    if llm and all(x is None for x in (settings.classes, settings.labelled, settings.model)):
        raise AttnserveError("--llm needs the classes. Give them to --classes.")
    base = str(settings.base)  # any other fault of it shows only once the page is open
    if base.startswith((".", "/", "~")) and not Path(base).expanduser().is_dir():
        raise AttnserveError(f"There is no folder {base}, for --base.", "bad_base")
    path, port = sheet_path(output, pool, settings), whole_number("port", port, 0, 65535)

    # Late, so that `import attnserve` and serving need no training extra.
    from attnserve._inbox import page
    from attnserve._inbox.embedding import embedded
    from attnserve._inbox.next_steps import next_steps
    from attnserve._inbox.opening import open_inbox
    from attnserve._inbox.session import Session
    from attnserve._train.workspace import exclusive

    with exclusive(path), ExitStack() as stack:
        if llm is not None:
            from attnserve._inbox.llm import Labeller

            labeller = Labeller(llm, str(llm_model), reporter)
            most = whole_number("count", count, 1)
        else:
            listener = stack.enter_context(page.listen(host, port, reporter))
        inbox = open_inbox(pool, path, settings, reporter, every_question=llm is None)
        inbox.sheet.sync()
        embed = partial(embedded, inbox, settings)
        if review or llm is not None:  # for which random rows would be of no use, or cost money
            inbox = embed(reporter)
        session, unusable = Session(inbox, settings.seed, review, settings.random), 0
        steps = partial(next_steps, inbox, pool, settings)
        if llm is not None:
            unusable = labeller.label(session, most, ask_again)
        else:
            page.serve_page(session, embed, listener, steps, ready, reporter)
        inbox.sheet.sync()
        session.refresh()
    return Labelling(session.labelled, unusable, steps()[0].command, reporter.warnings)
