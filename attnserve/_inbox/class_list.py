"""A question's classes, as people add, describe, rename and remove them while they label."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from attnserve._data.asked import Asked
from attnserve._data.classes import load_classes
from attnserve._data.profile import fold_label
from attnserve._data.relabelling import Relabelling
from attnserve._data.writers import write_table
from attnserve._inbox.journal import Entry, Journal
from attnserve._inbox.layout import LABEL
from attnserve._system.commands import unused
from attnserve._system.reporter import QuietReporter


@dataclass(frozen=True)
class ClassList:
    """Once it has been changed, it has a file of its own, so that no file of the user's is."""

    descriptions: dict[str, str] = field(default_factory=dict)  # in the order of their buttons
    # By a former name, folded: its name today, or None if the class was removed. Other files and
    # a model still have the former one.
    renamed: dict[str, str | None] = field(default_factory=dict)
    listed: dict[str, str] = field(default_factory=dict)  # as --classes last had them
    path: Path | None = None

    @classmethod
    def opened(
        cls, journal: Journal, asked: Asked, listed: dict[str, str], flags: Relabelling
    ) -> Self:
        """As it was left, with whatever its owner has changed in --classes since."""
        last = last_entry(journal, asked)
        if not last.get("classes"):
            listed_before = last.get("listed", {})
            own = cls(flags.applied_to(listed or listed_before), {}, listed or listed_before)
            return own.saved(journal, asked) if listed_before and not listed else own
        left = cls({}, last["renamed"], last["listed"], journal.sheet.with_name(last["classes"]))
        left = left.with_edits_of_its_file()
        found = flags.applied_to(left.descriptions)
        for name, description in listed.items():
            is_edited = bool(description) and description != left.listed.get(name)
            for today in filter(None, map(left.name_of, flags.applied_to({name: ""}))):
                found |= {today: description} if is_edited or today not in found else {}
        now = replace(left, descriptions=found, listed=left.listed | listed)
        return now if now == left else now.saved(journal, asked)

    def with_edits_of_its_file(self) -> Self:
        if not self.path or not self.path.exists():
            return self
        in_file = load_classes(self.path, QuietReporter(), fewest=0)
        return replace(self, descriptions=self.descriptions | in_file)

    def saved(self, journal: Journal, asked: Asked) -> Self:
        stem = journal.sheet.name.removesuffix(".gz").rpartition(".")[0]
        words = [stem, *re.findall(r"\w+", asked.name[:40]) * (asked.name != LABEL), "classes.csv"]
        path = self.path or unused(journal.sheet.with_name("-".join(words)))
        rows = [list(row) for row in self.descriptions.items()]
        write_table(path, {"name": "string", "description": "string"}, rows)
        return replace(self, path=path).noted(journal, asked)

    def noted(self, journal: Journal, asked: Asked) -> Self:
        """So that a later run has these classes, even without --classes."""
        entry = {
            "classes": self.path and self.path.name,
            "renamed": self.renamed,
            "listed": self.listed,
        }
        journal.add([(asked, entry)])
        return self

    def name_of(self, label: str) -> str | None:
        """Today, of one that another file or a model has."""
        return label if label in self.descriptions else self.renamed.get(fold_label(label), label)

    def including(self, names: Iterable[str]) -> Self:
        """A class that it has keeps its place and its spelling."""
        known = set(map(fold_label, self.descriptions))
        new = {fold_label(name): name for name in names}
        added = {name: "" for key, name in new.items() if key not in known}
        return replace(self, descriptions=self.descriptions | added)

    def describing(self, name: str, description: str) -> Self:
        renamed = {old: new for old, new in self.renamed.items() if old != fold_label(name)}
        return replace(self, descriptions=self.descriptions | {name: description}, renamed=renamed)

    def without(self, label: str) -> Self:
        kept = {
            x: text for x, text in self.descriptions.items() if fold_label(x) != fold_label(label)
        }
        return replace(self, descriptions=kept)

    def renaming(self, old: str, new: str | None) -> Self:
        """To a name that it has, this merges. To None, it removes."""
        found = dict(self.descriptions)
        if new and new in found:
            found[new] = "; ".join(filter(None, (found[new].rstrip("."), found.pop(old))))
        pairs = ((new if name == old else name, text) for name, text in found.items())
        renamed = {x: new if name == old else name for x, name in self.renamed.items()}
        renamed[fold_label(old)] = new
        return replace(self, descriptions={x: text for x, text in pairs if x}, renamed=renamed)


def last_entry(journal: Journal, asked: Asked) -> Entry:
    """About this question's classes. Empty if there is none."""
    return next((entry for entry in reversed(journal.about(asked)) if "renamed" in entry), {})
