"""Running work on a device, with PyTorch set up for it, and left afterwards as it was found."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import TypeVar

import torch

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.session import Device
from attnserve._system.processes import usable_cores
from attnserve._system.reporter import Reporter

# These networks are small: more threads spend their time waiting for each other.
_MAX_THREADS = 4
_VARIABLES = {
    # oneDNN keeps kernels for the last 1,024 shapes, which on a base takes a GB, and a batch's
    # shape seldom returns. It reads these once, when a process first uses it.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32",
    "LRU_CACHE_CAPACITY": "32",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for the same seed to give the same model on a GPU
}

_T = TypeVar("_T")


def choose_device(asked: Device, reporter: Reporter) -> str:
    if asked == "cpu" or not (cause := gpu_obstacle()):
        return "cpu" if asked == "cpu" else "cuda"
    if asked == "cuda":
        raise AttnserveError(f"CUDA cannot be used: {cause}. Or use --device cpu.", "no_cuda")
    if torch.cuda.is_available():
        reporter.warn(f"Training on the CPU, since {cause}.")
    return "cpu"


def gpu_obstacle() -> str | None:
    if not torch.cuda.is_available():
        if torch.version.cuda:
            return "PyTorch finds no usable GPU. Check the driver with nvidia-smi"
        return "this build of PyTorch has no CUDA. Install one that has"
    try:
        _trial_step("cuda")
    except RuntimeError as error:
        return (
            f"PyTorch failed on the GPU ({first_line(error)}). It may be too old for this build "
            "of PyTorch, or have no memory free"
        )
    return None


def _trial_step(device: str) -> None:
    """`is_available` is also true of a GPU that PyTorch has no kernels for, such as a V100."""
    # The caller's random state and `no_grad` stay out of it.
    with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
        cell = torch.nn.LSTM(8, 8, dtype=torch.float32).to(device)
        states, _ = cell(torch.ones(2, 2, 8, dtype=torch.float32, device=device))
        loss = (states @ states.mT).sum()
        loss.backward()
        loss.item()  # an error on a GPU shows only once a result is waited for


def mixed_precision(device: str) -> torch.autocast:
    """Matrix products in bfloat16, where the hardware has it. Elsewhere it is far slower."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device, torch.bfloat16 if native else None, enabled=native)


def seed_device(device: str, seed: int) -> None:
    """Not `torch.manual_seed`, which also seeds the GPUs that are not ours to restore."""
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed(seed)


def run_isolated(
    device: str, work: Callable[[], _T], cancel: Callable[[], None] | None = None
) -> _T:
    """Run `work` in a thread of its own. On Ctrl-C, `cancel` must make it end soon.

    PyTorch's helper threads inherit the flushing of denormal numbers, and cannot be made to stop
    it. Those of a new thread end with it. It is also free of the caller's `no_grad` or autocast.
    """
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    threads = min(torch.get_num_threads(), usable_cores(), _MAX_THREADS)

    def prepared() -> _T:
        with ExitStack() as restore:
            _prepare(restore, threads, gpus)
            return work()

    with ThreadPoolExecutor(1, "attnserve-training") as executor:
        try:
            result = executor.submit(prepared)
            while wait([result], timeout=0.2).not_done:  # Windows cannot interrupt an endless wait
                pass
        except BaseException:
            if cancel:
                cancel()
            raise
    return result.result()


def is_out_of_gpu_memory(error: Exception) -> bool:
    """cuBLAS and cuDNN say so in words of their own."""
    said = "CUDA error: out of memory" in str(error) or "_ALLOC" in str(error)
    return said or isinstance(error, torch.OutOfMemoryError)


def _prepare(restore: ExitStack, threads: int, gpus: list[int]) -> None:
    # Gradients that fade along a sequence become denormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    restore.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(threads)
    restore.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    restore.enter_context(torch.random.fork_rng(gpus))
    # PyTorch sets the last one itself, when an optimiser is first made.
    for name in {*_VARIABLES, "TORCHINDUCTOR_CACHE_DIR"} - set(os.environ):
        restore.callback(os.environ.pop, name, None)
    os.environ.update({name: os.environ.get(name, value) for name, value in _VARIABLES.items()})
    if gpus:
        torch.cuda.set_device(gpus[0])
        restore.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch.use_deterministic_algorithms(True, warn_only=True)
