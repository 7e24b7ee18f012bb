"""Whether a ticket is still answered rightly above a quote, and below a greeting or a banner."""

import random
from collections import defaultdict
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import mean

import numpy as np

import attnserve
from attnserve._data.examples import Examples
from benchmarks import common
from benchmarks.common import cut_rows

_EXAMPLES = Path(__file__).parents[1] / "examples"
_SETS = ("tickets", "banking77")
_ROWS, _TEST_ROWS = {"small": 1000, "base": 200}, 600
_HEADER = (
    "From: Ann Lee <ann@example.org>\nSent: Monday, 3 March 2025 09:10\nTo: help@example.com\n"
    "Subject: Your message\n\n"
)
# {0} is the newer message, and {1} the older one.
_MAILS = (
    "{0}\n\nOn Mon, 3 Mar 2025 at 09:10, Ann Lee <ann@example.org> wrote:\n> {1}",
    "{0}\n\n________________________________\n" + _HEADER + "{1}",
    "{0}\n\n-----Original Message-----\n" + _HEADER + "{1}",
    "{0}\n\n---------- 原始邮件 ----------\n发件人: 李安\n主题: 回复\n\n{1}",
)
_LETTERS = (
    "Hi team, I hope you are doing well.\n{}\nKind regards,\nOperations Manager",
    "Good morning,\n\n{}\n\nThanks in advance for your help!\nSent from my iPhone",
    "To whom it may concern:\n{}\nYours faithfully, a long-standing customer",
    "Hello again, sorry to bother you. {} Cheers, and have a nice weekend",
    "Dear Sir or Madam,\n{}\n--\nThis message is confidential. Tel. 555 0100",
)
_FORMS = (
    "{0}\nFrom: York\nTo: Derby\nDate: 9 April\n{1}",
    "{0}\nFrom: Joe Park <joe@example.org>\nSubject: Hello\nDate: 9 April 2026\n\nMessage:\n{1}",
)
# Model-written, after the rule and its list of words were settled on others.
_OPENINGS = (
    "Hello there,",
    "Dear Sirs,",
    "Hi Kwame,",
    "Good day team,",
    "One for you?",
    "Can somebody get back to this lady?",
    "Not my area, sorry.",
    "Adding the support address.",
    "Hey Mia, could you have a go at this? Ta",
    "Please action.",
    "Second time they have written in.",
    "Sharing for visibility.\n\nOmar Haddad\nReception",
    "This came to the sales inbox by mistake",
    "You have a new form entry",
    "New request from the mobile app",
    "Missed chat",
    "This email is from an external sender. Be cautious with links.",
    "[Notice] Sent from outside your organization",
    "Do not share your credentials with anybody. We could not confirm who sent this.",
    "Please consider the environment before printing this email.",
)
_HEADINGS = (
    "Alone",
    "Lost above a quote",
    "The same, in a letter",
    "Lost below an opening",
    "Of those, abstains",
    "More abstentions above a quote",
)


def _rows(data: Path, name: str, kind: str, held_out: bool) -> tuple[Examples, Examples]:
    """To train on, and to test on."""
    if name == "tickets":
        files = ("week-1", "week-2") if held_out else ("tickets-test", "tickets-new")
        test = [
            x for file in files for x in common.pairs(common.read_file(_EXAMPLES / f"{file}.csv"))
        ]
        in_scope = common.examples_of(row for row in test if row[1] != "other")
        return common.read_file(_EXAMPLES / "tickets.csv"), in_scope
    train = cut_rows(common.read_split(data, name, "train"))
    test = (
        train.at(range(1000, len(train.texts)))
        if held_out
        else common.read_split(data, name, "test")
    )
    return train.at(range(_ROWS[kind])), cut_rows(test, _TEST_ROWS)


def _versions(test: Examples) -> list[tuple[str, ...]]:
    """Each text alone and above a quote; the same in a letter; below an opening; and its label.

    A quote has one or three texts of another class.
    """
    chance, by_label, found = random.Random(0), defaultdict(list), []
    for text, label in (rows := common.pairs(test)):
        by_label[label].append(text)

    def filled(form: str, newer: str, older: str) -> str:
        return form.format(newer, older.replace("\n", "\n> ") if "> {1}" in form else older)

    repeated = rows * -(-_TEST_ROWS // len(rows))
    for (text, label), opening in zip(repeated, cycle(_OPENINGS)):
        other = by_label[chance.choice(sorted(by_label.keys() - {label}))]
        quote = "\n".join(chance.choices(other, k=chance.choice([1, 3])))
        mail, letter = chance.choice(_MAILS), chance.choice(_LETTERS).format(text)
        replies = text, filled(mail, text, quote), letter, filled(mail, letter, quote)
        found.append((*replies, filled(chance.choice(_MAILS + _FORMS), opening, text), label))
    return found


def _measure(data: Path, name: str, kind: str, held_out: bool, path: Path) -> common.Figures:
    train, test = _rows(data, name, kind, held_out)
    if not (model := path.with_name(f"{name}-{kind}.onnx")).exists():
        rows = common.write_rows(model.with_suffix(".jsonl"), train.texts, train.labels)
        common.run_attnserve("train", rows, "--out", model, *["--base", "auto"] * (kind == "base"))
    *versions, truth = zip(*_versions(test), strict=True)
    results = [attnserve.load(model).classify_many(texts, explain=False) for texts in versions]
    right = [np.array([result.label for result in some]) == truth for some in results]
    alone, above, letter, letter_above, below = (flags.mean() for flags in right)
    abstains = [np.array([bool(result.abstain) for result in some]) for some in results]
    of_the_lost = abstains[-1][right[0] & ~right[-1]]
    lost = alone - above, letter - letter_above, alone - below
    more = abstains[1].mean() - abstains[0].mean()
    figures = alone, *lost, of_the_lost.mean() if len(of_the_lost) else 1.0, more
    return {heading: 100 * float(x) for heading, x in zip(_HEADINGS, figures, strict=True)}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--held-out", action="store_true", help="on training rows, to choose by")
    options = parser.parse_args()
    for kind in _ROWS:
        runs = {
            f"{name}-{kind}{'-held-out' * options.held_out}": partial(
                _measure, options.data, name, kind, options.held_out
            )
            for name in _SETS
        }
        if not (found := common.each_remembered(options, "quotes", runs)):
            continue
        table = {name: [figures[x] for x in _HEADINGS] for name, figures in found.items()}
        table["Mean"] = list(map(mean, zip(*table.values(), strict=True)))
        rows = [[name, *(f"{x:.1f}" for x in row)] for name, row in table.items()]
        common.print_table([kind, *_HEADINGS], rows)


if __name__ == "__main__":
    main()
