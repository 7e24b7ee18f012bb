"""On a real GPU. The training half needs neither FastAPI nor ONNX Runtime's GPU build."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import attnserve
from attnserve._classify.job import predict
from attnserve._runtime import cuda
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN
from attnserve._runtime.session import Runtime
from attnserve.export._export import export
from attnserve.export._parity import training_batch
from tests.helpers import ROOT, random_checkpoint, tagged, tickets, train_tickets
from tests.servers import post, serving

pytestmark = pytest.mark.gpu
for_training = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
for_inference = pytest.mark.skipif(bool(why := cuda.obstacle(0)), reason=why or "")
every_network = pytest.mark.parametrize(
    "changes",
    [
        {"arch": "mixed-attention"},
        *({"cell": cell, "layers": 2} for cell in ("lstm", "gru", "rnn")),
    ],
)
TEXTS = [text for text, _ in tickets(40)] + ["refund", "my parcel is late, unknownish " * 90]


def assert_close(got, want):
    """Rounding may move one text's entry across mixed attention's threshold."""
    gaps = np.sort(np.abs(got - want).max(1))
    assert gaps[-2] < 1e-3
    assert gaps[-1] < 0.05


@for_training
@every_network
@torch.no_grad()
def test_pytorch_agrees_with_the_cpu(changes, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    checkpoint = random_checkpoint(**changes)

    def scores(device):
        [logits] = checkpoint.classifier.to(device)(training_batch(checkpoint, TEXTS, device))
        return logits.softmax(-1).cpu().numpy()

    assert_close(scores("cuda"), scores("cpu"))


@for_training
@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
@pytest.mark.filterwarnings("default")
def test_training_learns_exports_and_repeats(tmp_path, arch):
    models = [train_tickets(tmp_path / name, arch, "cuda") for name in ("a.onnx", "b.onnx")]
    texts, labels = zip(*tickets(60, seed=2), strict=True)
    results = attnserve.load(models[0], device="cpu").classify_many(texts, explain=False)
    assert np.mean(np.array([result.label for result in results]) == labels) > 0.9
    assert models[0].read_bytes() == models[1].read_bytes()


@for_training
@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
@pytest.mark.filterwarnings("default")
def test_fine_tuning_learns_exports_and_repeats(tmp_path, arch):
    pytest.importorskip("transformers")
    from tests.bases import tiny_base

    options = {"base": tiny_base(tmp_path / "tiny"), "dev": tickets(60, seed=1), "arch": arch}
    a, b = (
        attnserve.train(tickets(300), tmp_path / name, device="cuda", **options)
        for name in ("a.onnx", "b.onnx")
    )
    assert attnserve.evaluate(a, tickets(60, seed=2)).accuracy > 0.9
    assert a.version == b.version


@for_training
@pytest.mark.filterwarnings("default")
def test_several_labels_are_learned_with_their_familiarity(tmp_path):
    options = {"multi_label": True, "dev": tagged(100, seed=1), "device": "cuda"}
    model = attnserve.train(tagged(500), tmp_path / "m.onnx", **options)
    assert attnserve.evaluate(model, tagged(100, seed=2)).micro_f1 > 0.9
    assert model.classify("zebras graze at dawn").abstain == "unfamiliar"


def assert_served_alike(model):
    on_gpu, on_cpu = (open_predictor(model, Runtime(x, int8=False)) for x in ("cuda", "cpu"))
    assert on_gpu.device == "cuda"
    assert_close(np.exp(predict(on_gpu, TEXTS)), np.exp(predict(on_cpu, TEXTS)))


@for_inference
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_agrees_with_the_cpu(name):
    assert_served_alike(name)


@for_inference
@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
@pytest.mark.parametrize("kind", ["format-2", "format-2-several", "format-3"])
def test_a_model_on_a_base_or_with_several_labels_agrees_with_the_cpu(kind, arch):
    assert_served_alike(ROOT / "tests" / "fixtures" / kind / f"{arch}.onnx")


@for_inference
def test_float16_passes_its_self_test_and_stays_near_float32():
    path = ROOT / "tests" / "fixtures" / "format-3" / "textrnn-att.onnx"
    half, full = (
        open_predictor(path, Runtime("cuda", precision=x)) for x in ("float16", "float32")
    )
    assert half.precision == "float16"
    assert np.abs(np.exp(predict(half, TEXTS)) - np.exp(predict(full, TEXTS))).max() < 0.02


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=for_inference)])
def test_a_server_with_a_small_model_and_a_base_answers_rightly_under_load(device):
    pytest.importorskip("fastapi")
    based = ROOT / "tests" / "fixtures" / "format-2" / "textrnn-att.onnx"
    texts = [*TEXTS, " ".join(f"unknowable{word}" for word in BUILT_IN * 300)]
    with serving("imdb-rnn", based, "--device", device) as server, ThreadPoolExecutor(16) as pool:
        for path in ("imdb-rnn", based):
            model = attnserve.load(path, device="cpu")
            assert server.get(f"/models/{model.name}").json()["device"] == device
            replies = pool.map(lambda text, m=model: post(server, text=text, model=m.name), texts)
            expected = [result.score for result in model.classify_many(texts)]
            assert [r.json()["score"] for r in replies] == pytest.approx(expected, abs=1e-3)


@for_inference
@every_network
def test_a_new_model_agrees_with_the_cpu(changes, tmp_path):
    export(random_checkpoint(**changes), tmp_path / "m.onnx")
    assert_served_alike(tmp_path / "m.onnx")
