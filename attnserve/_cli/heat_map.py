"""One result in the terminal, with the text coloured by each token's contribution."""

from bisect import bisect

from rich.text import Text

from attnserve._cli.terminal import cell, say, show_table, stdout, warn
from attnserve._errors import quoted
from attnserve._result import Explanation, Result, Span, Token, abstention_in_words, answer_in_words
from attnserve._text.escaping import printable

# Blue and orange, pale to strong, which colour-blind people can tell apart.
_FOR = ("#d7e8ff", "#a6ccff", "#6badff")
_AGAINST = ("#ffe7cc", "#ffc88f", "#ffa347")
_STRONGEST = 8
_LOW_COVERAGE = 0.5


def show_result(text: str, result: Result, occlusion: list[float] | None = None) -> None:
    if result.answers:
        for name, answer in result.answers.items():
            say(f"{name}: {answer_in_words(answer)}", "bold")
        say()
        say(f"About {result.question}. For another, give --question.")
    scores = "   ".join(f"{score.label} {score.score:.1%}" for score in result.scores)
    say(scores or "No label belongs under the parent question's answer.", "bold")
    if result.value is not None and not result.answers:
        say(f"The median level: {answer_in_words(result)}", "bold")
    if result.labels is not None:
        say(f"Labels: {', '.join(result.labels) or 'none'}", "bold")
    if abstention := abstention_in_words(result):
        say(abstention, "yellow")
    elif result.familiarity is not None:
        say(f"Familiarity {result.familiarity:.2f}")
    if result.coverage < _LOW_COVERAGE:
        warn(f"The model knows only {result.coverage:.0%} of these tokens. Is it the right one?")
    tokens, unread = result.tokens or [], result.unread or []
    for span in unread[:_STRONGEST]:
        say(f"Not read: {quoted(' '.join(text[span.start : span.end].split()))}")
    say()
    stdout.print(_coloured(text, tokens, unread), soft_wrap=True)
    versus = f", versus {quoted(result.versus)}" if result.versus else ""
    strongest = sorted(enumerate(tokens), key=lambda item: -abs(item[1].contribution))
    show_table(
        f"Evidence for (+, blue) and against (-, orange) {quoted(result.target)}{versus}",
        ["Token", "Contribution", "Attention", *["Probability lost without it"] * bool(occlusion)],
        [
            [token.text[:40], f"{token.contribution:+.3f}", f"{token.attention:.3f}"]
            + ([f"{occlusion[index]:+.1%}"] if occlusion else [])
            for index, token in strongest[:_STRONGEST]
        ],
    )
    if result.similar:
        rows = [[cell(x.text), cell(x.label), f"{x.similarity:.2f}"] for x in result.similar]
        show_table("Similar texts", ["Text", "Label", "Similarity"], rows, left=2)
    elif result.similar is not None:
        say("No example shares a word with this text.")


def show_explanation(text: str, explanation: Explanation) -> None:
    show_result(text, explanation, explanation.occlusion)
    sides = {"Phrases for": explanation.phrases_for, "Phrases against": explanation.phrases_against}
    for title, phrases in sides.items():
        if phrases:
            rows = [[phrase.text[:80], f"{phrase.contribution:+.3f}"] for phrase in phrases]
            show_table(title, ["Phrase", "Contribution"], rows)
    for name, matrix in (explanation.matrices or {}).items():
        _show_matrix(name, matrix, explanation.tokens or [])


def _shade(value: float, scale: float) -> str:
    level = round(len(_FOR) * abs(value) / (scale or 1.0))
    return f"black on {(_FOR if value > 0 else _AGAINST)[level - 1]}" if level else ""


def _coloured(text: str, tokens: list[Token], unread: list[Span]) -> Text:
    scale = max((abs(token.contribution) for token in tokens), default=0.0)
    coloured, shown, edges = Text(), 0, [edge for x in unread for edge in (x.start, x.end)]
    for token in tokens:
        coloured.append(printable(text[shown : token.start].replace("\r\n", "\n"), keep="\n\t"))
        style = "dim" if bisect(edges, token.start) % 2 else _shade(token.contribution, scale)
        coloured.append(printable(token.text), style)
        shown = token.end
    return coloured


def _show_matrix(name: str, matrix: list[list[float]], tokens: list[Token]) -> None:
    say()
    say(f"{name.capitalize()} attention, in %: what each row's token gives to each token", "bold")
    scale = max(abs(weight) for row in matrix for weight in row)
    for token, row in zip(tokens, matrix, strict=True):
        line = Text(printable(token.text))
        line.truncate(12, overflow="ellipsis", pad=True)
        for weight in row:
            line.append(f"{round(100 * weight):4d}" if weight else "   .", _shade(weight, scale))
        stdout.print(line, soft_wrap=True)
