"""Every figure for a GPU, beside the CPU's: the checks, training, inference and a loaded server.

It needs no data and no download. A part whose packages or device are missing is skipped, with the
reason. Training needs neither FastAPI nor an installation.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import attnserve
from attnserve._classify.work import Inference
from attnserve._runtime import cuda
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._system.processes import usable_cores
from benchmarks import common, servers

_HALF = "base, --precision float16"
_TOKENS, _BATCHES, _CONNECTIONS = 32, (1, 16, 64, 256, 1024), 256


def _words() -> list[str]:
    return [w for w in open_predictor("imdb-rnn", "cpu").builder.vocabulary.words if w.isalpha()]


def _texts(count: int) -> list[str]:
    """Made up, with words as unevenly common as in real text."""
    words = _words()
    ranks = np.random.default_rng(0).zipf(1.2, (count, _TOKENS)) % len(words)
    return [" ".join(words[rank] for rank in row) for row in ranks]


def _base(folder: Path) -> Path:
    """Of MiniLM-L6's shape. Its weights are random, which changes no speed."""
    import transformers

    entries = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_words()[:30_000]]
    shape = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    config = transformers.BertConfig(vocab_size=len(entries), **shape)
    transformers.BertModel(config).save_pretrained(folder)
    vocabulary = {entry: number for number, entry in enumerate(entries)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


def _training(path: Path, rows: int, options: dict, device: str) -> list[str]:
    data = [(text, "ab"[len(text) % 2]) for text in _texts(rows + 64)]
    started = time.perf_counter()
    attnserve.train(data[:rows], path, dev=data[rows:], epochs=2, device=device, **options)
    return [f"{rows:,}", f"{time.perf_counter() - started:.0f}"]


def _run(predictor: Predictor, windows: list, explain: bool) -> None:
    list(Inference(predictor, windows, lambda *_: None, 0 if explain else None).batches())


def _inference(path: Path, precision: str, explain: bool, device: str) -> list[str]:
    predictor = open_predictor(path, Runtime(device, precision=precision))
    rates = [predictor.precision]
    for size in _BATCHES:
        windows = [window for text in _texts(size) for window in predictor.windows(text)]
        _run(predictor, windows[:256], explain)
        start, calls = time.perf_counter(), 0
        while (spent := time.perf_counter() - start) < 1:
            _run(predictor, windows, explain)
            calls += 1
        rates.append(f"{calls * size / spent:,.0f}")
    return rates


def _callers(port: int, connections: int, seconds: float) -> list[float]:
    """The seconds of each answer, and infinity for each refusal."""
    requests, waits = [servers.post_bytes({"text": text}) for text in _texts(1024)], []

    async def call(number: int, until: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < until:
            writer.write(requests[(number + len(waits)) % len(requests)])
            head, _ = await servers.read_reply(reader)
            if (now := time.perf_counter()) < until:
                waits.append(now - started if head.startswith(b"HTTP/1.1 200") else np.inf)
        writer.close()

    async def load() -> None:
        until = time.perf_counter() + seconds
        async with asyncio.timeout(seconds + 60):
            await asyncio.gather(*(call(number, until) for number in range(connections)))

    asyncio.run(load())
    return waits


def _serving(path: Path, precision: str, seconds: float, device: str) -> list[str]:
    workers = min(8, max(1, usable_cores() // 2))  # the other cores make the load
    command = [*servers.ATTNSERVE, path, "--device", device, "--workers", workers]
    command += ["--precision", precision]
    with (
        servers.started(command, pinned=False) as server,
        ProcessPoolExecutor(workers, get_context("spawn")) as pool,
    ):
        alone = np.median(_callers(server.port, 1, seconds / 4))
        share = (server.port, _CONNECTIONS // workers, seconds)
        loads = [pool.submit(_callers, *share) for _ in range(workers)]
        waits = np.concatenate([load.result() for load in loads])
    answered = waits[np.isfinite(waits)]
    times = [f"{1000 * wait:.1f}" for wait in (alone, *np.quantile(answered, [0.5, 0.99]))]
    return [str(workers), f"{len(answered) / seconds:,.0f}", *times, str(np.isinf(waits).sum())]


def _table(headers: list[str], models: dict, obstacle: str | None, measure: Callable) -> None:
    if obstacle:
        print(f"On CUDA, this is skipped: {obstacle}.\n")
    devices = ("cpu", "cuda")[: 1 if obstacle else 2]
    rows = [[name, device, *measure(name, device)] for name in models for device in devices]
    common.print_table([headers[0], "Device", *headers[1:]], rows)


def main() -> None:
    from attnserve.models._fit.device import gpu_obstacle  # late: the load needs no torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of each load")
    seconds = parser.parse_args().seconds
    checks = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/runtime/test_gpu.py"]
    status = subprocess.call(checks, cwd=Path(__file__).parents[1])
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        models = {"rnn": (20_000, {}), "mixed": (20_000, {"arch": "mixed-attention"})}
        if find_spec("transformers") and find_spec("onnxscript"):
            models["base"] = (256, {"base": _base(Path(folder, "encoder"))})
        else:
            print("A base is skipped, for want of the `pretrained` extra.\n")
        paths = {name: Path(folder, f"{name}.onnx") for name in models}
        _table(
            ["Training, two epochs", "Rows", "Seconds, with the export"],
            models,
            gpu_obstacle(),
            lambda name, device: _training(paths[name], *models[name], device),
        )
        cases = {name: (path, "float32", True) for name, path in paths.items()}
        cases |= {f"{name}, scores only": (path, "float32", False) for name, path in paths.items()}
        if "base" in paths and not cuda.obstacle(0):
            cases[_HALF] = paths["base"], "float16", True
        _table(
            [f"Inference: texts of {_TOKENS} tokens a second", "Precision", *map(str, _BATCHES)],
            cases,
            cuda.obstacle(0),
            lambda name, device: _inference(*cases[name], device),
        )
        if not find_spec("fastapi"):
            raise SystemExit("Serving is skipped, since attnserve is not installed.")
        latencies = ["Median ms alone", "Under load", "99th percentile", "Refused"]
        _table(
            [f"Serving {_CONNECTIONS} callers", "Workers", "Requests a second", *latencies],
            {name: case for name, case in cases.items() if case[2]},
            cuda.obstacle(0),
            lambda name, device: _serving(*cases[name][:2], seconds, device),
        )
    raise SystemExit(status and "The GPU checks failed.")


if __name__ == "__main__":
    main()
