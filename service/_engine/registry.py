"""The models that one process serves, kept in step with their files."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path

from attnserve._errors import AttnserveError, first_line, listed, quoted
from attnserve._runtime.loading import open_content, open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._similar.examples import ExampleTexts
from attnserve.service._engine.examples import ExampleFiles
from attnserve.service._engine.sources import (
    Sources,
    Stamp,
    encodable,
    model_files,
    only_file,
    stamp_of,
)
from attnserve.service._logs import log

# These are the machine's faults and not a file's, and no process should serve with them.
_DEVICE_FAULTS = ("no_cuda", "self_test")


class Registry:
    """`refresh` runs on another thread, so it replaces `predictors` and `errors`, never edits them.

    A request holds on to the predictor that it began with, and so never mixes two versions.
    """

    def __init__(self, sources: Sources, runtime: Runtime, strict: bool = True) -> None:
        """A bad file is an error if `strict`. A replacement for a dead process only reports it."""
        self._paths, self.default_name, examples, loaded = sources
        self.examples = {name: ExampleFiles(name, paths) for name, paths in examples}
        self._runtime = runtime
        self.predictors: dict[str, Predictor] = {}
        self.errors: dict[str, str] = {}
        self._stamps: dict[str, Stamp] = {}
        self._missing: set[str] = set()
        self._unreadable = False
        for own in loaded:
            self.predictors[own.name] = self._on_its_device(
                open_content(own.content, own.source, self._runtime, timed=True)
            )
        for name, paths in model_files(self._paths).items():
            self._stamps[name] = stamp_of(paths)
            try:
                self.predictors[name] = self._open(paths)
            except AttnserveError as error:
                if strict or error.code in _DEVICE_FAULTS:
                    raise
                self._set_error(name, error)
        if strict and self.default_name:
            self.get(None)
        self._refresh_examples(at_the_start=True)
        for file in self.examples.values():
            if strict and file.error:
                raise AttnserveError(f"--examples cannot be read: {file.error}")
        self.device = self._runtime.device

    def announce(self) -> None:
        for first in list(self.predictors.values())[:1]:
            message = f"Device: {first.device}. {first.device_reason}."
            log(logging.INFO, "device", message, device=first.device)
        for name in self.predictors | self.errors:
            self._log_state(name)
        for file in self.examples.values():
            file.announce()

    def status(self) -> tuple[dict[str, Predictor], dict[str, str]]:
        return self.predictors, self.errors

    def get(self, name: str | None) -> Predictor:
        name, predictors = self.default_name if name is None else name, self.predictors
        if name is None or name not in predictors:
            known = f"Use one of: {listed(list(predictors))}" if predictors else "Nor is any other"
            cause = ", since its file could not be loaded" * (name in self.errors)
            fault = f"No model named {quoted(name)} is served{cause}"
            if name is None:
                fault = "This server has no --default-model, so a request must name its `model`"
            raise AttnserveError(f"{fault}. {known}.", "unknown_model")
        return predictors[name]

    async def examples_of(self, name: str) -> ExampleTexts:
        """It waits for a file that is still being read for the first time."""
        if name not in self.examples:
            message = f"Model {quoted(name)} has no similar texts: it is served without --examples."
            raise AttnserveError(message, "no_examples")
        return await self.examples[name].ready()

    async def keep_up(self, seconds: float) -> None:
        # Polled, since file events are lost on network mounts and behind swapped links.
        while True:
            await asyncio.sleep(seconds)
            await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        try:
            files = model_files(self._paths)
            stamps = {name: stamp_of(paths) for name, paths in files.items()}
        except OSError as error:
            if not self._unreadable:
                message = f"The models cannot be listed, and stay as they are: {error}"
                log(logging.WARNING, "models_unreadable", message)
            self._unreadable = True
            return
        self._unreadable = False
        for name, stamp in stamps.items():
            if stamp != self._stamps.get(name):
                self._stamps[name] = stamp
                self._load(name, files[name])
        # A file must be missing twice running: many tools delete one just before they write it.
        missing = self._stamps.keys() - stamps.keys()
        for name in missing & self._missing:
            del self._stamps[name]
            self.predictors = {key: one for key, one in self.predictors.items() if key != name}
            self._set_error(name, None)
            message = f"Model {quoted(name)} is unloaded, since its file is gone."
            log(logging.INFO, "model_unloaded", message, model=name)
        self._missing = missing
        self._refresh_examples()

    def _refresh_examples(self, at_the_start: bool = False) -> None:
        for name in self.examples.keys() & self.predictors.keys():
            self.examples[name].refresh(self.predictors[name].card, at_the_start)

    def _open(self, paths: list[Path]) -> Predictor:
        return self._on_its_device(open_predictor(only_file(paths), self._runtime, timed=True))

    def _on_its_device(self, predictor: Predictor) -> Predictor:
        # `auto` chooses once. A model that arrives later never falls back to the CPU.
        self._runtime = replace(self._runtime, device=predictor.device)
        return predictor

    def _load(self, name: str, paths: list[Path]) -> None:
        try:
            self.predictors = self.predictors | {name: self._open(paths)}
            self._set_error(name, None)
        except Exception as error:  # whatever is wrong with a new file, the old model goes on
            self._set_error(name, error)
        self._log_state(name)

    def _set_error(self, name: str, error: Exception | None) -> None:
        others = {key: message for key, message in self.errors.items() if key != name}
        self.errors = others if error is None else others | {name: encodable(first_line(error))}

    def _log_state(self, name: str) -> None:
        if name in self.errors:
            kept = " The earlier version still serves." * (name in self.predictors)
            message = f"Model {quoted(name)} was not loaded: {self.errors[name]}{kept}"
            log(logging.ERROR, "model_load_failed", message, model=name)
        else:
            version, precision = self.predictors[name].version, self.predictors[name].precision
            default = " (the default)" * (name == self.default_name)
            message = f"Model {quoted(name)}{default} is loaded, version {version}, in {precision}."
            log(logging.INFO, "model_loaded", message, model=name, version=version)
