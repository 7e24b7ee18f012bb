"""A model file's graph run in PyTorch, because integrated gradients needs gradients.

The built-ins ship without their checkpoints. This interprets the few operators that they use,
and checks each text's answer against ONNX Runtime's.
"""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from attnserve._classify.job import predict
from attnserve._runtime.model_file import locate
from attnserve._runtime.predictor import Predictor
from attnserve.models._networks.textrnn_att import _reverse


def _reduce(function):
    return lambda x, axes, keepdims=1: function(x, axes.tolist(), keepdim=bool(keepdims))


def _bilstm(x, w, r, b, lengths, hidden_size, direction):
    x, outputs = x.transpose(0, 1), []
    mask = torch.arange(x.shape[1]) < lengths[:, None]
    state = [x.new_zeros(1, len(x), hidden_size)] * 2
    for side in range(2):
        parts = (w[side], r[side], *b[side].chunk(2))
        weights = [torch.cat([part.chunk(4)[gate] for gate in (0, 2, 3, 1)]) for part in parts]
        y = torch.lstm(
            _reverse(x, mask) if side else x, state, weights, True, 1, 0.0, True, False, True
        )[0]
        outputs.append(_reverse(y, mask) if side else y)
    return torch.stack(outputs).permute(2, 0, 1, 3)


_OPERATORS = {
    name: getattr(torch, name.lower())
    for name in ("Add", "Sub", "Mul", "Div", "MatMul", "Exp", "Log", "Sqrt", "Neg", "Abs")
} | {
    "Cast": lambda x, to: x.float(),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Gather": lambda table, rows: table[rows],
    "GreaterOrEqual": torch.ge,
    "Identity": lambda x: x,
    "LayerNormalization": lambda x, w, b, epsilon: functional.layer_norm(x, w.shape, w, b, epsilon),
    "LSTM": _bilstm,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Pad": lambda x, pads: functional.pad(x, pads.view(2, -1).T.flip(0).flatten().tolist()),
    "ReduceMax": _reduce(torch.amax),
    "ReduceSum": _reduce(torch.sum),
    "Reshape": lambda x, shape: x.flatten(2),
    "Shape": lambda x, start: torch.tensor(x.shape[start:]),
    "Slice": lambda x, start, end, axes=0: x.movedim(int(axes), 0)[start:end].movedim(0, int(axes)),
    "Softmax": lambda x: x.softmax(-1),
    "Squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(int(axes)),
}


class Twin:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, graph = predictor, onnx.load(locate(predictor.name)).graph
        self._constants = {
            t.name: torch.tensor(numpy_helper.to_array(t)) for t in graph.initializer
        }
        # The embedding ends with the sum that makes x, and then the two nodes that make the mask.
        end = 1 + next(i for i, node in enumerate(graph.node) if list(node.input) == ["words"]) + 1
        self._embedding, self._encoder = graph.node[:end], graph.node[end:]
        self._x, self._mask = graph.node[end - 3].output[0], graph.node[end - 1].output[0]

    def _run(self, nodes, inputs: dict) -> dict:
        values = self._constants | inputs
        for node in nodes:
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            operands = (values[name] for name in node.input)
            values[node.output[0]] = _OPERATORS[node.op_type](*operands, **attributes)
        return values

    def embed(self, text: str) -> tuple[torch.Tensor, torch.Tensor]:
        """Vectors [W, T, E], and the mask [W, T]."""
        feed = self._predictor.inputs(self._predictor.windows(text))
        values = self._run(self._embedding, {name: torch.tensor(feed[name]) for name in feed})
        x, mask = values[self._x], values[self._mask] > 0
        own = self.logits(x[None], mask).softmax(-1).detach()
        np.testing.assert_allclose(own, np.exp(predict(self._predictor, [text])), atol=5e-3)
        return x, mask

    def logits(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """[copies, W, T, E] -> [copies, classes]"""
        masks = mask.repeat(len(x), 1)
        inputs = {self._x: x.flatten(0, 1), self._mask: masks.float(), "lengths": masks.sum(1)}
        values = self._run(self._encoder, inputs)
        shares = values["weight"].view(len(x), 1, -1).softmax(-1)
        return (shares @ values["logits"].view(len(x), len(mask), -1)).squeeze(1)
