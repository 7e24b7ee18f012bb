"""What `suggest` and `label` both take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from attnserve._data.asked import Asked, in_columns, parsed_questions
from attnserve._data.classes import CLASSES_IN_WORDS, Classes
from attnserve._data.examples import Data
from attnserve._data.options import DataOptions, LabelKeywords
from attnserve._data.several import sources_in
from attnserve._errors import AttnserveError
from attnserve._model import Model
from attnserve._runtime.session import Device
from attnserve._system.options import option


class InboxKeywords(LabelKeywords, total=False):
    question: str | Sequence[str] | None
    labelled: Data | None
    classes: Classes | None
    model: str | Path | Model | None
    base: str | Path
    days: int | None
    time_column: str | None
    random: bool
    seed: int
    device: Device


@dataclass(frozen=True, kw_only=True)
class InboxOptions(DataOptions):
    question: str | Sequence[str] | None = option(
        None,
        "A question to answer, written as for `train`. Its answers go in a column of its name. "
        "Default: the output's questions, or else the model's.",
        flag_type=list[str] | None,
        metavar="COLUMN[:KIND]",
    )
    labelled: Data | None = option(
        None,
        "Rows that have their labels already.",
        in_python="Give them as to `train`.",
        flag_type=list[Path] | None,
        metavar="FILE",
    )
    classes: Classes | None = option(
        None,
        CLASSES_IN_WORDS,
        in_python="Or a list of names, or a dictionary of descriptions.",
        flag_type=Path | None,
        metavar="FILE",
    )
    model: str | Path | Model | None = option(
        None,
        "Your present model. Texts that it is unsure of or unfamiliar with come first.",
        flag_type=str | None,
        metavar="MODEL",
    )
    base: str | Path = option(
        "auto",
        "The pretrained encoder that tells which texts are alike, as for `train`.",
        flag_type=str,
        metavar="auto|NAME|FOLDER",
    )
    days: int | None = option(
        None, "Choose only from the last so many days, counted from the newest text.", min=1
    )
    time_column: str | None = option(
        None, "The column with each text's time. Default: found by its name.", metavar="COLUMN"
    )
    random: bool = option(False, "Draw every row at random, as a sample for `calibrate`.")
    seed: int = option(0, "The same seed gives the same rows.", min=0, max=2**32 - 1)
    device: Device = option("auto", "auto takes a GPU if one can be used.")

    def asked(self) -> tuple[Asked, ...]:
        found = parsed_questions(self.question)
        names = [asked.name for asked in found]
        # A parent that is not asked now may have its answers in the output.
        in_columns([x if x.parent in names else replace(x, parent=None) for x in found], names)
        if found[1:] and self.multi_label:
            raise AttnserveError("With several questions, give --question COLUMN:multi.")
        return found

    def labelled_sources(self) -> list[Any]:
        return [] if self.labelled is None else sources_in(self.labelled)
