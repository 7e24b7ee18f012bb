"""The models that one process serves, kept in step with their files."""

import logging
from dataclasses import replace
from pathlib import Path

from attnserve._errors import AttnserveError, first_line, listed, quoted
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve.service._logs import log
from attnserve.service._settings import Settings
from attnserve.service._sources import model_files, only_file

_Stamp = list[tuple[int, int, int, int]]


def _stamp(paths: list[Path]) -> _Stamp:
    return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, paths)]


class Registry:
    """`refresh` runs on another thread, so it replaces `networks` and `errors`, never edits them.

    A request holds on to the network that it began with, and so never mixes two versions.
    """

    def __init__(self, settings: Settings) -> None:
        self._sources, self._runtime = settings.sources, settings.runtime
        self.predictors: dict[str, Predictor] = {}
        self.errors: dict[str, str] = {}
        self._stamps: dict[str, _Stamp] = {}
        self._missing: set[str] = set()
        self._unreadable = False
        for name, paths in model_files(self._sources).items():
            self._stamps[name] = _stamp(paths)
            predictor = self.predictors[name] = open_predictor(only_file(paths), self._runtime)
            # `auto` chooses once. A model that arrives later never falls back to the CPU.
            self._runtime = replace(self._runtime, device=predictor.device)
        self.default_name = settings.default_model or next(iter(self.predictors), "")
        self.get(self.default_name)

    def announce(self) -> None:
        first = next(iter(self.predictors.values()))
        message = f"Device: {first.device}. {first.device_reason}."
        log(logging.INFO, "device", message, device=first.device)
        for predictor in self.predictors.values():
            self._log_loaded(predictor)

    def get(self, name: str | None) -> Predictor:
        name, predictors = self.default_name if name is None else name, self.predictors
        if name not in predictors:
            known = f"Use one of: {listed(list(predictors))}" if predictors else "Nor is any other"
            message = f"No model named {quoted(name)} is served. {known}."
            raise AttnserveError(message, "unknown_model")
        return predictors[name]

    def refresh(self) -> None:
        try:
            files = model_files(self._sources)
            stamps = {name: _stamp(paths) for name, paths in files.items()}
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
            self.predictors = {key: net for key, net in self.predictors.items() if key != name}
            self._set_error(name, None)
            message = f"Model {quoted(name)} is unloaded, since its file is gone."
            log(logging.INFO, "model_unloaded", message, model=name)
        self._missing = missing

    def _load(self, name: str, paths: list[Path]) -> None:
        try:
            predictor = open_predictor(only_file(paths), self._runtime)
        except Exception as error:  # whatever is wrong with a new file, the old model goes on
            self._set_error(name, first_line(error))
            kept = " The earlier version still serves." * (name in self.predictors)
            message = f"Model {quoted(name)} was not loaded: {first_line(error)}{kept}"
            log(logging.ERROR, "model_load_failed", message, model=name)
            return
        self.predictors = self.predictors | {name: predictor}
        self._set_error(name, None)
        self._log_loaded(predictor)

    def _set_error(self, name: str, error: str | None) -> None:
        others = {key: message for key, message in self.errors.items() if key != name}
        self.errors = others if error is None else others | {name: error}

    def _log_loaded(self, predictor: Predictor) -> None:
        default = " (the default)" * (predictor.name == self.default_name)
        message = f"Model {quoted(predictor.name)}{default} is loaded, version {predictor.version}."
        log(logging.INFO, "model_loaded", message, model=predictor.name, version=predictor.version)
