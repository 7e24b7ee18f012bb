"""The models that one process serves."""

from pathlib import Path

from attnserve._errors import AttnserveError, listed, quoted
from attnserve._model import open_network
from attnserve._model_file import BUILT_IN, locate
from attnserve._network import Network
from attnserve._session import usable_cores
from attnserve.service._settings import Settings


def find_models(sources: list[str], mount: Path | None) -> list[Path]:
    """The files behind these paths, folders and built-in names."""
    if not sources:
        # A mount with no model in it is an error, not a reason to answer with the built-ins.
        sources = [str(mount)] if mount and mount.exists() else list(BUILT_IN)
    found: dict[str, Path] = {}
    for path in (path for source in sources for path in _files_of(source)):
        if path.stem in found:
            raise AttnserveError(
                f"Two models are named {quoted(path.stem)}: {found[path.stem]} and {path}. "
                "Rename one of the files."
            )
        found[path.stem] = path
    return list(found.values())


def _files_of(source: str) -> list[Path]:
    folder = Path(source)
    if source in BUILT_IN or not folder.is_dir():
        return [locate(source)]
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() == ".onnx" and not path.name.startswith(".")
    ]
    if not files:
        raise AttnserveError(f"The folder {folder} has no .onnx file. Put a model in it.")
    return files


class Registry:
    def __init__(self, settings: Settings) -> None:
        threads = max(1, usable_cores() // settings.workers)
        networks = [open_network(path, settings.device, threads) for path in settings.models]
        self.networks = {network.name: network for network in networks}
        self.default = self._named(settings.default_model or networks[0].name)

    def get(self, name: str | None) -> Network:
        return self.default if name is None else self._named(name)

    def _named(self, name: str) -> Network:
        if name not in self.networks:
            raise AttnserveError(
                f"No model named {quoted(name)} is served. Use one of: "
                f"{listed(list(self.networks))}.",
                "unknown_model",
            )
        return self.networks[name]
