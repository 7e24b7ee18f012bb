import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import attnserve
from attnserve._evaluate.calibration import TEMPERATURE_BOUNDS, fit_temperature
from attnserve._runtime.loading import open_predictor
from attnserve._system.reporter import Reporter
from attnserve._train.fit import _best_share
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.split import folds_to_score
from attnserve.models._fit.batches import TokenLoader
from attnserve.models._fit.from_scratch import ScratchTrainer
from attnserve.models._fit.linear import _summed_features
from attnserve.models._fit.vocabulary import build_vocabulary
from attnserve.models._hyperparameters import FromScratch
from attnserve.models._networks.embedding import TokenEmbedding
from tests.helpers import ROOT, refusal, rows_of, succeeds, tickets, write_csv


@pytest.fixture
def data(tmp_path):
    return write_csv(tmp_path / "data.csv", tickets(90))


def test_awkward_labels_stay_strings_and_the_verdict_is_complete(tmp_path):
    names = ["zebra", "10", "2", "apple", "NA", "01"]
    cues = dict(
        zip(names, [["red"], ["green"], ["blue"], ["pink"], ["grey"], ["black"]], strict=True)
    )
    rows = sorted(tickets(240, cues=cues), key=lambda row: row[1])
    data = write_csv(tmp_path / "d.csv", [*rows, ("quite alone", "single")])
    result = succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 8, "--details")
    model = attnserve.load(tmp_path / "m.onnx")
    assert [model.classify(f"my {cues[name][0]} today").label for name in names] == names
    assert {score.label for score in model.classify("red", top_k=99).scores} == {*names, "single"}
    assert open_predictor(tmp_path / "m.onnx").card.training.rows == 241
    assert "single row cannot be tested: 'single'" in result.err
    for part in (
        "240 unseen rows (cross-validation)",
        "Macro F1",
        "95% interval",
        "TF-IDF",
        "Always",
        "serve",
    ):
        assert part in result.out


def test_the_seed_decides_the_model(data, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        succeeds("train", data, "--out", tmp_path / f"{name}.onnx", "--seed", seed, "--epochs", 1)
    a, b, c = ((tmp_path / f"{name}.onnx").read_bytes() for name in "abc")
    assert a == b != c


def trained_for_an_epoch(texts, **hparams):
    """Each forward pass's token counts, and the progress that was reported."""
    rows = rows_of((text, str(number % 3)) for number, text in enumerate(texts))
    trainer = ScratchTrainer(rows, rows[np.arange(0)], FromScratch(**hparams), "cpu")
    seen, progress = [], []
    trainer.classifier.heads[0].register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0].mask.sum(1).tolist())
    )
    trainer.train_epoch(progress.append)
    return seen, progress


def test_a_greeting_and_a_signature_of_unseen_words_count_for_little(model):
    rows = tickets(90, seed=2)
    letters = [(f"Dear team, good morning. {text} Regards, Head of Sales", y) for text, y in rows]
    plain, lettered = (attnserve.evaluate(model, data).accuracy for data in (rows, letters))
    assert lettered >= plain - 0.03


def test_among_long_texts_phrases_come_again_and_without_noise():
    texts = [f"not {n}" for n in range(30)] + [f"{n} " + "word " * 39 for n in range(30)]
    batches, progress = trained_for_an_epoch(texts, phrase_length=32, distracted=1.0)
    phrases, long_texts = ([b for b in batches if (b[0] < 32) == short] for short in (True, False))
    assert phrases == [[2] * 30] * 3, "each with one pass, and no random words"
    first_pass, adversarial_pass = long_texts
    assert first_pass == adversarial_pass
    assert 40 <= min(first_pass) < max(first_pass) <= 40 + 24
    assert sum(progress) == 30 * (2 + 40)


