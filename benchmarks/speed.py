"""attnserve against other Python servers and the bare ONNX session, all on one core. Needs wrk."""

import json
import os
import random
import re
import subprocess
import sys
import time
import venv
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import cycle, product
from pathlib import Path
from statistics import mean, median

from attnserve._classify.job import classify
from attnserve._classify.options import Options
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import OUTPUTS
from attnserve._runtime.session import Runtime
from attnserve._text.tokenizer import tokenize
from benchmarks import common
from benchmarks.servers import ATTNSERVE, SERVER_CORE, Server, started, write_bodies

RIVALS = Path(__file__).resolve().parent / "rivals"
# Batch sizes with milliseconds to wait. Each rival is measured with
# whichever of them does best in a trial, for each load apart.
SETTINGS = {
    "commit": [(0, 0)],  # attnserve at --commit
    "fastapi": [(1, 0)],
    "mosec": [(1, 1), (32, 1), (64, 1)],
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
        wanted = ["-r", RIVALS / "requirements.txt", "-e", RIVALS.parents[1], *same]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.touch()
    return python


def checkout(work: Path, commit: str) -> Path:
    if not (folder := work / commit).exists():
        subprocess.run(["git", "clone", "--quiet", RIVALS.parents[1], folder], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
    return folder


class Bench:
    commit = ""
    loads = ""  # a regular expression, to measure only some against the rivals

    def __init__(self, data: Path, work: Path, seconds: int, rivals: list[str]) -> None:
        self.work, self.seconds, self.rivals = work.resolve(), seconds, rivals
        sets = {"short": ("sst2", "train"), "long": ("imdb", "test")}
        self.texts = {
            kind: random.Random(0).sample(common.read_split(data, *split).texts, 6400)
            for kind, split in sets.items()
        }

    def server(self, name: str, setting: tuple[int, int]) -> AbstractContextManager[Server]:
        if name == "attnserve":
            return started([*ATTNSERVE, "imdb-rnn"])
        if name == "commit":
            return started([*ATTNSERVE, "imdb-rnn"], cwd=checkout(self.work, self.commit))
        variables = {"BATCH": str(setting[0]), "WAIT_MS": str(setting[1])}
        command = [_rivals_python(self.work), f"with_{name}.py"]
        return started(command, True, variables, cwd=RIVALS)

    def measure(self, server: Server, load: str) -> float:
        kind, connections, figure = LOADS[load]
        bodies = ({"text": text} for text in self.texts[kind])
        path = write_bodies(self.work / "bodies.jsonl", bodies)
        figures = server.load(path, connections, self.seconds)
        server.post({"text": "Good."})  # which waits for what the load left queued
        return figures[figure]

    def best_settings(self, name: str) -> dict[str, list[int]]:
        if len(SETTINGS[name]) == 1:
            return dict.fromkeys(LOADS, SETTINGS[name][0])
        trials = defaultdict(list)
        for setting in SETTINGS[name]:
            with self.server(name, setting) as server:
                for load in [*LOADS] * 3:
                    trials[setting, load].append(self.measure(server, load))

        def best(load: str) -> tuple[int, int]:
            better = max if LOADS[load][2] == "rate" else min
            return better(SETTINGS[name], key=lambda setting: better(trials[setting, load]))

        return {load: best(load) for load in LOADS}

    def bare_rate(self, kind: str) -> float:
        """Texts a second through ONNX Runtime alone, 64 at a time, from ready-made inputs."""
        predictor, texts, calls = (
            open_predictor("imdb-rnn", Runtime("cpu", 1)),
            self.texts[kind],
            [],
        )
        for start in range(0, 1920, 64):
            windows = [w for text in texts[start : start + 64] for w in predictor.windows(text)]
            groups = predictor.batching.groups([window.length for window in windows])
            calls.append(
                [predictor.inputs([windows[index] for index in group]) for group in groups]
            )
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [SERVER_CORE])
        try:
            start = time.perf_counter()
            for done, feeds in enumerate(cycle(calls)):
                if (spent := time.perf_counter() - start) > self.seconds:
                    return 64 * done / spent
                for feed in feeds:
                    predictor.session.run(OUTPUTS, feed)
        finally:
            os.sched_setaffinity(0, cores)


def _rounded(reply: object) -> object:
    return json.loads(json.dumps(reply), parse_float=lambda number: round(float(number), 6))


def _check_reply(name: str, server: Server, text: str) -> None:
    reply = server.post({"text": text})
    [expected] = classify(open_predictor("imdb-rnn", "cpu"), [text], Options())
    if name == "commit":  # whose built-in may have other weights
        return
    if _rounded(reply) != _rounded(expected):
        raise SystemExit(f"{name} gives another reply: {reply}")


def against_rivals(bench: Bench, rounds: int) -> None:
    loads = [load for load in LOADS if re.search(bench.loads, load)]
    chosen = {
        name: common.remembered(
            bench.work / f"settings-{name}.json", partial(bench.best_settings, name)
        )
        for name in bench.rivals
    }
    pairs: dict[tuple[str, str], list[tuple[float, float]]] = {}
    with bench.server("attnserve", (0, 0)) as ours:

        def alternate(name: str, load: str, other: Callable[[], float], pause=nullcontext) -> None:
            """Turn about, so that the machine's drift falls on both alike. The first warms up."""
            taken = []
            for _ in range(1 + rounds):
                with pause():
                    own = bench.measure(ours, load)
                with ours.paused():
                    taken.append((own, other()))
            pairs[name, load] = taken[1:]

        for name, load in product(chosen, loads):
            with bench.server(name, chosen[name][load]) as rival:
                _check_reply(name, rival, bench.texts["short"][0])
                alternate(name, load, partial(bench.measure, rival, load), rival.paused)
        for load, (kind, _, figure) in LOADS.items():
            if figure == "rate" and not bench.loads:
                alternate("bare session", load, partial(bench.bare_rate, kind))

    def cell(name: str, load: str) -> str:
        if name == "attnserve":
            return _shown(median(own for key in pairs if load in key for own, _ in pairs[key]))
        if not (taken := pairs.get((name, load))):
            return ""
        ratio = median(own / other for own, other in taken)
        return f"{_shown(median(other for _, other in taken))} ({ratio:.2f})"

    common.print_table(
        ["Server (and attnserve over it)", *loads],
        [[n, *(cell(n, load) for load in loads)] for n in ("attnserve", *chosen, "bare session")],
    )
    print(f"Batch size and wait: { ({name: list(chosen[name].values()) for name in chosen}) }\n")


def _shown(figure: float) -> str:
    return f"{figure:,.{2 if figure < 50 else 0}f}"


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=2, help="of each measurement")
    rivals = [name for name in SETTINGS if name != "commit"]
    parser.add_argument("--rivals", nargs="*", choices=rivals, default=rivals)
    parser.add_argument("--commit", help="also measure against attnserve at this commit")
    parser.add_argument("--loads", default="", help="only those that this finds, such as Long")
    options = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")
    rivals = options.rivals + ["commit"] * bool(options.commit)
    bench = Bench(options.data, options.work / "speed", options.seconds, rivals)
    bench.commit, bench.loads = options.commit, options.loads
    for kind, texts in bench.texts.items():
        tokens = mean(len(tokenize(text).texts) for text in texts)
        print(f"A {kind} text has {tokens:.0f} tokens on average.")
    print()
    against_rivals(bench, options.rounds)


if __name__ == "__main__":
    main()
