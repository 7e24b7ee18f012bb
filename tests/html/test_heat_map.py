from html.parser import HTMLParser

import attnserve
from attnserve import LabelScore, Result, Token
from attnserve._html.heat_map import result_html


class Page(HTMLParser):
    """What a browser would make of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        self.tags.append(tag)
        self.attributes.append(dict(pairs))

    def handle_data(self, text):
        self.text += text


def result_of(tokens, labels=("yes", "no"), versus=None):
    scores = [LabelScore(label, 1 / len(labels)) for label in labels]
    return Result("m", "v", labels[0], scores[0].score, scores, labels[0], 0.0, 1.0, versus, tokens)


def test_tokens_keep_their_spacing_and_are_shaded_by_their_evidence(trained):
    result = attnserve.load(trained / "rnn.onnx").classify("help,\n  my 快递 parcel!")
    page = Page(result._repr_html_())
    assert "help, my 快递 parcel!" in page.text
    assert f"shipping {result.score:.1%}" in page.text
    styles = {mark["title"]: mark["style"] for mark in page.attributes if "title" in mark}
    assert "47,129,247,0.65" in styles[f"{max(t.contribution for t in result.tokens):+.3f}"]


def test_evidence_against_is_told_by_more_than_its_colour():
    tokens = [Token("good", 0, 4, 0.5, 1.0), Token("bad", 5, 8, 0.5, -1.0)]
    marks = [a for a in Page(result_html(result_of(tokens))).attributes if "title" in a]
    assert ["underline" in mark["style"] for mark in marks] == [False, True]


def test_tokens_and_labels_stay_text():
    markup = '"><script>alert(1)</script>{{ 7 * 7 }}'
    tokens = [Token(markup, 0, len(markup), 1.0, 1.0)]
    page = Page(result_html(result_of(tokens, [markup, f"{markup}!"], versus=markup)))
    assert set(page.tags) == {"div", "b", "bdi", "span", "p", "mark"}
    assert page.text.count(markup) == 5


def test_a_result_without_tokens_shows_its_scores_alone():
    assert Page(result_html(result_of(None))).text.split() == ["yes", "50.0%", "no", "50.0%"]


def test_the_size_is_bounded_and_says_what_is_left_out():
    words = [Token("word", 5 * place, 5 * place + 4, 0.0, -1.0) for place in range(50_000)]
    html = result_html(result_of(words, [f"label {number}" for number in range(2000)]))
    assert len(html) < 300_000
    assert "and 48,500 more tokens" in html
    assert len(result_html(result_of([Token("a" * 10**6, 0, 10**6, 1.0, 1.0)]))) < 5000
