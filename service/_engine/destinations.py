"""Where a server's texts go, beside back to their callers. By default, nowhere."""

import os
from pathlib import Path

from attnserve._errors import AttnserveError, quoted
from attnserve.service._settings import Settings


def check_destinations(settings: Settings) -> dict[str, str]:
    """Returns what the start-up says of each, by its event in the log."""
    said = {}
    if settings.llm:
        from attnserve._llm.endpoint import checked_address  # late: it needs an extra

        sample = f", and so do {100 * settings.llm_sample:g}% of all recorded texts"
        said["llm"] = (
            f"Texts that the model abstains on go to {checked_address(settings.llm)}, for "
            f"{quoted(settings.llm_model)}{sample * bool(settings.llm_sample)}."
        )
    if settings.record:
        _check_folder(settings.record)
        some = (
            f"{100 * settings.record_share:g}% of the texts"
            if settings.record_share < 1
            else "Texts"
        )
        said["record"] = (
            f"{some} are recorded in {settings.record}. Beyond {settings.record_max_mb:,g} MB, "
            "the oldest are deleted."
        )
        if settings.llm and settings.record_share < 1:
            said["record"] += " The LLM's answers to the others are not kept."
    return said


def _check_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        cause = "It is a file" if isinstance(error, FileExistsError) else error.strerror
        raise AttnserveError(f"--record cannot make the folder {folder}: {cause}.") from None
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise AttnserveError(f"--record cannot write to {folder}. Choose another, or allow it.")
