"""From a model's name or path to a network that is checked and warm."""

from dataclasses import replace
from pathlib import Path

from attnserve._errors import AttnserveError, first_line
from attnserve._model_file import locate
from attnserve._network import Network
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
    failure = _warm(network)
    if failure and network.device == "cuda":
        reason = (
            f"CUDA cannot be used, since {network.name} failed on it ({failure}). Check that the "
            "GPU is recent enough and has memory free, and that --gpu-memory-mb allows enough"
        )
        if runtime.device == "cuda":
            raise AttnserveError(f"{reason}. Or use --device cpu.", "no_cuda")
        network = Network(content, path, replace(runtime, device="cpu"))
        network.device_reason, failure = reason, _warm(network)
    if failure:
        raise AttnserveError(f"{path} cannot be run: {failure}", "bad_model_file")
    if network.device == "cuda":
        self_test(network, Network(content, path, Runtime("cpu", 1)), runtime.tf32)
    return network


def _warm(network: Network) -> str | None:
    """Run the largest batch of each bucket, so that no request waits for memory or a kernel.

    Returns what went wrong, if anything did.
    """
    try:
        for width in reversed(network.batching.buckets):
            window = network.window_of([""] * width)
            network.run_batch([window] * (network.batching.tokens // width))
        if len(network.bias) != len(network.card.labels):
            return "its graph and its labels disagree"
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        return first_line(error)
    return None
