"""`--rename` and `--remove`. They match labels as the data's own spellings match each other."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from attnserve._data.asked import about_question, strings_in
from attnserve._data.profile import fold_label
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._system.arguments import wrong_argument

_EQUALS = re.compile(r"(?<=[^<>!=])=")  # not that of a label such as <=50K


@dataclass(frozen=True)
class Relabelling:
    renamed: dict[str, str] = field(default_factory=dict)  # by the old label, folded
    removed: frozenset[str] = frozenset()
    has_other_questions: bool = False

    @classmethod
    def of(cls, rename: Any, remove: Any) -> Self:
        if isinstance(rename, Mapping):
            pairs = [strings_in("rename", list(pair)) for pair in rename.items()]
        else:
            pairs = [_EQUALS.split(text, 1) for text in strings_in("rename", rename)]
        renamed: dict[str, str] = {}
        for pair in pairs:
            if len(pair) != 2 or not all(map(str.strip, pair)):
                raise wrong_argument("--rename", "OLD=NEW, such as bills=billing", "=".join(pair))
            if renamed.setdefault(fold_label(pair[0]), new := pair[1].strip()) != new:
                raise AttnserveError(f"--rename gives {quoted(pair[0])} two new names. Keep one.")
        removed = frozenset(map(fold_label, strings_in("remove", remove)))
        if both := sorted(removed & renamed.keys()):
            raise AttnserveError(
                f"{listed(both)} is given to --rename and to --remove. Choose one."
            )
        return cls(renamed, removed)

    def about(self, names: Sequence[str], index: int) -> Self:
        """What concerns this one of these questions."""
        renamed = {
            old: about_question([new], names, index).get(new, new)
            for given, old in about_question(self.renamed, names, index).items()
            for new in [self.renamed[given]]
        }
        removed = frozenset(about_question(self.removed, names, index).values())
        return type(self)(renamed, removed, len(names) > 1)

    def __bool__(self) -> bool:
        return bool(self.renamed or self.removed)

    def name_of(self, label: str) -> str:
        return self.renamed.get(fold_label(label), label)

    def removes(self, label: str) -> bool:
        return fold_label(label) in self.removed

    def applied_to(self, classes: Mapping[str, str]) -> dict[str, str]:
        """Of names with their descriptions, which are joined where classes merge."""
        found: dict[str, list[str]] = {}
        for name in sorted(classes, key=lambda name: self.name_of(name) != name):
            new = self.name_of(name)
            if not self.removes(new):
                new = next((x for x in found if fold_label(x) == fold_label(new)), new)
                found.setdefault(new, []).append(classes[name])
        return {name: " ".join(filter(None, parts)) for name, parts in found.items()}

    def check(self, labels: Iterable[str]) -> None:
        """A misspelt label would change nothing, and nobody would know."""
        labels = sorted(set(labels))
        for flag, given, known in (
            ("--rename", self.renamed, labels),
            ("--remove", self.removed, [*labels, *self.renamed.values()]),
        ):
            if unknown := sorted(set(given) - set(map(fold_label, known))):
                raise AttnserveError(
                    f"{flag} names {listed(unknown)}, which is no label here. There are "
                    f"{listed(labels) or 'none'}."
                    + " For another question's, write QUESTION:LABEL."
                    * self.has_other_questions
                )
