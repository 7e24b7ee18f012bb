"""The tensors that `teach` changes, read from a model file and replaced in it with NumPy alone.

A head's `pooled` vector and the attention behind it depend on none of them, and they may have any
number of labels. Before the calibration, a window's outputs are:

    logits = pooled @ weight + bias
    taught_in, taught_out = pooled @ scope_weight + scope_bias

With several labels a text, the trained layer is `by_label`, which also draws each label's own
attention. Its logits are added to the above, whose `weight` starts at 0.
"""

import numpy as np

from attnserve._runtime.familiarity import Floats
from attnserve._runtime.model_file import sealed
from attnserve._runtime.protobuf import Field, encoded, fields_in

_GRAPH, _INITIALIZER = 7, 5  # fields of ONNX's ModelProto and GraphProto
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA, _FLOAT = 1, 2, 8, 9, 1  # of its TensorProto

HeadWeights = dict[str, Floats]  # by the names above


def tensor_name(head: int, part: str) -> str:
    return f"heads.{head}.{part}"


def head_weights(content: bytes, head: int) -> HeadWeights:
    """Empty for a graph of formats 1 to 3."""
    _, graph, places = _parsed(content)

    def array(place: int) -> Floats:
        tensor = fields_in(graph[place][1])
        shape = [size for number, size in tensor if number == _DIMS]
        return np.frombuffer(dict(tensor)[_RAW_DATA], "<f4").reshape(shape)

    prefix = tensor_name(head, "")
    return {x.removeprefix(prefix): array(at) for x, at in places.items() if x.startswith(prefix)}


def with_head_weights(content: bytes, weights: dict[int, HeadWeights]) -> bytes:
    """A whole file again. If the labels have changed, it needs a new card too."""
    model, graph, places = _parsed(content)
    for head, own in weights.items():
        for part, array in own.items():
            tensor: list[Field] = [(_DIMS, size) for size in array.shape]
            tensor += [(_DATA_TYPE, _FLOAT), (_NAME, (name := tensor_name(head, part)).encode())]
            tensor += [(_RAW_DATA, array.astype("<f4").tobytes())]
            graph[places[name]] = _INITIALIZER, encoded(tensor)
    return sealed(encoded((n, encoded(graph) if n == _GRAPH else value) for n, value in model))


def _parsed(content: bytes) -> tuple[list[Field], list[Field], dict[str, int]]:
    """The fields of the model and of its graph, and where in those each tensor is."""
    graph = fields_in(dict(model := fields_in(content))[_GRAPH])
    places = {
        bytes(dict(fields_in(value))[_NAME]).decode(): place
        for place, (number, value) in enumerate(graph)
        if number == _INITIALIZER
    }
    return model, graph, places
