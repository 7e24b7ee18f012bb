"""Setting PyTorch up for a training run."""

import os

import torch

from attnserve._errors import AttnserveError
from attnserve._runtime.session import Device
from attnserve._system.processes import usable_cores

# These networks are small: more threads spend their time waiting for each other.
_MOST_THREADS = 4


def prepare_device(asked: Device) -> str:
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores(), _MOST_THREADS))
    # Gradients that fade along a sequence become denormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not torch.cuda.is_available():
        cause = (
            "PyTorch finds no usable GPU. Check the driver with nvidia-smi"
            if torch.version.cuda
            else "this build of PyTorch has no CUDA. Install one that has"
        )
        raise AttnserveError(f"CUDA cannot be used: {cause}. Or use --device cpu.", "no_cuda")
    # Both are needed for the same seed to give the same model on a GPU.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return "cuda"
