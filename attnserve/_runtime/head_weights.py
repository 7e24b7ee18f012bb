"""A head's linear layer, read from a model file and replaced in it with NumPy alone.

With one label a text, a window's logits are `(pooled @ weight + bias) / temperature`, and `pooled`
does not depend on these two. A new layer may have any number of labels.
"""

from typing import NamedTuple

import numpy as np

from attnserve._errors import AttnserveError
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.model_file import sealed
from attnserve._runtime.protobuf import Field, encoded, fields_in

_GRAPH, _INITIALIZER = 7, 5  # fields of ONNX's ModelProto and GraphProto
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA, _FLOAT = 1, 2, 8, 9, 1  # of its TensorProto


class HeadWeights(NamedTuple):
    weight: Floats  # [pooled, labels]
    bias: Floats  # [labels]


def tensor_names(head: int) -> list[str]:
    return [f"heads.{head}.{part}" for part in HeadWeights._fields]


def head_weights(content: bytes, head: int) -> HeadWeights:
    _, graph, places = _parsed(content, head)

    def array(place: int) -> Floats:
        tensor = fields_in(graph[place][1])
        shape = [size for number, size in tensor if number == _DIMS]
        return np.frombuffer(dict(tensor)[_RAW_DATA], "<f4").reshape(shape)

    return HeadWeights(*map(array, places))


def with_head_weights(content: bytes, head: int, weights: HeadWeights) -> bytes:
    """A whole file again. If the labels have changed, it needs a new card too."""
    model, graph, places = _parsed(content, head)
    for place, name, array in zip(places, tensor_names(head), weights, strict=True):
        tensor: list[Field] = [(_DIMS, size) for size in array.shape]
        tensor += [(_DATA_TYPE, _FLOAT), (_NAME, name.encode())]
        tensor += [(_RAW_DATA, array.astype("<f4").tobytes())]
        graph[place] = _INITIALIZER, encoded(tensor)
    return sealed(encoded((n, encoded(graph) if n == _GRAPH else value) for n, value in model))


def _parsed(content: bytes, head: int) -> tuple[list[Field], list[Field], list[int]]:
    """The fields of the model and of its graph, and where in those the head's tensors are."""
    graph = fields_in(dict(model := fields_in(content))[_GRAPH])
    places = {
        bytes(dict(fields_in(value))[_NAME]).decode(): place
        for place, (number, value) in enumerate(graph)
        if number == _INITIALIZER
    }
    if not places.keys() >= set(tensor_names(head)):
        raise AttnserveError(
            "This model's graph has no head that can be replaced. Export its checkpoint again, or "
            "train it anew."
        )
    return model, graph, [places[name] for name in tensor_names(head)]
