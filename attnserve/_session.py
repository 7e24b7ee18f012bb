"""An ONNX Runtime session on the device that was asked for."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

import onnxruntime

from attnserve._errors import AttnserveError, first_line

Device = Literal["auto", "cpu", "cuda"]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def usable_cores(cpu_max: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The cores that this process may use, which in a container are fewer than the host's."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, cpu_max.read_text().split())
        cores = min(cores, math.floor(quota / period))
    return max(1, cores)


def open_session(content: bytes, device: Device, threads: int) -> onnxruntime.InferenceSession:
    if device not in ("auto", "cpu", "cuda"):
        raise AttnserveError("The device must be auto, cpu or cuda.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning threads would take the cores that tokenising and HTTP need between batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for each input shape, and batches come in countless shapes.
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    if device != "cpu":
        try:
            return _open_on_cuda(content, options)
        except AttnserveError:
            if device == "cuda":
                raise
    return onnxruntime.InferenceSession(content, options, [_CPU], enable_fallback=False)


def device_of(session: onnxruntime.InferenceSession) -> str:
    return "cuda" if _CUDA in session.get_providers() else "cpu"


def _open_on_cuda(
    content: bytes, options: onnxruntime.SessionOptions
) -> onnxruntime.InferenceSession:
    def unusable(cause: str) -> AttnserveError:
        return AttnserveError(f"CUDA cannot be used: {cause}. Or use --device cpu.", "no_cuda")

    if _CUDA not in onnxruntime.get_available_providers():
        raise unusable("this build of ONNX Runtime has no CUDA. Install onnxruntime-gpu")
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise unusable("there is no NVIDIA driver. Install one; give Docker --gpus all") from None
    onnxruntime.preload_dlls()
    try:
        # TF32 rounds enough to move entries across mixed attention's threshold.
        providers = [(_CUDA, {"use_tf32": "0"}), _CPU]
        session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise unusable(first_line(error)) from error
    # ONNX Runtime falls back to the CPU silently, even when told not to.
    if device_of(session) != "cuda":
        raise unusable("NVIDIA's libraries did not load. Install attnserve's `cuda` extra")
    return session
