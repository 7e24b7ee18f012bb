"""Each network against a slow version with loops, written from the equations in the manual."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from attnserve._text.tokenizer import key_of, token_keys
from attnserve._text.vocabulary import pieces_of
from attnserve.export._parity import training_batch
from attnserve.models import MixedAttention, TextRNNAtt
from tests.helpers import random_checkpoint, tickets

TEXTS = [
    "refund",
    "my invoices is bad",
    " ".join(text for text, _ in tickets(6)),
    "zzz parcel help",
]


def softmax(scores):
    exps = [math.exp(score - max(scores)) for score in scores]
    return np.array(exps) / sum(exps)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def slow_vectors(vocabulary, table, text):
    """For each token: its own vector, and that of its pair with the word before."""
    stored = np.cumsum(vocabulary.to_json()["pair_gaps"]).tolist()
    words, vectors, left = vocabulary.words, [], 0
    for key in token_keys(text):
        row = 2 + words.index(key) if key in words else 1
        vector = table[row].copy()
        pieces = [piece for piece in pieces_of(key) if piece in vocabulary.pieces]
        for piece in pieces:
            vector += table[2 + len(words) + vocabulary.pieces.index(piece)] / len(pieces) ** 0.5
        pair = 0
        if (code := left * (2 + len(words)) + row) in stored:
            pair = table[2 + len(words) + len(vocabulary.pieces) + stored.index(code)]
        vectors.append((vector, pair))
        left = row
    return vectors


def slow_window(tokens):
    following = [pair for _, pair in tokens[1:]] + [0]
    return [own + (pair + after) / 2 for (own, pair), after in zip(tokens, following, strict=True)]


def slow_cell(w, name, cell, xs):
    h = c = np.zeros(w[f"{name}.weight_hh_l0"].shape[1])
    for x in xs:
        new = w[f"{name}.weight_ih_l0"] @ x + w[f"{name}.bias_ih_l0"]
        old = w[f"{name}.weight_hh_l0"] @ h + w[f"{name}.bias_hh_l0"]
        if cell == "rnn":
            h = np.tanh(new + old)
        elif cell == "lstm":
            i, f, g, o = np.split(new + old, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        else:
            r, z, _ = np.split(sigmoid(new + old), 3)
            h = (1 - z) * np.tanh(np.split(new, 3)[2] + r * np.split(old, 3)[2]) + z * h
        yield h


def slow_textrnn(w, hparams, windows):
    scores, values = [], []
    for xs in windows:
        hs = xs
        for layer in range(hparams.layers):
            name = f"encoder.layers.{layer}.directions"
            parts = [list(slow_cell(w, f"{name}.0", hparams.cell, hs))]
            if hparams.bidirectional:
                parts.append(list(slow_cell(w, f"{name}.1", hparams.cell, hs[::-1]))[::-1])
            hs = [np.concatenate(states) for states in zip(*parts, strict=True)]
        query = w["encoder.luong.weight"] @ w["encoder.query"] + w["encoder.luong.bias"]
        scores += [h @ query for h in hs]
        values += [np.concatenate(pair) for pair in zip(hs, xs, strict=True)]
    return sum(a * v for a, v in zip(softmax(scores), values, strict=True))


def slow_mixed(w, hparams, windows):
    def linear(name, x):
        return w[f"encoder.{name}.weight"] @ x + w[f"encoder.{name}.bias"]

    rows, cut = [], 0
    for xs in windows:
        n = len(xs)
        zs = [(x - x.mean()) / np.sqrt(x.var() + 0.01) for x in xs]
        zs = [z * w["encoder.norm.weight"] + w["encoder.norm.bias"] for z in zs]
        keys = [linear("key", z) / math.sqrt(hparams.hidden_size) for z in zs]
        for i in range(n):
            a = softmax([linear("query", zs[i]) @ key for key in keys])
            for sign, name in ((1, "enhancement"), (-1, "reduction")):
                alpha, beta = w[f"encoder.{name}.alpha"], w[f"encoder.{name}.beta"]
                query = linear(f"{name}.query", zs[i])
                g = [alpha * math.exp(-abs(i - j)) + beta * query @ keys[j] for j in range(n)]
                kept = [
                    s if p >= 0.9 / n else -math.inf for s, p in zip(g, softmax(g), strict=True)
                ]
                cut += kept.count(-math.inf)
                a = a + sign * softmax(kept)
            rows.append(sum(a[j] * linear("value", xs[j]) for j in range(n)))
    assert cut or len(rows) == 1, "a threshold that cuts nothing tests nothing"
    return np.mean(rows, axis=0)


SHAPES = [{"arch": "mixed-attention"}] + [
    {"cell": cell, "layers": layers, "bidirectional": both}
    for cell in ("rnn", "lstm", "gru")
    for layers in (1, 2)
    for both in (False, True)
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@torch.no_grad()
def test_a_padded_batch_matches_loops_over_each_text_alone(shape):
    checkpoint = random_checkpoint(**shape)
    checkpoint.classifier.heads[0].sharpness.zero_()  # the encoder's own equations
    hparams, vocabulary = checkpoint.card.architecture, checkpoint.vocabulary
    batch = training_batch(checkpoint, TEXTS)
    assert len(batch.mask) > len(TEXTS), "one text should need several windows"
    w = {name: p.double().numpy() for name, p in checkpoint.classifier.state_dict().items()}
    w |= {name.replace("heads.0.query", "encoder.query"): p for name, p in w.items()}
    slow = slow_textrnn if hparams.arch == "textrnn-att" else slow_mixed
    for text, logits in zip(TEXTS, checkpoint.classifier(batch)[0], strict=True):
        xs = slow_vectors(vocabulary, w["embedding.table"], text)
        n, count = len(xs), math.ceil(len(xs) / hparams.window)
        windows = [
            slow_window(xs[n * part // count : n * (part + 1) // count]) for part in range(count)
        ]
        expected = w["heads.0.output.weight"] @ slow(w, hparams, windows) + w["heads.0.output.bias"]
        np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_a_threshold_above_every_entry_still_keeps_each_rows_maximum():
    encoder = MixedAttention(6, 5, threshold=100.0)
    _, enhancement, _ = encoder.matrices(torch.randn(1, 7, 6), torch.ones(1, 7, dtype=torch.bool))
    assert enhancement.amax(-1).tolist() == [[1.0] * 7]


def test_every_parameter_of_mixed_attention_gets_a_gradient():
    torch.manual_seed(0)
    encoder = MixedAttention(6, 5)
    output = encoder(torch.randn(2, 9, 6), torch.ones(2, 9, dtype=torch.bool))
    (output.attention[..., None] * output.values).sum().backward()
    assert [name for name, p in encoder.named_parameters() if p.grad is None] == []
    assert all(sign.alpha.grad.abs() > 1e-6 for sign in (encoder.enhancement, encoder.reduction))


@pytest.mark.parametrize("network", [TextRNNAtt, MixedAttention])
def test_a_stranger_can_train_it_inside_a_model_of_their_own(network):
    torch.manual_seed(0)
    ids = torch.randint(2, 20, (64, 8))
    ids[::2, 3], ids[::3, 6:] = 1, 0  # the word 1 gives the label away, and 0 is padding
    labels = (ids == 1).any(1).long()
    embedding, encoder = nn.Embedding(20, 12), network(12, hidden_size=8)
    head = nn.Linear(encoder.output_size, 2)
    optimizer = torch.optim.Adam(nn.ModuleList([embedding, encoder, head]).parameters(), 0.03)
    for _ in range(60):
        output = encoder(embedding(ids), mask=(ids != 0).long())
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(output.pooled), labels).backward()
        optimizer.step()
    assert head(output.pooled).argmax(1).equal(labels)
    torch.testing.assert_close(output.attention.sum(1), torch.ones(64))
    assert not output.attention[ids == 0].any()


@pytest.mark.parametrize("network", [TextRNNAtt, MixedAttention])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_mask_is_optional_and_the_precision_is_the_callers(network, dtype):
    encoder, x = network(4).to(dtype), torch.randn(2, 5, 4, dtype=dtype)
    assert encoder(x).pooled.dtype == dtype
    assert encoder(x).pooled.equal(encoder(x, torch.ones(2, 5)).pooled)
    with pytest.raises(ValueError, match="batch, tokens"):
        encoder(x[0])


def test_padding_before_the_tokens_is_refused_where_it_would_be_read():
    with pytest.raises(ValueError, match="padding to follow"):
        TextRNNAtt(4)(torch.randn(1, 3, 4), torch.tensor([[False, True, True]]))


@given(st.text())
def test_a_key_is_its_own_key_so_training_looks_up_what_serving_does(text):
    keys = token_keys(f"{text} www.a.example jo@mail.example 123456 Ｗ’s")
    assert list(map(key_of, keys)) == keys
