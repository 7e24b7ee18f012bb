"""Which model files a server is to serve."""

import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.model_file import BUILT_IN, locate
from attnserve._runtime.predictor import Predictor
from attnserve.service._settings import Settings

Stamp = list[tuple[int, int, int, int]]


class Sources(NamedTuple):
    paths: list[Path]  # model files, and folders of them
    # Fixed once for all processes, so that a later one never answers with another model.
    default_name: str | None
    examples: tuple[tuple[str, list[Path]], ...] = ()  # by their model's name
    loaded: Sequence[Predictor] = ()  # models from memory, which have no file to watch

    @property
    def are_built_in(self) -> bool:
        return not (self.examples or self.loaded) and set(self.paths) <= set(map(locate, BUILT_IN))


def find_sources(settings: Settings, loaded: Sequence[Predictor] = ()) -> Sources:
    """The files and folders behind the paths and built-in names that were given."""
    names, mount = settings.models, settings.mount
    if not names and not loaded:
        # A mount with no model in it is an error, not a reason to answer with the built-ins.
        names = [str(mount)] if mount and mount.exists() else list(BUILT_IN)
    sources = [
        Path(name) if name not in BUILT_IN and Path(name).is_dir() else locate(name)
        for name in names
    ]
    for source in sources:
        if not model_files([source]):
            raise AttnserveError(f"The folder {source} has no .onnx file. Put a model in it.")
    served = [*model_files(sources), *(predictor.name for predictor in loaded)]
    for name in (predictor.name for predictor in loaded if served.count(predictor.name) > 1):
        raise AttnserveError(f"Two models are named {quoted(name)}. Save one under another name.")
    first, *others = model_files(sources[:1]) or served  # a folder's order says nothing
    default = settings.default_model or (None if others else first)
    return Sources(sources, default, _examples(settings.examples, served, default), loaded)


def _examples(
    given: list[str], models: list[str], default: str | None
) -> tuple[tuple[str, list[Path]], ...]:
    found: dict[str, list[Path]] = {}
    for flag in given:
        name, _, file = flag.partition("=")
        if not file or (name not in models and Path(flag).exists()):
            name, file = default or "", flag
        if name not in models:
            raise AttnserveError(
                f"--examples {quoted(flag)} does not say which served model it is for. Give "
                f"MODEL=FILE, with one of: {listed(models)}."
            )
        if not Path(file).exists():
            raise AttnserveError(
                f"There is no file {quoted(file, 200)} for --examples.", "file_error"
            )
        found.setdefault(name, []).append(Path(file))
    return tuple(found.items())


def check_access(host: str | None, settings: Settings, sources: Sources) -> str | None:
    """Returns a warning, if one is due. A user's model gives away something of its texts.

    `host` is None where a cluster chooses it.
    """
    if settings.api_key or settings.no_api_key or (host and ipaddress.ip_address(host).is_loopback):
        return None
    risk = (
        f"On {host or 'a cluster'} without an API key, anyone who can reach the port can use the "
        "models. Set ATTNSERVE_API_KEY or --api-key-file. If something else guards the port, give "
        "--no-api-key (ATTNSERVE_NO_API_KEY=1)."
    )
    if not sources.are_built_in:
        raise AttnserveError(risk)
    return risk


def model_files(sources: list[Path]) -> dict[str, list[Path]]:
    """What is there now, by model name. Links are followed anew, so that a swap of one shows."""
    found: dict[str, list[Path]] = {}
    for source in sources:
        paths = [source]
        if source.is_dir():
            paths = [
                path
                for path in sorted(source.iterdir())
                if path.suffix.lower() == ".onnx" and not path.name.startswith(".")
            ]
        for path in filter(Path.is_file, paths):
            found.setdefault(encodable(path.stem), []).append(path)
    return found


def stamp_of(paths: list[Path]) -> Stamp:
    """What changes whenever one of these files does."""
    return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, paths)]


def encodable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON and metrics cannot."""
    return text.encode(errors="backslashreplace").decode()


def only_file(paths: list[Path]) -> Path:
    if encodable(paths[0].stem) != paths[0].stem:
        raise AttnserveError(f"The name of {paths[0]} is not UTF-8. Rename the file.")
    if len(paths) > 1:
        raise AttnserveError(
            f"Two models are named {quoted(paths[0].stem)}: {paths[0]} and {paths[1]}. "
            "Rename one of the files."
        )
    return paths[0]
