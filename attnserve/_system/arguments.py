"""Checks at the edge of the public functions, so that a mistake never surfaces deep inside."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

from attnserve._errors import AttnserveError, quoted

_EXTRA_WITH = {
    "torch": "train",
    "onnx": "train",
    "safetensors": "train",
    "sklearn": "train",
    "scipy": "train",
    "filelock": "train",
    "transformers": "pretrained",
    "huggingface_hub": "pretrained",
    "onnxscript": "pretrained",
    "httpx2": "llm",
    "python_calamine": "formats",
    "openpyxl": "formats",
    "pyarrow": "formats",
}


def wrong_argument(name: str, expected: str, value: object) -> AttnserveError:
    shown = quoted(value) if isinstance(value, str) else f"{value!r:.60}"
    if hasattr(value, "shape") and value.shape:  # which would print as a table
        shown = f"a {type(value).__name__}"
    return AttnserveError(f"{name} must be {expected}, not {shown}.")


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise wrong_argument(name, f"a whole number {bounds}", value)


def check_choice(name: str, value: object, *choices: object) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise wrong_argument(name, " or ".join(map(repr, choices)), value)


def file_to_write(name: str, value: object, *suffixes: str) -> Path:
    """Finds out now, and not after the work, whether the file can be written."""
    if not isinstance(value, str | os.PathLike):
        raise wrong_argument(name, "a path", value)
    path = Path(value)
    if suffixes and path.suffix.lower() not in suffixes:
        example = (path.stem or "name") + suffixes[0]
        raise AttnserveError(f"{name} must end in {suffixes[0]}, as in {example}.")
    if path.is_dir():
        raise AttnserveError(f"{path} is a folder. Give the name of a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise AttnserveError(f"The folder {path.parent} cannot be written to. Choose another.")
    if path.exists() and not os.access(path, os.W_OK):
        raise AttnserveError(f"{path} is read-only. Choose another name, or allow writing to it.")
    return path


def many_texts(name: str, value: object) -> list[Any]:
    """A table or a dictionary would give the names of its columns."""
    if isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "column_names"):
        raise AttnserveError(
            f"{name} must be the texts themselves, not a {type(value).__name__} that holds them. "
            'Give one column, such as df["text"].'
        )
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        raise wrong_argument(name, "a list of strings", value)
    return list(value)


@contextmanager
def user_errors() -> Iterator[None]:
    """A file that cannot be read or written, or a missing extra, becomes an `AttnserveError`."""
    try:
        yield
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        raise AttnserveError(message, "file_error") from error
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if not (extra := _EXTRA_WITH.get(package)):
            raise
        raise AttnserveError(
            f"This needs {package}, which comes with attnserve's `{extra}` extra. "
            f"In the checkout, run: pip install '.[{extra}]'",
            "missing_extra",
        ) from error
