"""What a result promises, for both architectures."""

import math
import os
import random
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import attnserve
from attnserve._runtime.batching import batching_for
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.session import Runtime
from attnserve._system.processes import usable_cores
from tests.helpers import CUES, FILLER, linux_only

words = st.sampled_from([*FILLER, "refund", "parcel", "passwords", "密码", "zzz", "👍"])
texts = st.lists(words, min_size=1, max_size=12).map(" ".join)
long_texts = st.builds(lambda text, times: f"{text} " * times, texts, st.sampled_from([1, 60]))
labels = st.none() | st.sampled_from(list(CUES))


def numbers(result):
    tokens = [value for token in result.tokens for value in (token.attention, token.contribution)]
    return [*(score.score for score in result.scores), *tokens]


@settings(max_examples=50)
@given(long_texts, labels, labels)
def test_attention_sums_to_one_and_contributions_to_the_log_odds(any_model, text, target, versus):
    result = any_model.classify(text, target=target, versus=versus)
    logs = {score.label: math.log(score.score) for score in result.scores}
    baseline = logs[versus] if versus else sum(logs.values()) / len(logs)
    assert result.target == (target or result.label)
    assert sum(token.attention for token in result.tokens) == pytest.approx(1, abs=1e-4)
    evidence = result.bias + sum(token.contribution for token in result.tokens)
    assert evidence == pytest.approx(logs[result.target] - baseline, abs=1e-3)
    assert [text[token.start : token.end] for token in result.tokens] == [
        t.text for t in result.tokens
    ]


@pytest.mark.parametrize("company", [["help " * 300], ["a", "parcel today please"] * 32])
def test_a_result_does_not_depend_on_its_batch(any_model, company):
    together = any_model.classify_many([*company, "not bad"])[-1]
    assert numbers(together) == pytest.approx(numbers(any_model.classify("not bad")), abs=1e-5)


def test_scores_are_the_same_without_tokens(any_model):
    plain, full = (
        any_model.classify("my refund " * 200, explain=explain) for explain in (False, True)
    )
    assert plain.to_dict() == {
        key: value for key, value in full.to_dict().items() if key != "tokens"
    }


def test_the_cue_word_is_the_strongest_evidence(model):
    result = model.classify("please help with the courier today")
    assert result.label == "shipping"
    assert max(result.tokens, key=lambda token: token.contribution).text == "courier"


def test_the_end_of_a_long_text_is_read(model):
    results = [
        model.classify("the " * 2000 + cue, target="login") for cue in ("password", "parcel")
    ]
    assert [len(result.tokens) for result in results] == [2001, 2001]
    assert results[0].tokens[-1].contribution > 0 > results[1].tokens[-1].contribution


def test_line_break_tags_are_no_evidence(any_model):
    assert numbers(any_model.classify("my<br /><br />parcel")) == numbers(
        any_model.classify("my parcel")
    )


def test_coverage_shows_a_foreign_text(model):
    assert model.classify("my refund").coverage == 1
    assert model.classify("my Rückerstattung bitte sofort").coverage == 0.25


@pytest.mark.parametrize("text", ["", " \r\n", "\u200b", "\ufe0f\u2060", "<br />"])
def test_blank_text_is_refused(model, text):
    with pytest.raises(attnserve.AttnserveError, match=r"(texts\[1\]|index 1) is blank"):
        model.classify_many(["fine", text])


@pytest.mark.parametrize(
    ("unit", "tokens"),
    [
        ("a", 1),
        ("好", 100_000),
        ("\u0301\u0316", 1),
        ("a.", 100_000),
        ("a@", 100_000),
        ("🇩", 50_000),
    ],
)
@pytest.mark.parametrize("any_model", ["mixed", "base-rnn"], indirect=True)
def test_extreme_texts_are_answered_in_bounded_memory(any_model, unit, tokens):
    tracemalloc.start()
    result = any_model.classify(unit * (100_000 // len(unit)), explain=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert math.isfinite(result.score)
    assert peak < 2e6 + 400 * tokens


@given(st.lists(st.integers(1, 200), max_size=400), st.sampled_from(["cpu", "cuda"]))
def test_batches_hold_each_window_once_and_keep_to_the_budget(lengths, device):
    batching = batching_for(device, window=200, classes=1000, has_base=False, int8=False)
    groups = list(batching.groups(lengths))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        assert len(group) * batching.width(max(lengths[i] for i in group)) <= batching.tokens


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "150000 100000\n"}, True),
        ({"cpu.max": "20000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_threads_follow_a_containers_cpu_limit(tmp_path, files, limited):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert usable_cores(tmp_path) == (1 if limited else usable_cores(tmp_path / "absent"))


@linux_only
def test_threads_follow_taskset(trained):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        session = open_predictor(trained / "rnn.onnx", "cpu").session
    finally:
        os.sched_setaffinity(0, cores)
    assert session.get_session_options().intra_op_num_threads == 1


@linux_only
@pytest.mark.parametrize("name", ["rnn", "mixed"])
def test_memory_levels_off_over_batches_of_random_shapes(trained, name):
    predictor, chance = (
        open_predictor(trained / f"{name}.onnx", Runtime("cpu", 1)),
        random.Random(0),
    )

    def resident_after(batches):
        for _ in range(batches):
            [window] = predictor.windows("help " * chance.randint(1, 64))
            predictor.run_batch([window] * chance.randint(1, 16))
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    warm = resident_after(500)
    assert resident_after(1500) < warm + 8e6
