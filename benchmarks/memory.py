"""What callers can make a server hold, and how long its probes then wait. It needs no data."""

import asyncio
import json
import re
import resource
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks import common
from benchmarks.servers import ATTNSERVE, Server, post_bytes, read_reply, started

_LABELS = 2000
_HOLD_SECONDS, _MAX_SECONDS = 4, 300
_LONG_TEXT = "w1 w2 " * 12_500 + "." * 25_000  # 50,000 tokens
_PROBE = b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n"

Caller = Callable[[Server], Awaitable[list[str]]]


def _wide_model(work: Path) -> Path:
    if not (path := work / "wide.onnx").exists():
        rows = [(f"w{n} {word}", f"label {n}") for n in range(_LABELS) for word in ("a", "b", "c")]
        data = common.write_rows(work / "wide.jsonl", *zip(*rows, strict=True))
        common.run_attnserve("train", data, "--out", path, "--epochs", 1)
    return path


async def _call(content: bytes, replies: int, server: Server) -> list[str]:
    """Send, and read this many replies. With none, keep the connection open and read nothing."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(content)
    try:
        await asyncio.sleep(0 if replies else _HOLD_SECONDS)
        return [(await read_reply(reader))[0][9:12].decode() for _ in range(replies)]
    finally:
        writer.transport.abort()


def _callers(count: int, content: bytes, replies: int = 1) -> list[Caller]:
    return [partial(_call, content, replies)] * count


def _cases() -> dict[str, list[Caller]]:
    def wide(path: str = "/classify", **body: object) -> bytes:
        return post_bytes(body | {"model": "wide"}, path)

    small, headers = post_bytes({"text": "Good."}), b"X: %b\r\n" % (b"a" * 15_000) * 4
    return {
        "200 callers send all but the last byte of 4 MB": _callers(
            200, post_bytes({"text": " " * 4_000_000})[:-1], 0
        ),
        "A connection pipelines 200,000 requests, and reads nothing": _callers(
            1, small * 200_000, 0
        ),
        "50 connections pipeline 4,000 each, and read all": _callers(50, small * 4000, 4000),
        "2,000 connections stall after 60 KB of headers": _callers(2000, _PROBE[:-2] + headers, 0),
        "50 callers never read a reply of 100,000 tokens": _callers(
            50, post_bytes({"text": "." * 100_000}), 0
        ),
        "2,000 labels: four texts of 50,000 tokens": _callers(1, wide(texts=[_LONG_TEXT] * 4)),
        "The same, scores only": _callers(1, wide(texts=[_LONG_TEXT] * 4, explain=False)),
        "2,000 labels: 16 requests of 256 words, with every label": _callers(
            16, wide(texts=["w1"] * 256, top_k=_LABELS)
        ),
        "2,000 labels: occlusion of 1,000 tokens": _callers(
            1, wide("/explain", text="w1 " * 1000, occlusion=True)
        ),
    }


def _longest_probe(port: int, stop: Path) -> float:
    """In a process of its own, so that the callers' work is not counted as the server's."""
    waits, deadline = [], time.monotonic() + _MAX_SECONDS
    while not (waits and stop.exists()) and time.monotonic() < deadline:
        start = time.perf_counter()
        if asyncio.run(_call(_PROBE, 1, Server(port, 0))) != ["200"]:  # on a new connection
            raise RuntimeError("A probe failed.")
        waits.append(time.perf_counter() - start)
        time.sleep(0.02)
    return max(waits)


def _measure(server: Server, callers: list[Caller]) -> list[str]:
    async def call_all() -> list[list[str]]:
        async with asyncio.timeout(_MAX_SECONDS):
            return await asyncio.gather(*(caller(server) for caller in callers))

    before = server.memory_mb()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as prober:
        wait = prober.submit(_longest_probe, server.port, stop := Path(folder) / "stop")
        try:
            statuses = Counter(status for some in asyncio.run(call_all()) for status in some)
        finally:
            stop.touch()
    replies = ", ".join(f"{count:,} of {status}" for status, count in sorted(statuses.items()))
    return [f"{server.memory_mb('VmHWM') - before:.0f}", f"{1000 * wait.result():.0f}", replies]


def _bulk(wide: Path) -> list[str]:
    def peak(text: str) -> float:
        (rows := wide.with_name("rows.jsonl")).write_text(4 * (json.dumps({"text": text}) + "\n"))
        flags = ["--input", rows, "--output", wide.with_name("out.jsonl"), "--evidence", 3]
        return common.run_attnserve("classify", wide, *flags)["peak_mb"]

    return [f"{peak(_LONG_TEXT) - peak('w1'):.0f}", "", ""]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/memory"))
    parser.add_argument("--only", default="", help="run only what this regular expression finds")
    options = parser.parse_args()
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    wide = _wide_model(options.work)
    rows = [["2,000 labels: four texts of 50,000 tokens, in bulk with evidence", *_bulk(wide)]]
    for name, callers in _cases().items():
        if re.search(options.only, name):
            with started([*ATTNSERVE, "imdb-rnn", wide]) as server:
                rows.append([name, *_measure(server, callers)])
    common.print_table(["Case", "MB added at the peak", "Longest probe, ms", "Replies"], rows)


if __name__ == "__main__":
    main()
