"""An ONNX Runtime session on the device that was asked for."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import onnxruntime

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime import cuda
from attnserve._runtime.model_file import switched
from attnserve._system.processes import usable_cores

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["float32", "float16"]

_CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class Runtime:
    device: Device = "auto"
    threads: int = 0  # 0: one for each usable core
    gpu: int = 0
    gpu_memory_mb: int | None = None
    # TF32 rounds enough to move entries across mixed attention's threshold.
    tf32: bool = False
    precision: Precision = "float32"  # of a base's products on CUDA
    int8: bool = True  # on a CPU, if the file has it. Without, a CPU computes what CUDA should.


class Opened(NamedTuple):
    session: onnxruntime.InferenceSession
    device: Literal["cpu", "cuda"]
    reason: str  # why on that device
    content: bytes  # the file, switched to `precision`. The session holds these bytes anyway.
    precision: str


def open_session(content: bytes, runtime: Runtime) -> Opened:
    if runtime.device not in ("auto", "cpu", "cuda"):
        raise AttnserveError("The device must be auto, cpu or cuda.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = runtime.threads or usable_cores()
    # Spinning threads would take the cores that tokenising and HTTP need between batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for each input shape, and batches come in countless shapes.
    options.enable_mem_pattern = False
    options.log_severity_level = 4  # an error is raised as well, and its handler reports it
    reason = "It was asked for"
    if runtime.device != "cpu":
        own, precision = switched(content, runtime.precision)
        outcome = cuda.obstacle(runtime.gpu) or _open_on_cuda(own, options, runtime)
        if not isinstance(outcome, str):
            return Opened(outcome, "cuda", f"GPU {runtime.gpu} is usable", own, precision)
        reason = f"CUDA cannot be used, since {outcome}"
        if runtime.device == "cuda":
            raise AttnserveError(f"{reason}. Or use --device cpu.", "no_cuda")
    own, precision = switched(content, "int8" if runtime.int8 else "float32")
    session = onnxruntime.InferenceSession(
        own,
        options,
        [_CPU],
        enable_fallback=False,
        disabled_optimizers=["SkipLayerNormFusion"],  # on a CPU, three times as slow as its parts
    )
    return Opened(session, "cpu", reason, own, precision)


def cuda_options(runtime: Runtime) -> dict[str, str]:
    # CUDA graphs stay off: an RNN's lengths are an input on the host, which a replay would not see.
    options = {"device_id": str(runtime.gpu), "use_tf32": str(int(runtime.tf32))}
    if runtime.gpu_memory_mb:
        options["gpu_mem_limit"] = str(runtime.gpu_memory_mb * 2**20)
        options["arena_extend_strategy"] = "kSameAsRequested"  # doubling would waste the limit
    return options


def _open_on_cuda(
    content: bytes, options: onnxruntime.SessionOptions, runtime: Runtime
) -> onnxruntime.InferenceSession | str:
    """The session, or why there is none."""
    complaint = cuda.load_libraries()
    providers = [(cuda.PROVIDER, cuda_options(runtime)), _CPU]
    try:
        session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        return f"ONNX Runtime failed on it ({first_line(error)}). Check nvidia-smi"
    # ONNX Runtime falls back to the CPU silently, even when told not to.
    if cuda.PROVIDER not in session.get_providers():
        detail = f" ({complaint})" if complaint else ""
        return f"NVIDIA's libraries did not load{detail}. Install attnserve's `cuda` extra"
    return session
