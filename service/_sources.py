"""Which model files a server is to serve."""

from pathlib import Path

from attnserve._errors import AttnserveError, quoted
from attnserve._runtime.model_file import BUILT_IN, locate


def find_sources(names: list[str], mount: Path | None) -> list[Path]:
    """The files and folders behind these paths and built-in names."""
    if not names:
        # A mount with no model in it is an error, not a reason to answer with the built-ins.
        names = [str(mount)] if mount and mount.exists() else list(BUILT_IN)
    sources = [
        Path(name) if name not in BUILT_IN and Path(name).is_dir() else locate(name)
        for name in names
    ]
    for source in sources:
        if not model_files([source]):
            raise AttnserveError(f"The folder {source} has no .onnx file. Put a model in it.")
    for paths in model_files(sources).values():
        only_file(paths)
    return sources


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
            found.setdefault(path.stem, []).append(path)
    return found


def only_file(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise AttnserveError(
            f"Two models are named {quoted(paths[0].stem)}: {paths[0]} and {paths[1]}. "
            "Rename one of the files."
        )
    return paths[0]
