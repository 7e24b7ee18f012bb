import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

import attnserve
from attnserve._classify.work import finish
from attnserve._text.tokenizer import FIRST_RULES, is_blank, token_keys, tokenize, tokenize_all
from tests.helpers import ROOT, succeeds, write_csv
from tests.servers import assert_error

PAGE = """<!DOCTYPE html><html lang="en"><head><meta charset=utf-8>
<style type="text/css">p > b { color: red }</style><SCRIPT async>if (a<b) go("</b>")</SCRIPT>
</head><body><!--[if mso]><b>invoice</b><![endif]--><!--[if !mso]><!--><td nowrap>
<p class=MsoNormal title='a > b'>%s<o:p>&nbsp;</o:p></p><!--<![endif]--><img src="x.png"/><hr />
<my-widget data-id="7"></body></html>"""


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        (PAGE % "my parcel", "my parcel"),
        ("I can&#39;t&nbsp;pay &amp; caf&eacute;", "I can&#39;t pay &amp; caf&eacute;"),
        ("&lt;b&gt;x", "&lt; b &gt; x"),
        ("a < b, <3", "a < b , < 3"),
        ("a<b and c>d", "a < b and c > d"),
        ("x<y or z == 1 -> no", "x < y or z = = 1 - > no"),
        ("List<String>", "List < String >"),
        ("Ann <ann@example.com>", "Ann < ann@example.com >"),
        ("<https://example.com/?a=1>", "< https://example.com/?a=1 >"),
        ("my <script> tag fails", "my < script > tag fails"),
        ("a <b>bold</b> <i and x=1 in\n> one", "a bold < i and x = 1 in > one"),
        ("was <expected ref=A12. Twice\n> sent", "was < expected ref = A12 . Twice > sent"),
        ("I typed <!-- in it --> now", "I typed < ! - - in it - - > now"),
        ('<p style="font:"Arial Black"">hi<a href=x.html>you', "hi you"),
        ("&lt;div id=&quot;a&quot;&gt;&lt;p&gt;my bill&lt;/p&gt;&lt;/div&gt;", "my bill"),
        ("<p>type &lt;b&gt;x&lt;/b&gt;</p>", "type &lt; b &gt; x &lt; / b &gt;"),
        ("<p><span>Name</span><span>Ann</span> x<sup>2</sup>y</p>", "Name Ann x 2 y"),
        ("the <https://a.example/b?c=1|refund form> <@U12|ann>", "the refund form ann"),
        ("look <!-- here", "look < ! - - here"),
        ("AT&T &copy &nosuch;", "AT & T & copy & nosuch ;"),
    ],
)
def test_markup_is_passed_over_and_what_only_resembles_it_is_text(text, tokens):
    assert tokenize(text).texts == tokens.split()


@given(st.text(st.sampled_from("ab '\"<>&;#39é好\u200d@.")))
def test_an_escaped_text_reads_as_the_text(text):
    escaped = html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
    found = tokenize(escaped)
    assert [escaped[start:end] for start, end in found.spans] == found.texts
    assert list(map(html.unescape, found.texts)) == tokenize(text, FIRST_RULES).texts
    assert is_blank(escaped) == (not found.texts)


TYPED = ["<", ">", "\n> ", "<!--", "-->", "<a", "<b", "<script>", "<div", "=", '"', "'", "/"]


@given(st.lists(st.sampled_from([*TYPED, "ref=A12.", "and", "I", "was", "table", "发票"])))
def test_in_text_that_is_not_html_every_word_is_a_token(parts):
    text = " ".join(["My", "total", *(f"{part} so far it" for part in parts)])
    tokens = finish(tokenize_all([text], lambda _: None)).tokens
    assert "".join(tokens.texts) == "".join(text.split())


def test_an_entity_is_looked_up_as_its_character():
    assert token_keys("Can&#x27;t CAF&Eacute; &amp;lt;") == ["can't", "café", "&", "lt", ";"]


def test_html_around_a_text_changes_nothing(any_model):
    plain = any_model.classify("my parcel don't help")
    page = PAGE % "my <b>parcel</b> don&#39;t help"
    marked = any_model.classify(page)
    assert marked.scores == plain.scores
    assert [page[t.start : t.end] for t in marked.tokens] == ["my", "parcel", "don&#39;t", "help"]


@pytest.mark.parametrize("escape", [str, html.escape])
def test_a_word_that_tags_split_is_one_token(any_model, escape):
    page = escape('<p><span>P</span><span style="font: a b">ar</span>cel don&#39;t he<b>lp</b></p>')
    marked = any_model.classify(page)
    assert marked.scores == any_model.classify("Parcel don't help").scores
    assert [page[x.start : x.end] for x in marked.tokens] == [x.text for x in marked.tokens]
    assert len(marked.tokens) == 3


def test_a_token_with_a_space_in_its_tag_is_sent_whole(server):
    text = '<p>my par<span class="a b">cel</span></p>'
    tokens = server.post("/classify", json={"text": text}).json()["tokens"]
    assert [token["text"] for token in tokens] == ["my", 'par<span class="a b">cel']


def test_a_format_1_model_keeps_its_rules():
    model = attnserve.load(ROOT / "tests" / "fixtures" / "format-1" / "textrnn-att.onnx")
    assert [token.text for token in model.classify("<b><br>&lt;").tokens] == [*"<b>&", "lt", ";"]


def test_a_text_of_markup_alone_is_blank(server, trained, tmp_path):
    reply = server.post("/classify", json={"texts": ["parcel", PAGE % ""]})
    assert_error(reply, 422, "blank_text", "index 1")
    rows = write_csv(tmp_path / "rows.csv", [("<div></div>",), ("parcel",)], ["text"])
    first, second = succeeds("classify", trained / "rnn.onnx", "--input", rows).out.splitlines()
    assert "has no text" in first
    assert "shipping" in second
