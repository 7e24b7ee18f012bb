"""A reply is read by its writer's own words, and a forward by what it holds."""

import pytest

import attnserve
from attnserve._text.inputs import VocabularyInputs
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import tokenize
from attnserve._text.vocabulary import FIRST_WORD, Vocabulary
from tests.helpers import ROOT

OWN, OLD = "my parcel is late", "the invoice was charged twice"
ANN = "Ann Lee <ann@example.org>"
FIELDS = f"From: {ANN}\nSent: Monday, 3 March 2025 09:10\nTo: Help\nSubject: RE: Your bill\n\n"
GMAIL = f"On Mon, 3 Mar 2025 at 09:10, {ANN} wrote:\n> {OLD}\n>\n> > {OLD}\n"
FORWARD = f"---------- Forwarded message ---------\n{FIELDS.replace('Sent', 'Date')}"
MAILS = {
    "Gmail": f"{OWN}\n\n{GMAIL}",
    "Gmail, CRLF": f"{OWN}\n\n{GMAIL}".replace("\n", "\r\n"),
    "Gmail, wrapped": f"{OWN}\n\n{GMAIL.replace(' <', ' <' + chr(10))}",
    "Gmail, wrapped at the verb": f"{OWN}\n\n{GMAIL.replace(' wrote', chr(10) + 'wrote')}",
    "Gmail, on one line": f"{OWN} {GMAIL}".replace("\n", " "),
    "Gmail, HTML": (
        f'<div dir="ltr">{OWN}</div><br><div class="gmail_quote"><div>On Mon, 3 Mar 2025 at 09:10, '
        f'Ann &lt;<a href="mailto:a@example.org">a@example.org</a>&gt; wrote:<br></div><blockquote>'
        f"{OLD}</blockquote></div>"
    ),
    "below the quote": f"{GMAIL}\n{OWN}",
    "between quotes": f"{GMAIL}my parcel\n> {OLD}\nis late",
    "Apple": f"{OWN}\n\n> On 3 Mar 2025, at 09:10, {ANN} wrote:\n> \n> {OLD}",
    "German": f"{OWN}\n\nAm 03.03.2025 um 09:10 schrieb Ann Lee:\n> {OLD}",
    "French": f"{OWN}\n\nLe 3 mars 2025 à 09:10, {ANN} a écrit :\n\n{OLD}",
    "an unknown language": f"{OWN}\n\n3. 3. 2025 v 9:10 odesílatel {ANN} napsal:\n\n> {OLD}",
    "Outlook": f"{OWN}\n\n________________________________\n{FIELDS}{OLD}",
    "Outlook, no rule": f"{OWN}\r\n\r\n{FIELDS.replace(chr(10), chr(13) + chr(10))}{OLD}",
    "Outlook, older": f"{OWN}\n\n-----Original Message-----\n{FIELDS}{OLD}",
    "QQ": f"{OWN}\n\n------------------ 原始邮件 ------------------\n发件人: 安\n\n{OLD}",
    "Foxmail": f"{OWN}\n \n发件人： 安\n发送时间： 2025-03-03 09:10\n主题： 发票\n{OLD}",
    "NetEase": f'{OWN}\n\n在 2025-03-03 09:10:00，"安" <a@example.org> 写道：\n{OLD}',
    "a bare forward": f"{FORWARD}{OWN}",
    "a bare forward, Outlook": f"________________________________\n{FIELDS}{OWN}",
    "a bare forward, no rule": f"{FIELDS}{OWN}",
    "a bare forward, Apple": f"Begin forwarded message:\n\n> From: {ANN}\n> To: Help\n> \n> {OWN}",
    "a forwarded reply": f"{FORWARD}{OWN}\n\n{GMAIL}",
}


@pytest.mark.parametrize("style", MAILS)
def test_only_the_writers_own_words_are_read(style):
    assert tokenize(MAILS[style]).texts == OWN.split()


@pytest.mark.parametrize("note", [f"please see to it\n{FORWARD}", f"FYI\n\n{FIELDS}"])
def test_a_forward_with_a_note_is_read_with_what_it_holds(note):
    assert tokenize(note + OWN).texts == [*note.partition("\n")[0].split(), *OWN.split()]


@pytest.mark.parametrize(
    "text",
    [
        "It fails with this error:\n> Cannot find module\n> at line 3",
        "On 3 March your colleague wrote:\nyou will get a refund",
        "It fails at 10:30 with:\n> Cannot find module",
        "From: London\nTo: Paris\nwhere is my ticket",
        f"From: {ANN}\nDate: 3 March\nSubject: Late parcel\n\n{OWN}",
        "-----Original Message-----",
    ],
)
def test_what_only_resembles_a_quote_is_read(text):
    assert tokenize(text).texts == tokenize(text, 2).texts


def test_quoted_tokens_are_shown_and_weigh_nothing(any_model):
    mixed = "mixed" in any_model.name
    alone = any_model.explain(OWN, occlusion=True, matrices=mixed)
    reply = any_model.explain(text := MAILS["below the quote"], occlusion=True, matrices=mixed)
    assert (reply.scores, reply.familiarity) == (alone.scores, alone.familiarity)
    assert "".join(token.text for token in reply.tokens) == "".join(text.split())
    quoted = [0] * (len(reply.tokens) - len(alone.tokens))
    assert [x.contribution for x in reply.tokens] == quoted + [x.contribution for x in alone.tokens]
    assert list(reply.occlusion) == quoted + list(alone.occlusion)
    assert [x.text for x in reply.phrases_for] == [x.text for x in alone.phrases_for]
    if mixed:
        assert list(reply.matrices["soft"][-1]) == quoted + list(alone.matrices["soft"][-1])
    together = any_model.classify_many([OLD, text, MAILS["Outlook"]])
    assert [x.label for x in together] == ["billing", "shipping", "shipping"]


def test_a_time_in_the_writers_last_line_stays_the_writers():
    text = f"call at 10:30\nAm 03.03.2025 um 09:10 schrieb Ann Lee:\n> {OLD}"
    assert tokenize(text).texts == ["call", "at", "10", ":", "30"]


def test_a_stored_model_still_reads_quotes():
    model = attnserve.load(ROOT / "tests" / "fixtures" / "format-2" / "textrnn-att.onnx")
    assert model.classify(MAILS["Gmail"]).tokens[-1].attention > 0


def test_vowel_marks_change_no_look_up_but_that_of_a_word_stored_with_them():
    builder = VocabularyInputs(Vocabulary(["طرد", "عَلَم", "علم"], [], []), 8)
    [window] = builder.windows(tokenize("طَـرْد عَلَم عِلْم"))
    assert [ord(row) - FIRST_WORD for row in window.codes[1:]] == [0, 1, 2]
    base = attnserve.load(ROOT / "tests" / "fixtures" / "format-2" / "mixed-attention.onnx")
    assert isinstance(base._predictor.builder, SubwordInputs)
    assert base.classify("my طَـرْد").scores == base.classify("my طرد").scores
