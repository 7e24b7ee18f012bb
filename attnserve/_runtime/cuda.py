"""Whether CUDA can be used here; and if not, the cause and the fix."""

import ctypes
import io
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import metadata
from typing import NamedTuple

import numpy as np
import onnxruntime

from attnserve._errors import first_line

PROVIDER = "CUDAExecutionProvider"

# For each major version of CUDA, the first NVIDIA driver that runs it.
_DRIVER_FOR = {12: 525, 13: 580}
_SHARING_A_FOLDER = {
    ("onnxruntime", "onnxruntime-gpu"): (
        "Run: pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
    ),
    ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"): (
        "Make a new environment, in which PyTorch and ONNX Runtime are for one version of CUDA"
    ),
}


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


def installed(*names: str) -> dict[str, str]:
    """The versions of those of these packages that are installed."""
    found = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def package_clash() -> str | None:
    for names, fix in _SHARING_A_FOLDER.items():
        if len(installed(*names)) > 1:
            return f"{' and '.join(names)} are installed over each other. {fix}"
    return None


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
        return "there is no NVIDIA driver. Install one, and give Docker `--gpus all`"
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
    if lacks_cudnn():
        return package_clash() or "cuDNN 9 is missing. Install attnserve's `cuda` extra"
    return None


@cache
def load_libraries() -> str:
    """Load NVIDIA's libraries from the `cuda` extra. Returns the first complaint, if any."""
    # ONNX Runtime prints these on standard output, where they would spoil --json.
    with redirect_stdout(io.StringIO()) as complaints:
        onnxruntime.preload_dlls()
    return complaints.getvalue().partition("\n")[0]


def lacks_cudnn() -> bool:
    """ONNX Runtime opens it only when a model needs it, and then blames something else."""
    load_libraries()
    try:
        ctypes.CDLL("cudnn64_9.dll" if sys.platform == "win32" else "libcudnn.so.9", winmode=0)
    except OSError:
        return True
    return False


def lasting_fault(gpu: int) -> str | None:
    """Some errors spoil a process's CUDA context for good, and then even a copy fails."""
    try:
        onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32), "cuda", gpu).numpy()
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        # Memory may come free again.
        return None if "memory" in str(error) and "illegal" not in str(error) else first_line(error)
    return None
