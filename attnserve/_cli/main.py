"""The `attnserve` program."""

import gc
import io
import sys
from contextlib import suppress
from typing import Annotated

import typer

from attnserve._cli.audit import audit
from attnserve._cli.calibrate import calibrate
from attnserve._cli.classify import classify
from attnserve._cli.compare import compare
from attnserve._cli.doctor import doctor
from attnserve._cli.evaluate import evaluate
from attnserve._cli.explain import explain
from attnserve._cli.export import export
from attnserve._cli.flags import command_with_flags
from attnserve._cli.inspect import inspect
from attnserve._cli.label import label
from attnserve._cli.monitor import monitor
from attnserve._cli.serve import serve
from attnserve._cli.suggest import suggest
from attnserve._cli.teach import teach
from attnserve._cli.terminal import notify
from attnserve._cli.train import train
from attnserve._data.options import DataOptions
from attnserve._errors import AttnserveError
from attnserve._inbox.options import InboxOptions
from attnserve._system import wording
from attnserve._system.arguments import user_errors
from attnserve._system.files import writing_to
from attnserve._train.options import TrainingOptions
from attnserve._version import __version__

app = typer.Typer(
    help="Train and serve text classifiers that say which class, and why.",
    epilog="Example: attnserve classify imdb-rnn 'Slow at first, but superb.'",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
_TRAINS = command_with_flags(TrainingOptions)
_SCORES = command_with_flags(DataOptions, "group_column", "multi_label")
_INSPECTS = command_with_flags(DataOptions, "abstain_label")
_READS_TEXTS = command_with_flags(
    DataOptions,
    *("label_column", "multi_label", "label_separator", "group_column", "abstain_label"),
    *("rename", "remove", "questions"),
)
_CHOOSES = command_with_flags(InboxOptions, "label_column", "group_column", "questions")
for command, flags, example in (
    (serve, None, "tickets.onnx imdb-rnn --port 8080"),
    (suggest, _CHOOSES, "inbox.csv --count 200 --output to-label.csv"),
    (label, _CHOOSES, "inbox.csv --classes queues.txt --output labelled.csv"),
    (train, _TRAINS, "tickets.csv --out tickets.onnx"),
    (teach, _SCORES, "tickets.onnx corrections.csv --rename bills=billing --out next.onnx"),
    (export, None, "tickets.checkpoint --out tickets.onnx"),
    (evaluate, _SCORES, "tickets.onnx last-week.csv"),
    (calibrate, _SCORES, "tickets.onnx last-week.csv --target-accuracy 0.9 --out next.onnx"),
    (monitor, _READS_TEXTS, "tickets.onnx record/ --days 7 --report week.html"),
    (compare, _SCORES, "tickets.onnx next.onnx last-week.csv --fail-if-worse"),
    (audit, _TRAINS, "tickets.csv --output suspects.csv"),
    (classify, _READS_TEXTS, "imdb-rnn 'Slow at first, but superb.'"),
    (explain, None, "imdb-rnn 'Fine acting, weak plot.' --occlusion"),
    (inspect, _INSPECTS, "tickets.xlsx --text-column Subject --text-column Body"),
    (doctor, None, "tickets.onnx --device cuda"),
):
    app.command(cls=flags, epilog=f"Example: attnserve {command.__name__} {example}")(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"attnserve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _flush_or_close() -> None:
    """Output that is still waiting at exit would fail there, with a traceback."""
    try:
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            raise


def main() -> None:
    gc.set_threshold(100_000)  # importing torch and tracing make millions of objects, which stay
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Chinese labels on a cp1252 console
    try:
        # Every other writer names its own file.
        with wording.worded(wording.with_flags), user_errors(), writing_to("standard output"):
            try:
                app(prog_name="attnserve")
            finally:
                _flush_or_close()
    except AttnserveError as error:
        notify(f"Error: {error}", "red")
        sys.exit(2)
