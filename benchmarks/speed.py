"""attnserve against other Python servers and the bare ONNX session, all on one core. Needs wrk."""

import os
import random
import re
import subprocess
import sys
import time
import venv
from collections import defaultdict
from contextlib import AbstractContextManager
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import mean, median

from attnserve._job import Job, Options
from attnserve._loading import open_network
from attnserve._network import OUTPUTS
from attnserve._session import Runtime
from attnserve._tokenizer import token_texts, tokenize
from benchmarks import common
from benchmarks.servers import ATTNSERVE, SERVER_CORE, Server, started, write_bodies

_RIVALS = Path(__file__).resolve().parent / "rivals"
# Batch sizes with milliseconds to wait (for BentoML, its latency budget). Each rival is measured
# with whichever of them does best in a trial, for each load apart.
SETTINGS = {
    "fastapi": [(1, 0)],
    "litserve": [(1, 0), (32, 1), (64, 5)],
    "bentoml": [(1, 0), (64, 10_000)],
    "mosec": [(1, 1), (32, 1), (64, 1)],
    "mosec+internals": [(1, 1), (32, 1), (64, 1)],
}
# The texts, the connections, and the figure.
LOADS = {
    "Short, 64 connections (requests/s)": ("short", 64, "rate"),
    "Short, 1 connection (median ms)": ("short", 1, "median_ms"),
    "Long, 64 connections (requests/s)": ("long", 64, "rate"),
}


def _rivals_python(work: Path) -> Path:
    """An environment of their own, with the NumPy and ONNX Runtime that attnserve has here."""
    from importlib.metadata import version

    python = work / "rivals" / "bin" / "python"
    if not (stamp := work / "rivals" / "installed").exists():
        venv.create(work / "rivals", with_pip=True)
        same = [f"{name}=={version(name)}" for name in ("numpy", "onnxruntime-gpu")]
        wanted = ["-r", _RIVALS / "requirements.txt", "-e", _RIVALS.parents[1], *same]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.touch()
    return python


class Bench:
    def __init__(self, data: Path, work: Path, seconds: int) -> None:
        self.work, self.seconds = work.resolve(), seconds
        sets = {"short": ("sst2", "train"), "long": ("imdb", "test")}
        self.texts = {
            kind: random.Random(0).sample(common.read_split(data, *split).texts, 6400)
            for kind, split in sets.items()
        }

    def server(self, name: str, setting: tuple[int, int]) -> AbstractContextManager[Server]:
        if name == "attnserve":
            return started([*ATTNSERVE, "imdb-rnn"])
        variables = {"BATCH": str(setting[0]), "WAIT_MS": str(setting[1])}
        variables |= {"BENTOML_DO_NOT_TRACK": "True", "BENTOML_HOME": str(self.work / "bentoml")}
        name, internals, _ = name.partition("+")
        variables |= {"INTERNALS": "1"} if internals else {}
        command = [_rivals_python(self.work), f"with_{name}.py"]
        return started(command, True, variables, _body(name, "Good."), _RIVALS)

    def run(self, name: str, setting: tuple[int, int], loads: list[str], seconds: int) -> dict:
        figures = {}
        with self.server(name, setting) as server:
            _check_reply(name, server, self.texts["short"][0])
            for load in loads:
                kind, connections, figure = LOADS[load]
                bodies = (_body(name, text) for text in self.texts[kind])
                path = write_bodies(self.work / "bodies.jsonl", bodies)
                server.load(path, connections, 1)  # to warm up
                server.post(_body(name, "Good."))  # which waits for what that left queued
                figures[load] = server.load(path, connections, seconds)[figure]
        return figures

    def best_settings(self, name: str) -> dict[str, list[int]]:
        trials = {setting: self.run(name, setting, list(LOADS), 2) for setting in SETTINGS[name]}
        return {
            load: (max if figure == "rate" else min)(trials, key=lambda s, k=load: trials[s][k])
            for load, (_, _, figure) in LOADS.items()
        }

    def bare_rate(self, kind: str) -> float:
        """Texts a second through ONNX Runtime alone, 64 at a time, from ready-made inputs."""
        network, texts, calls = open_network("imdb-rnn", Runtime("cpu", 1)), self.texts[kind], []
        for start in range(0, 1920, 64):
            windows = Job(network, texts[start : start + 64], Options(explain=False)).windows
            groups = network.batching.groups([window.size for window in windows])
            calls.append([network.feed([windows[index] for index in group]) for group in groups])
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [SERVER_CORE])
        try:
            start = time.perf_counter()
            for done, feeds in enumerate(cycle(calls)):
                if (spent := time.perf_counter() - start) > self.seconds:
                    return 64 * done / spent
                for feed in feeds:
                    network.session.run(OUTPUTS, feed)
        finally:
            os.sched_setaffinity(0, cores)


def _body(name: str, text: str) -> dict:
    return {"texts": [text]} if name == "bentoml" else {"text": text}


