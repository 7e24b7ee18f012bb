"""The accuracy that a small model loses to an unseen letter, to HTML, and to a forward."""

import html
import re
from functools import partial
from itertools import cycle
from statistics import mean

from attnserve._data.examples import Examples
from benchmarks import common, peers
from benchmarks.accuracy import Case, score

LETTERS = {
    "en": [
        "Hi team, I hope you are doing well.\n{}\nKind regards,\nOperations Manager",
        "Good morning,\n\n{}\n\nThanks in advance for your help!\nSent from my iPhone",
        "To whom it may concern:\n{}\nYours faithfully, a long-standing customer",
        "Hello again, sorry to bother you. {} Cheers, and have a nice weekend",
        "Dear Sir or Madam,\n{}\n--\nThis message is confidential. Tel. 555 0100",
    ],
    "zh": [
        "您好，打扰一下。\n{}\n谢谢，祝工作顺利！",
        "尊敬的客服：\n{}\n此致敬礼",
        "早上好，{}\n发自我的手机",
    ],
}
_PAGE = (
    "<html><head><style>p {{ margin: 0; font-family: Arial }}</style></head><body><!-- message -->"
    '<div dir="ltr"><p class="MsoNormal"><span style="color:#222">{}</span>&nbsp;</p></div>'
    "</body></html>"
)
_FORWARD = (
    "---------- Forwarded message ---------\nFrom: Ann Lee <ann@example.org>\n"
    "Date: Monday, 3 March 2025 09:10\nTo: help@example.com\nSubject: Your message\n\n"
)
_KINDS = ("Letter", "HTML", "Forward")
_LANGUAGE_OF = {
    "banking77": "en",
    "sst2": "en",
    "ag_news": "en",
    "toutiao": "zh",
    "waimai_10k": "zh",
}


def _versions(case: Case) -> list[list[str]]:
    """The test texts as they are, and in each of the `_KINDS`."""
    texts, letters = case.test.texts, cycle(LETTERS[_LANGUAGE_OF[case.name]])
    pages = [_PAGE.format(html.escape(text)) for text in texts]
    forwards = [_FORWARD + text for text in texts]
    return [texts, [next(letters).format(text) for text in texts], pages, forwards]


def _measure(case: Case) -> common.Figures:
    common.remembered(
        case.work / f"{case.name}-{case.cut}-attnserve.json", partial(case.measure, "attnserve")
    )
    model, versions, truth = (
        case.work / f"{case.name}-{case.cut}.onnx",
        _versions(case),
        case.test.labels,
    )
    ours = [common.scores_of(model, Examples(texts, truth))["accuracy"] for texts in versions]
    every_text = [text for texts in versions for text in texts]
    predicted, _ = peers.tfidf_svm(case.train, every_text, partial(score, "accuracy"))
    starts = range(0, len(predicted), len(truth))
    theirs = [score("accuracy", truth, predicted[start : start + len(truth)]) for start in starts]
    return {"attnserve": ours, "tfidf": theirs}


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    work = options.work / "accuracy"  # whose models it shares
    for cut in ("1000", "full"):
        table = {}
        for name in _LANGUAGE_OF:
            run, case = f"{name}-{cut}-noise", Case(options.data, work, name, cut)
            measure = partial(_measure, case) if re.search(options.only, run) else None
            if found := common.remembered(work / f"{run}.json", measure):
                both = found["attnserve"], found["tfidf"]
                for peer, (plain, *noisy) in zip(("", ", TF-IDF"), both, strict=True):
                    table[name + peer] = [100 * (plain - accuracy) for accuracy in noisy]
        if table:
            rows = list(table.values())
            for name, own in (("Mean", rows[::2]), ("Mean, TF-IDF", rows[1::2])):
                table[name] = list(map(mean, zip(*own, strict=True)))
            common.print_table(
                [f"Points lost, {cut} rows", *_KINDS],
                [[name, *(f"{lost:.1f}" for lost in row)] for name, row in table.items()],
            )


if __name__ == "__main__":
    main()
