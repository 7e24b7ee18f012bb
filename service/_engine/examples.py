"""One model's `--examples`, kept in step with their files and with that model."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from attnserve._errors import AttnserveError, first_line, quoted
from attnserve._runtime.card import Card
from attnserve._similar.examples import ExampleTexts, what_reading_goes_by
from attnserve._system.arguments import user_errors
from attnserve._system.processes import exit_with_parent
from attnserve._system.reporter import QuietReporter
from attnserve.service._engine.sources import encodable, stamp_of
from attnserve.service._logs import log

_SMALL_BYTES = 300_000  # which are read in about as long as a process takes to start
_POLL_SECONDS = 0.05


class ExampleFiles:
    def __init__(self, model: str, paths: list[Path]) -> None:
        self._model, self._paths = model, paths
        self.texts: ExampleTexts | None = None
        self.error: str | None = None
        self._stamp: object = None
        self._reading = self._was_missing = False

    def refresh(self, card: Card, at_the_start: bool = False) -> None:
        """At the start a small file is read at once, so that a fault in it stops the server."""
        if self._reading:
            return
        try:
            files = [
                file for x in self._paths for file in (sorted(x.rglob("*")) if x.is_dir() else [x])
            ]
            stamp = stamp_of(files), what_reading_goes_by(card)
        except OSError as error:
            # It must be missing twice running: many tools delete a file just before they write it.
            if self._was_missing and self._stamp:
                self.texts = self._stamp = None
                self._take(f"{error.filename} is gone.")
            self._was_missing = True
            return
        self._was_missing = False
        if stamp == self._stamp:
            return
        self._stamp = stamp
        if at_the_start and sum(size for _, size, *_ in stamp[0]) <= _SMALL_BYTES:
            self._take(_read(self._paths, card), announce=False)
        else:
            self._reading = True
            threading.Thread(target=self._read_elsewhere, args=(card,), daemon=True).start()

    async def ready(self) -> ExampleTexts:
        while self.texts is None and self._reading:
            await asyncio.sleep(_POLL_SECONDS)
        if self.texts is None:
            message = f"The examples of {quoted(self._model)} could not be read. /models says why."
            raise AttnserveError(message, "no_examples")
        return self.texts

    def _read_elsewhere(self, card: Card) -> None:
        """In a thread, reading would hold the GIL, and every request would wait for its turns."""
        spawn = multiprocessing.get_context("spawn")
        try:
            results, sender = spawn.Pipe(duplex=False)
            process = spawn.Process(target=_send, args=(sender, self._paths, card), daemon=True)
            with results:
                with sender:
                    process.start()
                self._take(results.recv())
            process.join()
        except (EOFError, OSError):
            self._take("The process that read them failed, perhaps for lack of memory.")
        finally:
            self._reading = False

    def _take(self, found: ExampleTexts | str, announce: bool = True) -> None:
        if isinstance(found, str):
            self.error = encodable(found)
        else:
            self.texts, self.error = found, None
        if announce:
            self.announce()

    def announce(self) -> None:
        if self.error:
            kept = " The earlier ones still serve." * (self.texts is not None)
            message = f"The examples of {quoted(self._model)} were not read: {self.error}{kept}"
            log(logging.ERROR, "examples_failed", message, model=self._model)
        elif self.texts is not None:
            message = f"Model {quoted(self._model)} has {len(self.texts):,} examples."
            log(logging.INFO, "examples_loaded", message, model=self._model)


def _read(paths: list[Path], card: Card) -> ExampleTexts | str:
    """Or why not. Its notices would put a user's text in the log."""
    try:
        with user_errors():
            return ExampleTexts(paths, card, QuietReporter())
    except Exception as error:  # whatever is wrong with a new file, the server goes on
        return first_line(error)


def _send(sender: Connection, paths: list[Path], card: Card) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    exit_with_parent()
    if hasattr(os, "nice"):
        os.nice(10)
    sender.send(_read(paths, card))
