"""A reply is read by its writer's own words, unless those say nothing."""

import random
from functools import cache
from itertools import cycle

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import attnserve
from attnserve._runtime.reading import Choice, Evidence
from attnserve._system.reporter import Reporter
from attnserve._text.inputs import VocabularyInputs
from attnserve._text.quotes import Reading
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import is_blank, thread_in, tokenize
from attnserve._text.vocabulary import FIRST_WORD, Vocabulary
from attnserve._train.readings import as_read
from tests.helpers import ROOT, about, off_topic, succeeds, tickets

loaded = cache(attnserve.load)

OWN, OLD = "my parcel delivery is bad", "the invoice is charged again"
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
    "below an HTML quote": (
        f"<div>On 03/03/2025 09:10, Ann wrote:<br></div><blockquote>{OLD}<blockquote>{OLD}"
        f"</blockquote></blockquote><p>{OWN}</p>"
    ),
    "below an Apple quote": (
        f"<blockquote><div>On 3 Mar 2025, at 09:10, Ann wrote:</div><div>{OLD}</div></blockquote>"
        f"<p>{OWN}</p>"
    ),
    "a help desk": f"{OWN}\n\n##- Please type your reply above this line -##\n\n{OLD}",
    "marks alone": f"{OWN}\n\n> {OLD}\n>\n",
    "below the quote": f"{GMAIL}\n{OWN}",
    "between quotes": f"{GMAIL}my parcel\n> {OLD}\ndelivery is bad",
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


def read(text, reading=Reading.OWN):
    thread = thread_in(text)
    return tokenize(thread.read(reading) if thread else text).texts


@pytest.mark.parametrize("style", MAILS)
def test_the_writers_own_words_are_proposed_first_and_then_the_quoted_ones(style):
    assert read(MAILS[style]) == OWN.split()
    if thread_in(MAILS[style]).quoted:
        assert read(MAILS[style], Reading.QUOTED)[:5] == OLD.split()
        assert set(read(MAILS[style], Reading.BOTH)) - {">"} == {*OWN.split(), *OLD.split()}


@pytest.mark.parametrize(
    "note", [f"please see to it\n{FORWARD}", f"FYI\n\n{FIELDS}", f"[ext] FW: bill\n\n{FIELDS}"]
)
def test_a_forward_with_a_note_is_read_with_what_it_holds(note):
    assert read(note + OWN) == tokenize(note.partition("\n")[0]).texts + OWN.split()


@pytest.mark.parametrize(
    "text",
    [
        "It fails with this error:\n> Cannot find module\n> at line 3",
        "Re: checkout\nI see this:\n\n> card declined\nWhat now?",
        "Re: login\nHello,\n>From Monday on it fails",
        "It is late.\n>3 weeks now, so cancel it",
        "You took\n> 500 euros and I want them back",
        "Hello,\nthe total above this line is wrong\nso refund me",
        "I ran\n> npm start\nand it failed",
        "On 3 March your colleague wrote:\nyou will get a refund",
        "Hello,\nI wrote to help@example.com about this:\nit is late",
        "Hello,\nYesterday at 14:30 your agent wrote:\nit is on its way",
        "It fails at 10:30 with:\n> Cannot find module",
        "Hello,\nFrom: London\nTo: Paris\nDate: 3 March\nwhere is my ticket",
        f"From: {ANN}\nDate: 3 March\nSubject: Late parcel\n\n{OWN}",
        f"Date: 3 March\nFrom: {ANN}\nTo: Help\nSubject: Late parcel\n\n{OWN}",
        f"Subject: Late\nMessage-ID: 7\n{FIELDS}{OWN}",
        "-----Original Message-----",
    ],
)
def test_what_only_resembles_a_quote_is_read(text):
    assert thread_in(text) is None