def test_the_best_epoch_is_kept_and_not_the_last():
    pairs = tickets(120)
    # Held-out labels that get worse as the model learns.
    rows = rows_of(
        [*pairs[:90], *((text, pairs[n + 1][1]) for n, (text, _) in enumerate(pairs[90:]))]
    )
    held_out = rows[np.arange(90, 120)]
    trainer = ScratchTrainer(rows[np.arange(90)], held_out, FromScratch(epochs=12), "cpu")
    for _ in range(12):
        trainer.train_epoch(lambda _: None)
    fitted = trainer.finish()
    logits = fitted.outputs[0]["history"].swapaxes(0, 1)
    losses = [fit_temperature(x, held_out.targets.toarray()).loss for x in logits]
    kept = fitted.score(held_out)[0]["logits"][:, 0]
    assert np.array_equal(kept, logits[np.argmin(losses)])
    assert min(losses) < losses[-1]


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ("abcdefghij", "012", [None, None, -1, -2]))), min_size=1
    )
)
def test_no_text_or_group_is_on_both_sides_and_no_class_is_lost(given_rows):
    groups = np.array([group or row for row, (_, _, group) in enumerate(given_rows)])
    rows = with_copies_grouped(rows_of([row[:2] for row in given_rows], groups), Reporter())
    for fold in folds_to_score(rows, seed=0):
        rest = rows.apart_from(fold)
        assert len(rest) + len(fold) == len(rows)
        assert not set(rest.text) & set(rows.text[fold])
        assert not set(rest.group) & set(rows.group[fold])
        assert set(rest.truth) == set(rows.truth)


def test_folds_are_stratified_even_when_rows_are_sorted_by_label():
    rows = rows_of((str(n), label) for n, label in enumerate("a" * 400 + "b" * 50 + "c"))
    counts = [np.bincount(rows.truth[fold], minlength=3) for fold in folds_to_score(rows, seed=0)]
    assert np.array(counts).tolist() == [[80, 10, 0]] * 5


def test_texts_that_read_the_same_are_duplicates():
    rows = rows_of((text, "x") for text in ["Don’t  go", "stop", "don't go"])
    assert rows.duplicates.tolist() == [0, 1, 0]


def test_the_vocabulary_holds_nothing_seen_in_only_one_text():
    texts = ["xylophone xylophone card 4111 2222", "card 4111 2222 jo@mail.example"]
    texts += [texts[0].upper(), "mail jo@mail.example"]
    vocabulary = build_vocabulary(rows_of((text, "x") for text in texts), FromScratch())
    assert set(vocabulary.words) == {"card", "4111", "2222", "<email>"}
    assert all(piece in "<card> <4111> <2222>" for piece in vocabulary.pieces)
    rows = vocabulary.word_rows(["card", "4111", "2222"])
    assert (vocabulary.pair_rows(rows[:2], rows[1:]) > 0).tolist() == [True, False]


def test_the_linear_paths_features_are_what_the_embedding_adds_up():
    rows = rows_of([*tickets(40), ("refunded invoices qq", "billing")])
    vocabulary = build_vocabulary(rows, FromScratch(even_linear_path=True))
    embedding = TokenEmbedding(vocabulary, 4, 0.0)
    embedding.summed = 4
    embedding.table.data[1:].normal_()
    batch = TokenLoader(rows, vocabulary, 256, "cpu").load(np.arange(len(rows)))
    sums = embedding(**batch.inputs).sum(1).detach().numpy()
    found = _summed_features(rows, vocabulary, 256) @ embedding.table.detach().numpy()
    np.testing.assert_allclose(found, sums, atol=1e-4)


def test_a_word_of_one_row_counts_but_cannot_be_read(tmp_path):
    rows = [*tickets(45), ("xylophone", "billing"), ("quagmire", "login")]
    model = attnserve.train(rows, tmp_path / "m.onnx", epochs=1)
    assert [model.classify(x).label for x in ("xylophones", "quagmires")] == ["billing", "login"]
    assert b"xylo" not in model.path.read_bytes()


