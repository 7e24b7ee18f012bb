"""All of the CUDA path that can be shown without a GPU."""

import itertools
import json
from unittest import mock

import numpy as np
import onnx
import pytest

from attnserve import AttnserveError, Model
from attnserve._classify.job import predict
from attnserve._runtime import cuda
from attnserve._runtime import predictor as predictor_module
from attnserve._runtime.batching import batching_for
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN, locate, switched
from attnserve._runtime.self_test import self_test
from attnserve._runtime.session import Runtime, cuda_options, open_session
from attnserve._system.reporter import Reporter
from attnserve.export._export import verified
from tests.helpers import ROOT, random_checkpoint, refusal, succeeds

# What ONNX Runtime's CUDA provider keeps on the GPU at opsets 18 and 20: each operator's
# attributes. An LSTM with `clip`, a Relu RNN and `layout=1` would all leave it.
RECURRENT = {"hidden_size", "direction"}
PLAIN = "Abs Add Div Exp GreaterOrEqual Identity Log MatMul Max Min Mul Neg Pad Relu"
ON_CUDA = {
    name: set()
    for name in f"{PLAIN} Greater Reshape Slice Softmax Sqrt Squeeze Sub Unsqueeze".split()
} | {
    "Cast": {"to"},
    "Concat": {"axis"},
    "Gather": {"axis"},
    "GRU": RECURRENT | {"linear_before_reset"},
    "If": {"then_branch", "else_branch"},
    "LSTM": RECURRENT,
    "LayerNormalization": {"epsilon"},
    "RNN": RECURRENT,
    "ReduceMax": {"keepdims"},
    "ReduceMean": {"keepdims"},
    "ReduceSum": {"keepdims"},
    "Shape": {"start"},
    "Transpose": {"perm"},
}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def check_operators(content):
    model = onnx.load_from_string(content)
    assert model.opset_import[0].version in (18, 20)
    constants = {tensor.name for tensor in model.graph.initializer}
    for node in nodes_of(model.graph):
        attributes = {attribute.name: attribute for attribute in node.attribute}
        assert attributes.keys() <= ON_CUDA[node.op_type], node
        if node.op_type in ("LSTM", "GRU", "RNN"):
            assert set(node.input[1:4]) <= constants
            assert node.input[4] == "lengths"  # computed lengths would be copied back to the host
            assert node.op_type != "GRU" or attributes["linear_before_reset"].i == 1
        else:
            assert "lengths" not in node.input


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_ins_use_only_what_runs_on_cuda(name):
    check_operators(locate(name).read_bytes())


@pytest.mark.parametrize(
    "changes",
    [{"arch": "mixed-attention"}, {"bidirectional": False}]
    + [{"cell": cell, "layers": 2} for cell in ("lstm", "gru", "rnn")],
)
def test_new_models_use_only_what_runs_on_cuda(changes, tmp_path):
    check_operators(
        verified(random_checkpoint(**changes), tmp_path / "m.onnx", Reporter())[0].content
    )


@pytest.mark.parametrize("name", ["rnn", "mixed"])
def test_familiarity_and_several_labels_use_only_what_runs_on_cuda(trained, several, name):
    for folder in (trained, several):
        check_operators((folder / f"{name}.onnx").read_bytes())


@pytest.mark.parametrize("name", ["rnn", "mixed"])
def test_several_questions_use_only_what_runs_on_cuda(asking, name):
    check_operators((asking / f"{name}.onnx").read_bytes())


@pytest.mark.parametrize(
    ("needed", "driver", "cause"),
    [
        (None, cuda.Driver(13, 1), "build of ONNX Runtime has no CUDA"),
        (13, None, "no NVIDIA driver"),
        (13, cuda.Driver(12, 1), "needs CUDA 13. Install driver 580"),
        (13, cuda.Driver(13, 0), "sees no GPU"),
        (13, cuda.Driver(13, 1), "cuDNN 9 is missing"),
    ],
)
def test_cuda_names_its_obstacle_and_auto_says_why_it_took_the_cpu(
    trained, monkeypatch, needed, driver, cause
):
    monkeypatch.setattr(cuda, "needed_cuda", lambda: needed)
    monkeypatch.setattr(cuda, "find_driver", lambda: driver)
    monkeypatch.setattr(cuda, "lacks_cudnn", lambda: True)
    assert cause in refusal("serve", trained, "--device", "cuda", "--port", 0)
    assert cause in refusal("doctor", trained / "rnn.onnx", "--device", "cuda")
    shown = succeeds("doctor", trained / "rnn.onnx").out
    assert "Device: cpu" in shown
    assert cause in shown


