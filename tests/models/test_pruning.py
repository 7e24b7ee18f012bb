"""A base with fewer feed-forward neurons, and how far `train` goes."""

import pytest
import torch

import attnserve
from attnserve._system.reporter import Reporter
from attnserve._train import pruning
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.pruning import Pruner, neurons_of
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._pretrained.base import empty_embedding, load_base
from tests.bases import tiny_base
from tests.helpers import refusal, succeeds, tickets, without_export, write_csv


def batches(base, seed):
    rows = Rows.empty().added(Role.LABELLED, [text for text, _ in tickets(150, seed)])
    loader = SubwordLoader(rows, base.inputs, "cpu")
    return list(map(loader.load, loader.in_order()))


@pytest.mark.parametrize(
    "model_type", ["bert", "camembert", "distilbert", "electra", "mpnet", "roberta", "xlm-roberta"]
)
@torch.no_grad()
def test_copies_of_a_neuron_and_silent_ones_go_and_nothing_changes(model_type, tmp_path):
    base = load_base(tiny_base(tmp_path, model_type=model_type, neurons=128), [], Reporter())
    linear = [x for x in base.embedding.modules() if isinstance(x, torch.nn.Linear)]
    up, down = linear[-2:]
    # The loudest 64 are four of each of 16, so the loudest 32 would be too few kinds.
    up.weight[:64], up.weight[64:112] = 8 * up.weight[:16].repeat(4, 1), 0
    up.weight[112:] *= 5
    up.bias[64:112] = 1
    down.weight *= 10
    pruned = Pruner(base.embedding, batches(base, 0), "cpu").pruned(32)
    stored = empty_embedding(pruned.config(), "mean").eval()
    stored.load_state_dict(pruned.state_dict())
    [inputs, *_] = (batch.inputs for batch in batches(base, 1))
    before = base.embedding(**inputs)
    assert neurons_of(base.embedding) == 128
    assert (stored(**inputs) - before).norm() < 0.03 * before.norm()
    down.weight.zero_()
    assert (base.embedding(**inputs) - before).norm() > 0.3 * before.norm(), "they matter"


def test_the_file_and_its_checkpoint_are_of_the_pruned_base(tmp_path):
    base, dev = tiny_base(tmp_path / "tiny", neurons=128), tickets(60, seed=1)
    model = attnserve.train(tickets(300), tmp_path / "m.onnx", base=base, dev=dev)
    assert attnserve.evaluate(model, tickets(60, seed=2)).accuracy > 0.9
    source = model._predictor.card.base
    embedding = Checkpoint.load(model.checkpoint).classifier.embedding
    assert (source.neurons_kept, embedding.config()["intermediate_size"]) == (3 / 8, 48)
    assert source.parameters == embedding.parameter_count
    assert model._predictor.precision == "int8"


@pytest.fixture
def trained_on(tmp_path, monkeypatch):
    """Gives the share of neurons that were kept, and what `train` said."""
    without_export(monkeypatch)
    base = tiny_base(tmp_path / "tiny", neurons=128)

    def train(rows, *flags):
        data, out = write_csv(tmp_path / "d.csv", tickets(rows)), tmp_path / "m.onnx"
        said = succeeds("train", data, "--base", base, "--epochs", 1, "--out", out, *flags).err
        return Checkpoint.load(tmp_path / "m.checkpoint").card.base.neurons_kept, said

    return train


def test_a_flag_or_too_few_texts_keep_it_whole(trained_on, tmp_path):
    assert trained_on(60, "--whole-base")[0] == 1
    kept, said = trained_on(40)
    assert (kept, "Pruning needs 50 texts" in said) == (1, True)
    (pool := tmp_path / "pool.txt").write_text("\n".join(text for text, _ in tickets(30, 4)))
    assert trained_on(40, "--unlabelled", pool)[0] == 3 / 8
    assert "Add --base" in refusal("train", pool, "--whole-base", "--out", tmp_path / "m.onnx")


@pytest.mark.parametrize(("spoiled_under", "kept"), [(64, 0.5), (128, 1)])
@pytest.mark.parametrize("judge", ["vectors", "probe"])
def test_pruning_that_does_harm_is_not_taken(trained_on, monkeypatch, spoiled_under, kept, judge):
    real = Pruner.pruned

    def pruned(pruner, neurons):
        embedding = real(pruner, neurons)
        embedding.scales = embedding.scales * (neurons >= spoiled_under)  # no word is read
        return embedding

    monkeypatch.setattr(Pruner, "pruned", pruned)
    other = {"vectors": ("_MAX_ADDED_ERROR", 9), "probe": ("_MIN_COSINE_WITH_FEW_ROWS", -9)}[judge]
    monkeypatch.setattr(pruning, *other)
    assert trained_on(150)[0] == kept


def test_no_dev_text_is_pruned_on(tmp_path, monkeypatch):
    without_export(monkeypatch)
    seen, real = [], pruning.SubwordLoader
    monkeypatch.setattr(
        pruning, "SubwordLoader", lambda rows, *more: seen.extend(rows.text) or real(rows, *more)
    )
    base, dev = tiny_base(tmp_path / "tiny", neurons=128), tickets(30, seed=1)
    attnserve.train(tickets(60), tmp_path / "m.onnx", base=base, dev=dev, epochs=1)
    assert len(seen) > 50
    assert not set(seen) & {text for text, _ in dev}
