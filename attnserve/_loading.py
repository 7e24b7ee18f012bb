"""From a model's name or path to a network that is checked and warm."""

from pathlib import Path

from attnserve._errors import AttnserveError, first_line
from attnserve._model_file import locate
from attnserve._network import Network, Window
from attnserve._self_test import self_test
from attnserve._session import Device, Runtime


def open_network(model: str | Path, runtime: Runtime | Device = "auto") -> Network:
    path = locate(model)
    try:
        content = path.read_bytes()
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}."
        raise AttnserveError(message, "bad_model_file") from error
    if not isinstance(runtime, Runtime):
        runtime = Runtime(runtime)
    network = Network(content, path, runtime)
    if network.device == "cuda":
        _warm(network)
        self_test(network, Network(content, path, Runtime("cpu", 1)), runtime.tf32)
    return network


def _warm(network: Network) -> None:
    """The largest batch of each width, so that no request waits for memory or for a kernel."""
    for width in reversed(network.batching.buckets):
        try:
            network.run_batch([Window([""] * width, None)] * (network.batching.tokens // width))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise AttnserveError(
                f"{network.name} failed on a full batch on the GPU ({first_line(error)}). If "
                "memory ran out, raise --gpu-memory-mb or free some. Or use --device cpu.",
                "no_cuda",
            ) from error