def _check_reply(name: str, server: Server, text: str) -> None:
    reply = server.post(_body(name, text))
    reply = reply[0] if name == "bentoml" else reply
    [expected] = Job(open_network("imdb-rnn", "cpu"), text, Options()).run()
    if reply != expected:
        raise SystemExit(f"{name} gives another reply: {reply}")


def against_rivals(bench: Bench, rounds: int) -> None:
    chosen = {"attnserve": dict.fromkeys(LOADS, (0, 0))}
    for name in SETTINGS:
        path = bench.work / f"settings-{name}.json"
        chosen[name] = common.remembered(path, partial(bench.best_settings, name))
    figures = defaultdict(list)
    for _ in range(rounds):  # alternated, so that the machine's drift falls on all alike
        for name, settings in chosen.items():
            for setting in set(map(tuple, settings.values())):
                loads = [load for load in LOADS if tuple(settings[load]) == setting]
                for load, figure in bench.run(name, setting, loads, bench.seconds).items():
                    figures[name, load].append(figure)
        for load, (kind, _, figure) in LOADS.items():
            if figure == "rate":
                figures["bare session", load].append(bench.bare_rate(kind))

    def cells(name: str, load: str) -> list[str]:
        if not (own := figures[name, load]):
            return ["", ""]
        ratio = median(a / b for a, b in zip(figures["attnserve", load], own, strict=True))
        return [f"{median(own):,.{2 if median(own) < 50 else 0}f}", f"{ratio:.2f}"]

    common.print_table(
        ["Server", *(header for load in LOADS for header in (load, "attnserve over it"))],
        [[n, *(c for load in LOADS for c in cells(n, load))] for n in (*chosen, "bare session")],
    )
    print(f"Batch size and wait: { ({name: list(chosen[name].values()) for name in SETTINGS}) }\n")


def many_a_request(bench: Bench, rounds: int) -> None:
    texts = bench.texts["long"]
    bodies = [{"texts": texts[start : start + 64]} for start in range(0, 1920, 64)]
    path = write_bodies(bench.work / "bodies.jsonl", bodies)
    with started([*ATTNSERVE, "imdb-rnn"]) as server:
        server.load(path, 2, 3)
        pairs = []
        for _ in range(rounds):
            # Longer, since wrk does not count the work on requests that it cuts off at the end.
            served = 64 * server.load(path, 2, 4 * bench.seconds)["rate"]
            server.post(bodies[0])
            pairs.append((served, bench.bare_rate("long")))
    rates = [f"{median(column):,.0f}" for column in zip(*pairs, strict=True)]
    common.print_table(
        ["64 reviews a request: reviews/s", "Bare session", "Share"],
        [[*rates, f"{median(served / bare for served, bare in pairs):.0%}"]],
    )


def by_length(bench: Bench, rounds: int) -> None:
    def text_of(first: int, tokens: int) -> str:
        joined = " ".join(bench.texts["long"][first : first + 60])
        return joined[: tokenize(joined).spans[tokens, 0]]

    sized = {size: [text_of(60 * n, size) for n in range(40)] for size in (512, 5120)}
    rows = []
    with started(ATTNSERVE) as server:
        for model in ("imdb-rnn", "imdb-mixed"):

            def cost(size: int, model: str = model) -> float:
                bodies = ({"text": text, "model": model} for text in sized[size])
                path = write_bodies(bench.work / "bodies.jsonl", bodies)
                return 1e6 / size / server.load(path, 4, bench.seconds)["rate"]

            pairs = [(cost(512), cost(5120)) for _ in range(rounds)]
            costs = [f"{median(column):.2f}" for column in zip(*pairs, strict=True)]
            rows.append([model, *costs, f"{median(long / usual for usual, long in pairs):.2f}"])
    common.print_table(["Microseconds a token", "512 tokens", "5,120 tokens", "Ratio"], rows)


def by_workers(bench: Bench, rounds: int) -> None:
    """On long texts, where wrk takes little of the core that it shares with a worker."""
    path = write_bodies(bench.work / "bodies.jsonl", ({"text": t} for t in bench.texts["long"]))
    cores = len(os.sched_getaffinity(0))

    def rate(workers: int, pinned: bool) -> float:
        with started([*ATTNSERVE, "imdb-rnn", "--workers", workers], pinned) as server:
            server.load(path, 64, 2)
            return server.load(path, 64, bench.seconds)["rate"]

    runs = [(rate(1, True), rate(1, False), rate(cores, False)) for _ in range(rounds)]
    common.print_table(
        ["Reviews/s: 1 worker on 1 core", f"1 worker on {cores}", f"{cores} workers on {cores}"],
        [[f"{median(column):,.0f}" for column in zip(*runs, strict=True)]],
    )


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=4, help="of each measurement")
    options = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")
    bench = Bench(options.data, options.work / "speed", options.seconds)
    for kind, texts in bench.texts.items():
        print(
            f"A {kind} text has {mean(len(token_texts(t)) for t in texts):.0f} tokens on average."
        )
    print()
    for part in (against_rivals, many_a_request, by_length, by_workers):
        if re.search(options.only, part.__name__):
            part(bench, options.rounds)


if __name__ == "__main__":
    main()