PIECES = [*MAILS.values(), "\n", "> ", "&nbsp;", "<blockquote>", "</blockquote>", "</p>", "Hi", ":"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
def test_every_token_has_weight_or_is_said_to_be_unread(trained, text):
    assume(not is_blank(text))
    result = loaded(trained / "rnn.onnx").classify(text)
    for token in result.tokens:
        is_unread = any(x.start <= token.start < x.end for x in result.unread or ())
        assert (token.attention == 0, token.text) == (is_unread, text[token.start : token.end])
    assert sum(token.attention for token in result.tokens) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("opening", ["Hello,", "Can you take this one?", "Zebras graze"])
def test_a_quote_is_read_where_the_rest_says_nothing(trained, server, opening):
    model, text = loaded(trained / "rnn.onnx"), f"{opening}\n\n{FIELDS}{OWN}"
    result = model.classify(text)
    assert result.scores == model.classify(OWN).scores
    assert [text[x.start : x.end] for x in result.unread] == [text.removesuffix(OWN).strip()]
    texts = ["my refund", f"{opening}\n\n{FIELDS}{OWN * 200}", text, MAILS["Gmail"]]
    replies = server.post("/classify", json={"texts": texts}).json()["results"]
    assert replies == about([model.classify(text).to_dict() for text in texts], 1e-3)
    assert "unread" not in replies[0]
    assert "Not read: 'On Mon, 3 Mar" in succeeds("classify", trained / "rnn.onnx", texts[3]).out


def test_where_no_part_says_anything_all_is_read(trained):
    result = loaded(trained / "rnn.onnx").classify(f"Hello,\n\n{FIELDS}Zebras graze at dawn")
    assert (result.unread, result.abstain) == (None, "unfamiliar")


CLEAR, WEAK, UNKNOWN = (0.6, 0.99, 0), (0.3, 0.6, 1), (0.0, 0.2, 1)  # familiarity, lead and label
FORM = f"From: {ANN}\nTo: Help\nDate: 3 March\n{OLD}"


@pytest.mark.parametrize(
    ("text", "found", "readings", "in_doubt"),
    [
        (f"{OWN}\n\n{GMAIL}", [CLEAR], "OWN", False),
        (f"{'zebras ' * 60}\n\n{GMAIL}", [UNKNOWN], "OWN", False),
        (f"I have not received it\n\n{GMAIL}", [CLEAR, CLEAR], "OWN BOTH", False),
        (f"Re: your parcel has left\nAny news?\n\n{GMAIL}", [CLEAR, CLEAR], "OWN BOTH", False),
        (f"Any news?\n\n{GMAIL}", [UNKNOWN, CLEAR], "OWN QUOTED", False),
        (f"Ich wurde doppelt belastet\n\n{GMAIL}", [UNKNOWN, CLEAR], "OWN QUOTED", True),
        (f"Ich wurde doppelt belastet\n\n{FIELDS}{OLD}", [UNKNOWN, CLEAR], "OWN QUOTED", True),
        (f"Neue Nachricht über das Formular\n\n{FORM}", [UNKNOWN, CLEAR], "OWN QUOTED", False),
        (f"Parcel tracking form\n{FORM}", [CLEAR, CLEAR], "OWN BOTH", False),
        (f"not my area\n\n{GMAIL}", [WEAK, CLEAR, WEAK], "OWN QUOTED OWN", True),
        (f"not my area\n\n{GMAIL}", [WEAK, (0.6, 0.99, 1), WEAK], "OWN QUOTED OWN", False),
    ],
)
def test_the_model_and_not_a_pattern_decides(text, found, readings, in_doubt):
    choice = Choice(thread_in(text))
    for name, evidence in zip(readings.split(), found, strict=True):
        assert (choice.reading.name, choice.is_settled) == (name, False)
        choice.weigh(Evidence(*evidence, length=1.0))
    assert (choice.is_settled, choice.in_doubt) == (True, in_doubt)


def test_a_thread_in_doubt_goes_to_a_person_in_the_figures_too(trained):
    model = loaded(trained / "rnn.onnx")
    rows = [(f"{text}\n\n{FIELDS}refund invoice charged", y) for text, y in tickets(90, 7)]
    texts = [text for text, _ in rows]
    doubted = sum(result.abstain == "unsure" for result in model.classify_many(texts))
    assert attnserve.evaluate(model, rows).abstentions.unsure == doubted > 0
    assert all(result.abstain != "unsure" for result in model.classify_many(texts, min_score=0))


def test_calibrating_changes_nothing_of_what_is_read(trained, tmp_path):
    texts = [f"{text}\n\n{FIELDS}{OLD}" for text, _ in tickets(60, 7) + off_topic(30)]
    old = new = loaded(trained / "rnn.onnx")
    for seed in (3, 4):  # on traffic so unlike its training that much more becomes familiar
        rows = [(f"zebras graze at dawn {text}", label) for text, label in tickets(60, seed)]
        new = attnserve.calibrate(new, rows, tmp_path / "m.onnx")
        before, after = ([x.unread for x in m.classify_many(texts)] for m in (old, new))
        assert before == after
    assert len({len(spans or ()) and spans[0].start == 0 for spans in before}) == 2


@pytest.mark.parametrize(
    "form",
    [
        f"Acme portal entry by {{name}}\n\n{FIELDS}{{text}}",
        f"{{text}}\n\n{FIELDS}{{other}}",
    ],
)
def test_training_reads_as_serving_does(form, tmp_path):
    def mails(count, seed):
        rows, names = tickets(count, seed), cycle(["Ida", "Bo", "Cy", "Dee", "Eve"])
        others = random.Random(seed).sample([text for text, _ in tickets(count, 9)], count)
        pairs = zip(rows, others, names, strict=False)
        return [(form.format(text=x, other=other, name=name), y) for (x, y), other, name in pairs]

    model = attnserve.train(mails(150, 0), tmp_path / "m.onnx", dev=mails(60, 1), epochs=6)
    assert attnserve.evaluate(model, mails(90, 2)).accuracy > 0.9 < model.verdict.accuracy


def test_the_verdict_is_of_what_a_server_would_read(tmp_path):
    """Training passes over an opening that all share. A server reads it, since it sounds clear."""
    rows = [
        (f"{opening}\n\n{FIELDS}{text}", label)
        for (text, label), opening in zip(tickets(210), cycle(["parcel courier delivery"]))
    ]
    model = attnserve.train(rows[:150], tmp_path / "m.onnx", dev=rows[150:], epochs=6)
    served = attnserve.evaluate(model, rows[150:]).accuracy
    assert model.verdict.accuracy == pytest.approx(served, abs=0.05)
    assert served < 0.5


def test_an_opening_that_comes_again_with_one_label_is_kept():
    texts = [f"cancel it\n\n{FIELDS}{text}" for text, _ in tickets(4)]
    assert [x.strip() for x in as_read(texts, Reporter(), "aaaa")] == ["cancel it"] * 4
    assert [x.strip() for x in as_read(texts, Reporter(), "aabc")] == [x for x, _ in tickets(4)]


def test_without_labels_an_opening_that_many_texts_share_says_nothing():
    texts = [f"Acme portal entry {n}\n\n{FIELDS}{text}" for n, (text, _) in enumerate(tickets(9))]
    found = [" ".join(text.split()) for text in as_read([*texts, MAILS["Gmail"]], Reporter())]
    assert found == [*(text for text, _ in tickets(9)), OWN]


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
    assert read(text) == ["call", "at", "10", ":", "30"]


def test_a_model_of_format_3_reads_a_quote_where_the_rest_says_nothing():
    model = attnserve.load(ROOT / "tests" / "fixtures" / "format-3" / "textrnn-att.onnx")
    assert model.classify(f"Hello,\n\n{FIELDS}my password is locked").label == "login"
    assert (
        model.classify(f"my refund is not the parcel\n\n{FIELDS}locked").tokens[-1].attention == 0
    )


def test_a_model_of_format_2_reads_every_quote():
    model = attnserve.load(ROOT / "tests" / "fixtures" / "format-2" / "textrnn-att.onnx")
    assert model.classify(MAILS["Gmail"]).tokens[-1].attention > 0


def test_vowel_marks_change_no_look_up_but_that_of_a_word_stored_with_them():
    builder = VocabularyInputs(Vocabulary(["طرد", "عَلَم", "علم"], [], []), 8)
    [window] = builder.windows(tokenize("طَـرْد عَلَم عِلْم"))
    assert [ord(row) - FIRST_WORD for row in window.codes[1:]] == [0, 1, 2]
    base = attnserve.load(ROOT / "tests" / "fixtures" / "format-2" / "mixed-attention.onnx")
    assert isinstance(base._predictor.builder, SubwordInputs)
    assert base.classify("my طَـرْد").scores == base.classify("my طرد").scores
