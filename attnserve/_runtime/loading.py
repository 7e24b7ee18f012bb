"""From a model's name or path to a network that is checked and warm."""

from dataclasses import replace
from pathlib import Path

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.model_file import locate
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.self_test import self_test
from attnserve._runtime.session import Device, Runtime


def open_predictor(
    model: str | Path, runtime: Runtime | Device = "auto", timed: bool = False
) -> Predictor:
    """`timed` measures its `pace`, which only a server needs. With a base it takes 0.5 s."""
    path = locate(model)
    try:
        content = path.read_bytes()
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}."
        raise AttnserveError(message, "bad_model_file") from error
    return open_content(
        content, path, runtime if isinstance(runtime, Runtime) else Runtime(runtime), timed
    )


def open_content(content: bytes, path: Path, runtime: Runtime, timed: bool = False) -> Predictor:
    predictor = Predictor(content, path, runtime)
    failure = _warm(predictor, timed)
    if failure and predictor.device == "cuda":
        reason = (
            f"CUDA cannot be used, since {predictor.name} failed on it ({failure}). Check that the "
            "GPU is recent enough and has memory free, and that --gpu-memory-mb allows enough"
        )
        if runtime.device == "cuda":
            raise AttnserveError(f"{reason}. Or use --device cpu.", "no_cuda")
        predictor = Predictor(content, path, replace(runtime, device="cpu"))
        predictor.device_reason, failure = reason, _warm(predictor, timed)
    if failure:
        raise AttnserveError(f"{path} cannot be run: {failure}", "bad_model_file")
    if predictor.device == "cuda":
        self_test(predictor)
    return predictor


def _warm(predictor: Predictor, timed: bool) -> str | None:
    """Run the largest batch of each bucket, so that no request waits for memory or a kernel.

    Returns what went wrong, if anything did.
    """
    # A CPU has no buckets. The last runs again, for a pace that no first call has slowed.
    widths = predictor.batching.buckets or (32,)
    try:
        for width in (*reversed(widths), widths[0]) if timed or predictor.device == "cuda" else ():
            predictor.warm(width)
        if len(predictor.bias) != predictor.card.label_count:
            return "its graph and its labels disagree"
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        return first_line(error)
    return None
