"""A server on one core, offered five times what it can do, in requests of mixed lengths."""

import asyncio
import os
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from statistics import mean, median, quantiles
from typing import NamedTuple

import orjson
import uvloop

import attnserve
from benchmarks import common
from benchmarks.servers import ATTNSERVE, LOAD_CORE, Server, post_bytes, read_reply, started

# The data set, the texts in a request, and how many of 100 requests are of this kind.
MIX = {"short": ("sst2", 1, 50), "review": ("imdb", 1, 40), "16 reviews": ("imdb", 16, 10)}
OVERLOAD = 5
_MAX_CONNECTIONS = 8000


class Request(NamedTuple):
    kind: str
    content: bytes
    tokens: list[int]
    scores: list[float]  # of the first label


def _requests(data) -> list[Request]:
    model, chance, requests = attnserve.load("imdb-rnn"), random.Random(0), []
    for kind, (name, size, share) in MIX.items():
        pool = common.read_split(data, name, "test").texts
        for _ in range(10 * share):
            texts = chance.sample(pool, size)
            content = post_bytes({"texts": texts})
            scores = [_first(r.to_dict()) for r in model.classify_many(texts, explain=False)]
            sizes = [len(result.tokens) for result in model.classify_many(texts)]
            requests.append(Request(kind, content, sizes, scores))
    return requests


def _first(result: dict) -> float:
    return min(result["scores"], key=lambda entry: entry["label"])["score"]


def _outcome(request: Request, head: bytes, body: bytes) -> str:
    status, reply = head[9:12].decode(), orjson.loads(body)
    if status == "200":
        right = [len(result["tokens"]) for result in reply["results"]] == request.tokens and all(
            abs(_first(result) - score) < 1e-3
            for result, score in zip(reply["results"], request.scores, strict=True)
        )
    else:
        right = set(reply) == {"error", "code"} and (status != "429" or b"retry-after" in head)
    return status if right and status in ("200", "429", "504") else f"wrong {status}"


class Load:
    def __init__(self, server: Server, requests: list[Request]) -> None:
        self.server, self.requests, self.chance = server, requests, random.Random(1)
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.good_tokens = self.good_requests = 0

    async def exchange(self, content: bytes) -> tuple[bytes, bytes]:
        # The longest idle goes first, so that none idles until the server closes it.
        reader, writer = (
            self.idle.pop(0)
            if self.idle
            else await asyncio.open_connection("127.0.0.1", self.server.port)
        )
        writer.write(content)
        head, body = await read_reply(reader)
        self.idle.append((reader, writer))
        return head, body

    async def one(self) -> None:
        request, start = self.chance.choice(self.requests), time.perf_counter()
        outcome = "no reply"
        with suppress(OSError, asyncio.IncompleteReadError):
            async with asyncio.timeout(60):
                outcome = _outcome(request, *await self.exchange(request.content))
        self.outcomes[request.kind, outcome] += 1
        if outcome == "200":
            self.good_tokens += sum(request.tokens)
            self.good_requests += 1
            self.seconds[request.kind].append(time.perf_counter() - start)

    async def closed_loop(self, seconds: float) -> float:
        """Good tokens a second, when 64 callers each wait for their reply."""
        start, before = time.perf_counter(), self.good_tokens

        async def caller() -> None:
            while time.perf_counter() < start + seconds:
                await self.one()

        await asyncio.gather(*(caller() for _ in range(64)))
        return (self.good_tokens - before) / (time.perf_counter() - start)

    async def open_loop(self, rate: float, seconds: float) -> list[list[float]]:
        """Requests at a fixed rate, whatever the server does. Returns a row for each tenth."""
        start, sent, tasks, rows = time.perf_counter(), 0, set(), []
        for tenth in range(1, 11):
            began, tokens, before = time.perf_counter(), self.good_tokens, sent
            answered = self.good_requests
            while (elapsed := time.perf_counter() - start) < seconds * tenth / 10:
                while sent < rate * elapsed and len(tasks) < _MAX_CONNECTIONS:
                    tasks.add(task := asyncio.create_task(self.one()))
                    task.add_done_callback(tasks.discard)
                    sent += 1
                await asyncio.sleep(0.001)
            spent = time.perf_counter() - began
            figures = [elapsed, (sent - before) / spent, (self.good_tokens - tokens) / spent]
            rows.append(
                [*figures, (self.good_requests - answered) / spent, self.server.memory_mb()]
            )
        await asyncio.gather(*tasks)
        return rows

    async def probe(self) -> None:
        while True:
            start = time.perf_counter()
            outcome = "no reply"
            with suppress(OSError, asyncio.IncompleteReadError):
                head, _ = await self.exchange(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
                outcome = head[9:12].decode()
            self.outcomes["probe", outcome] += 1
            self.seconds["probe"].append(time.perf_counter() - start)
            await asyncio.sleep(0.1)


async def _stress(server: Server, requests: list[Request], seconds: int) -> None:
    calm = Load(server, requests)
    peaks = [await calm.closed_loop(min(5, seconds / 20)) for _ in range(6)]
    capacity = max(peaks) / mean(sum(request.tokens) for request in requests)
    load = Load(server, requests)
    probing = asyncio.create_task(load.probe())
    rows = await load.open_loop(OVERLOAD * capacity, seconds)
    if probing.done():
        raise SystemExit(f"A probe failed: {probing.exception()!r}")
    probing.cancel()
    calm = Load(server, requests)  # the server has closed the first one's idle connections
    peaks += [await calm.closed_loop(min(5, seconds / 20)) for _ in range(6)]
    peak, good = median(peaks), mean(row[2] for row in rows)
    print(f"Peak: {peak:,.0f} tokens a second, the median of runs before and after the overload.")
    print(f"Good tokens: {good / peak:.0%} of that, and {good / max(peaks):.0%} of the best run.\n")
    common.print_table(
        [
            "Second",
            "Offered, times capacity",
            "Good tokens, share of peak",
            "Good requests",
            "Server MB",
        ],
        [
            [
                f"{at:.0f}",
                f"{sent / capacity:.1f}",
                f"{good / peak:.0%}",
                f"{answered / capacity:.0%}",
                f"{mb:.0f}",
            ]
            for at, sent, good, answered, mb in rows
        ],
    )
    accepted = [spent for kind in MIX for spent in load.seconds[kind]]
    print(
        f"The 99th percentile of all accepted requests: {quantiles(accepted, n=100)[-1]:.1f} s.\n"
    )
    outcomes = sorted({"200", "429", "504"} | {outcome for _, outcome in load.outcomes})
    common.print_table(
        ["Request", *outcomes, "Median ms of a 200", "99th percentile"],
        [
            [
                kind,
                *(f"{load.outcomes[kind, outcome]:,}" for outcome in outcomes),
                *(f"{1000 * cut:,.0f}" for cut in quantiles(load.seconds[kind], n=100)[49::49]),
            ]
            for kind in (*MIX, "probe")
        ],
    )
    if len(outcomes) > 3:
        raise SystemExit("Some requests got neither a correct 200 nor a clean 429 or 504.")


def main() -> None:
    import resource

    parser = common.arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    requests = _requests(options.data)
    with started([*ATTNSERVE, "imdb-rnn"]) as server:
        os.sched_setaffinity(0, [LOAD_CORE])
        uvloop.run(_stress(server, requests, options.seconds))


if __name__ == "__main__":
    main()
