"""Starting a server on loopback, and loading it with wrk from another core. For Linux."""

import asyncio
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import Figures

SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
ATTNSERVE = [sys.executable, "-m", "attnserve", "serve", "--device", "cpu"]


class Server(NamedTuple):
    port: int
    pid: int

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def get(self, path: str) -> str:
        with self.connect() as client:
            client.request("GET", path)
            return client.getresponse().read().decode()

    def post(self, body: dict) -> object:
        with self.connect() as client:
            client.request(
                "POST", "/classify", json.dumps(body), {"Content-Type": "application/json"}
            )
            response = client.getresponse()
            if response.status != 200:
                raise ConnectionError(response.read())
            return json.loads(response.read())

    @contextmanager
    def paused(self) -> Iterator[None]:
        """So that its polling takes nothing from another server on the same core."""
        os.killpg(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.pid, signal.SIGCONT)

    def memory_mb(self, kind: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(kind)) * 1024 / 1e6

    def load(self, bodies: Path, connections: int, seconds: int) -> Figures:
        script = Path(__file__).with_name("bodies.lua")
        command = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"]
        command += [
            "--timeout=30s",
            "-s",
            script,
            f"http://127.0.0.1:{self.port}/classify",
            "--",
            bodies,
        ]
        output = subprocess.check_output(list(map(str, command)), timeout=seconds + 60)
        return json.loads(output.splitlines()[-1])


@contextmanager
def started(
    command: list[object],
    pinned: bool = True,
    variables: dict[str, str] | None = None,
    first_body: dict | None = None,
    cwd: Path | None = None,
) -> Iterator[Server]:
    """Yields once the server has classified a text. It finds its port in a variable."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"PORT": str(port), "ATTNSERVE_PORT": str(port)} | (variables or {})
    words = list(map(str, ["taskset", "-c", SERVER_CORE] * pinned + command))
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words, env=environment, cwd=cwd, stdout=log, stderr=log, start_new_session=True
        ) as process,
    ):
        try:
            server, deadline = Server(port, process.pid), time.monotonic() + 120
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(ConnectionError):
                    server.post(first_body or {"text": "Good."})
                    break
                time.sleep(0.02)
            else:
                log.seek(0)
                raise SystemExit(f"{words} did not start:\n{log.read()[-3000:].decode()}")
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the group that was made for it above


def post_bytes(body: dict, path: str = "/classify") -> bytes:
    content = json.dumps(body, ensure_ascii=False).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


async def read_reply(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """Its head and its body."""
    head = await reader.readuntil(b"\r\n\r\n")
    size = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
    return head, await reader.readexactly(size)


def write_bodies(path: Path, bodies: Iterable[dict]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(body) + "\n" for body in bodies))
    return path