@pytest.mark.skipif(not cuda.obstacle(0), reason="CUDA really works here")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_silent_fall_back_to_the_cpu_is_noticed(trained, monkeypatch):
    monkeypatch.setattr(cuda, "obstacle", lambda _: None)
    with pytest.raises(AttnserveError, match="CUDA cannot be used"):
        open_predictor(trained / "rnn.onnx", "cuda")


def test_doctor_tests_every_built_in_and_names_clashing_packages(monkeypatch):
    found = json.loads(succeeds("doctor", "--json").out)
    assert [test["model"] for test in found["self_tests"]] == list(BUILT_IN)
    for clash in (("onnxruntime", "onnxruntime-gpu"), ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")):
        monkeypatch.setattr(
            cuda, "installed", lambda *names, c=clash: dict.fromkeys({*c} & {*names}, "1")
        )
        assert f"{clash[1]} are installed over each other" in refusal("doctor", "imdb-rnn")


def test_provider_options():
    assert cuda_options(Runtime()) == {"device_id": "0", "use_tf32": "0"}
    options = cuda_options(Runtime(gpu=1, gpu_memory_mb=2, tf32=True))
    assert (
        options.items() >= {"device_id": "1", "use_tf32": "1", "gpu_mem_limit": "2097152"}.items()
    )


class StandIn:
    """A CPU session that claims to be on CUDA, records its shapes, and can ignore lengths."""

    def __init__(self, monkeypatch, ignores_lengths=False):
        self.pieces, self.fetched, self.tokens = [], [], set()
        self.shapes, self._ignores_lengths = [], ignores_lengths
        monkeypatch.setattr(predictor_module, "open_session", self._open)
        monkeypatch.setattr(
            predictor_module,
            "batching_for",
            lambda *a: batching_for(*a)._replace(tokens=512, unknown=256),
        )

    def _open(self, content, runtime):
        if runtime.device == "cpu":
            return open_session(content, runtime)
        content, precision = switched(content, runtime.precision)
        opened = open_session(content, Runtime("cpu", 1, int8=False))
        self.get_overridable_initializers = opened.session.get_overridable_initializers
        self._session, self.get_modelmeta = opened.session, opened.session.get_modelmeta
        self.get_inputs, self.get_outputs = opened.session.get_inputs, opened.session.get_outputs
        return opened._replace(session=self, device="cuda", precision=precision)

    def run(self, outputs, feed):
        self.shapes.append(feed["words"].shape if "words" in feed else feed["subwords"].shape[::2])
        self.fetched.append(outputs)
        self.tokens.add(feed.get("ranges", feed.get("words")).shape[1])
        self.pieces.append(feed["pieces"].size if "pieces" in feed else 0)
        if self._ignores_lengths:
            feed = feed | {"lengths": np.full_like(feed["lengths"], self.shapes[-1][1])}
        return self._session.run(outputs, feed)


@pytest.mark.parametrize("name", ["rnn", "mixed"])
def test_buckets_are_warmed_and_change_no_answer(trained, monkeypatch, name):
    device, path = StandIn(monkeypatch), trained / f"{name}.onnx"
    bucketed, plain = open_predictor(path, "cuda"), open_predictor(path, "cpu")
    assert {(512 // width, width) for width in (16, 32, plain.window)} <= set(device.shapes)
    got, want = (
        Model(one).explain("my refund " * 10, occlusion=True, matrices=name == "mixed").to_dict()
        for one in (bucketed, plain)
    )
    assert got["occlusion"] == pytest.approx(want["occlusion"], abs=1e-4)
    assert got["score"] == pytest.approx(want["score"], abs=1e-4)
    if name == "mixed":
        np.testing.assert_allclose(got["matrices"]["soft"], want["matrices"]["soft"], atol=1e-5)
    assert {width for _, width in device.shapes} <= set(bucketed.batching.buckets)


def test_unknown_words_never_need_more_room_than_was_warmed(trained, monkeypatch):
    device = StandIn(monkeypatch)
    predictor = open_predictor(trained / "rnn.onnx", "cuda")
    warmed, device.pieces = max(device.pieces), []
    words = ["passwordinvoice" + "".join(end) for end in itertools.product("abcdefgh", repeat=3)]
    predict(predictor, [" ".join(words[start : start + 16]) for start in range(0, 512, 16)])
    assert len(device.pieces) == 2  # where the tokens alone would fit in one batch
    assert 0 < max(device.pieces) <= warmed


@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
def test_a_base_is_warmed_in_every_bucket_and_passes_the_self_test(monkeypatch, arch):
    device, path = StandIn(monkeypatch), ROOT / "tests" / "fixtures" / "format-2" / f"{arch}.onnx"
    bucketed, plain = open_predictor(path, "cuda"), open_predictor(path, "cpu")
    assert {(512 // width, width) for width in (16, 32, 64)} <= set(device.shapes)
    texts = ["my refund", "unknowable " * 200]
    np.testing.assert_allclose(predict(bucketed, texts), predict(plain, texts), atol=1e-4)
    assert {width for _, width in device.shapes} <= set(bucketed.batching.buckets)
    assert device.tokens <= {*bucketed.batching.buckets, bucketed.window}


def test_the_branches_that_cuda_takes_in_a_base_decide_nothing_as_it_runs(on_a_base):
    """A condition that is computed would be copied to the host in every layer."""
    graph, operators = onnx.load(on_a_base / "base-rnn.onnx").graph, set()
    constants = {tensor.name for tensor in graph.initializer}

    def visit(nodes):
        for node in nodes:
            operators.add(node.op_type)
            assert node.op_type != "If" or node.input[0] in constants
            for part in node.attribute:
                if (node.input[:1], part.name) != (["attnserve.int8"], "then_branch"):
                    visit(part.g.node)

    visit(graph.node)
    assert {"If", "Softmax"} <= operators
    assert not {"QuantizeLinear", "MatMulIntegerToFloat", "Equal"} & operators


def test_one_file_has_int8_for_a_cpu_and_both_floats_for_cuda(on_a_base, monkeypatch):
    device, path, texts = StandIn(monkeypatch), on_a_base / "base-rnn.onnx", ["my late refund"]
    runtimes = ["cpu", "cuda", Runtime("cuda", precision="float16")]
    int8, full, half = opened = [open_predictor(path, runtime) for runtime in runtimes]
    assert [x.precision for x in opened] == ["int8", "float32", "float16"]
    assert {x.content for x in opened} == {path.read_bytes()}
    assert 0 < np.abs(predict(int8, texts) - predict(half, texts)).max() < 0.1
    assert not {"attention", "contributions"} & set(device.fetched[-1])
    monkeypatch.setattr("attnserve._runtime.self_test._LOOSE_TOLERANCE", 1e-7)
    with pytest.raises(AttnserveError, match="Leave out --tf32 and --precision"):
        self_test(half)
    assert full.device == "cuda"


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_device_that_reads_padding_is_refused(trained, monkeypatch, device):
    StandIn(monkeypatch, ignores_lengths=True)
    assert "self-test failed" in refusal(
        "serve", trained / "rnn.onnx", "--device", device, "--port", 0
    )


def test_a_gpu_that_cannot_run_the_model_is_named(trained, monkeypatch):
    StandIn(monkeypatch).run = mock.Mock(side_effect=RuntimeError("no kernel image"))
    assert "no kernel image" in refusal("doctor", trained / "rnn.onnx", "--device", "cuda")
    predictor = open_predictor(trained / "rnn.onnx", "auto")
    assert (predictor.device, "no kernel image" in predictor.device_reason) == ("cpu", True)


def test_the_self_test_notices_nan(trained, monkeypatch):
    predictor = open_predictor(trained / "rnn.onnx", "cpu")
    real = predictor.run_batch
    monkeypatch.setattr(
        predictor,
        "run_batch",
        lambda windows: [out._replace(weights=np.nan) for out in real(windows)],
    )
    with pytest.raises(AttnserveError, match="nan"):
        self_test(predictor)
