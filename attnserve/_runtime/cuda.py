"""Whether CUDA can be used here; and if not, the cause and the fix."""

import ctypes
import io
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import metadata
from typing import NamedTuple

import onnxruntime

PROVIDER = "CUDAExecutionProvider"

# For each major version of CUDA, the first NVIDIA driver that runs it.
_DRIVER_FOR = {12: 525, 13: 580}


class Driver(NamedTuple):
    cuda: int  # the newest major version of CUDA that it runs
    gpus: int


def find_driver() -> Driver | None:
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version, gpus = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    if library.cuInit(0) == 0:
        library.cuDeviceGetCount(ctypes.byref(gpus))
    return Driver(version.value // 1000, gpus.value)


def runtime_packages() -> dict[str, str]:
    """The versions of the installed builds of ONNX Runtime, which all share one folder."""
    found = {}
    for name in ("onnxruntime-gpu", "onnxruntime"):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def package_clash() -> str | None:
    if len(runtime_packages()) < 2:
        return None
    return (
        "onnxruntime and onnxruntime-gpu are installed over each other. Run: pip uninstall -y "
        "onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
    )


def needed_cuda() -> int | None:
    """The major version that this ONNX Runtime was built for, or None for a CPU build."""
    if PROVIDER not in onnxruntime.get_available_providers():
        return None
    return int(onnxruntime.cuda_version.partition(".")[0])


def obstacle(gpu: int) -> str | None:
    """What can be told before a session is opened."""
    needed = needed_cuda()
    if needed is None:
        return package_clash() or (
            "this build of ONNX Runtime has no CUDA. Use the GPU image, or onnxruntime-gpu"
        )
    driver = find_driver()
    if driver is None:
        return "there is no NVIDIA driver. Install one, and give Docker --gpus all"
    if driver.cuda < needed:
        wanted = f"driver {_DRIVER_FOR[needed]} or newer" if needed in _DRIVER_FOR else "a new one"
        return (
            f"the NVIDIA driver is too old: it runs CUDA {driver.cuda}, and ONNX Runtime "
            f"{onnxruntime.__version__} needs CUDA {needed}. Install {wanted}"
        )
    if not driver.gpus:
        return "the NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if gpu >= driver.gpus:
        return f"there is no GPU {gpu}. Give --gpu a number from 0 to {driver.gpus - 1}"
    return None


@cache
def load_libraries() -> str:
    """Load NVIDIA's libraries from the `cuda` extra. Returns the first complaint, if any."""
    # ONNX Runtime prints these on standard output, where they would spoil --json.
    with redirect_stdout(io.StringIO()) as complaints:
        onnxruntime.preload_dlls()
    return complaints.getvalue().partition("\n")[0]