def test_the_folds_give_the_linear_path_the_share_that_it_earns():
    held_out, random = rows_of(tickets(90)), np.random.default_rng(0)
    good, noise = 3 * np.eye(3)[held_out.truth], 9 * random.normal(size=(90, 3))
    shares = np.linspace(0, 1, 11)[:, None]
    for network, linear, place in ((noise, good, 10), (good, noise, 0)):
        logits = network[:, None] + shares * (linear - network)[:, None]
        assert _best_share(logits, held_out) == place


def test_on_few_rows_the_linear_path_lifts_the_network_to_tfidf(tmp_path):
    # One epoch leaves the network itself near chance.
    model = attnserve.train(ROOT / "examples" / "tickets.csv", tmp_path / "m.onnx", epochs=1)
    assert model.verdict.accuracy > model.verdict.tfidf.accuracy - 0.03 > 0.35
    result = model.classify("I was charged twice", top_k=8)
    logs = np.log([entry.score for entry in result.scores])
    total = result.bias + sum(token.contribution for token in result.tokens)
    assert total == pytest.approx(logs[0] - logs.mean(), abs=1e-3)


def test_tfidf_is_scored_on_rows_that_it_never_saw(tmp_path):
    chance = np.random.default_rng(0)
    rows = [(" ".join(map(str, chance.integers(9999, size=6))), "ab"[n % 2]) for n in range(100)]
    assert attnserve.train(rows * 2, tmp_path / "m.onnx", epochs=1).verdict.tfidf.accuracy < 0.7


def test_calibration_finds_the_true_temperature():
    torch.manual_seed(0)
    logits = 3 * torch.randn(4000, 4)
    labels = torch.distributions.Categorical(logits=logits / 2).sample()
    found = fit_temperature(logits.numpy(), np.eye(4)[labels.numpy()])
    assert found.temperature == pytest.approx(2, rel=0.08)


def test_a_tiny_held_out_set_cannot_wreck_calibration():
    logits, right = np.array([[1.0, -1.0], [-1.0, 1.0]] * 2), np.eye(2)[[0, 1, 0, 1]]
    assert torch.tensor(fit_temperature(logits, right)(logits)).softmax(-1).max() < 0.9
    assert fit_temperature(logits, 1 - right).temperature == TEMPERATURE_BOUNDS[1]


def test_rows_that_are_also_in_the_dev_file_are_not_trained_on(tmp_path):
    rows = list(dict(tickets(60)).items())
    data, dev = write_csv(tmp_path / "a.csv", rows), write_csv(tmp_path / "b.csv", rows[:9])
    result = succeeds("train", data, "--dev", dev, "--out", tmp_path / "m.onnx", "--epochs", 1)
    assert "the text of 9 training rows" in result.err
    card = json.loads((tmp_path / "m.checkpoint" / "model.json").read_bytes())["card"]
    assert (card["training"]["rows"], card["heads"][0]["scores"]["rows"]) == (len(rows) - 9, 9)


def test_four_rows_with_no_word_in_common_still_give_a_model(tmp_path):
    data = write_csv(tmp_path / "d.csv", [("aa", "x"), ("bb", "x"), ("cc", "y"), ("dd", "y")])
    result = succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 1)
    assert "not clearly better" in result.out
    assert attnserve.load(tmp_path / "m.onnx").classify("aa").coverage == 0


@pytest.mark.parametrize(
    ("rows", "flags", "reason"),
    [
        ([("one text", "a"), ("another", "a")], [], "at least two classes"),
        ([("one text", "a"), ("another", "b")], [], "No row can be held out"),
        ([(f"text {n}", f"id{n}") for n in range(40)], [], "40 different labels"),
        (tickets(9), ["--arch", "mixed-attention", "--cell", "gru"], "textrnn-att only"),
        pytest.param(
            tickets(9),
            ["--device", "cuda"],
            "CUDA cannot be used",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU"),
        ),
    ],
)
def test_what_cannot_be_trained_is_refused(rows, flags, reason, tmp_path):
    data = write_csv(tmp_path / "d.csv", rows)
    assert reason in refusal("train", data, "--out", tmp_path / "m.onnx", *flags)
    assert list(tmp_path.iterdir()) == [data]
