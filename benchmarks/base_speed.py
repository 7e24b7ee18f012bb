"""A model on a base, on one core: beside an earlier commit, and beside int8 peers. Needs wrk."""

import os
import re
import subprocess
import sys
import venv
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from attnserve._runtime.loading import open_predictor
from benchmarks import common
from benchmarks.servers import ATTNSERVE, Server, started, write_bodies
from benchmarks.speed import RIVALS, Bench, checkout

# The texts, the connections, the figure and the seconds. wrk does not count the work on requests
# that it cuts off at the end, so rates take longer.
_LOADS = {
    "Short, 64 connections (texts/s)": ("short", 64, "rate", 8),
    "Short, 1 connection (median ms)": ("short", 1, "median_ms", 2),
    "Long, 4 connections (texts/s)": ("long", 4, "rate", 6),
}
_PARTS = (4, 8, 32)  # the peers' batch sizes, of which a trial chooses one
_SCRIPT = RIVALS / "with_sentence_transformers.py"


def _earlier(stack: ExitStack, work: Path, commit: str, base: str) -> Server:
    """With a model that it has trained itself. One epoch changes nothing about the speed."""
    folder, model = checkout(work, commit), work / f"{commit}.onnx"
    if not model.exists():
        words = ["train", "examples/tickets.csv", "--base", base, "--epochs", "1", "--out", model]
        subprocess.run([sys.executable, "-m", "attnserve", *words], cwd=folder, check=True)
    return stack.enter_context(started([*ATTNSERVE, model], cwd=folder))


def _peer(bench: Bench, backend: str, base: str, labels: int) -> partial:
    """What starts it, given its batch size."""
    python = (folder := bench.work / "peer") / "bin" / "python"
    variables = {"BACKEND": backend, "BASE": base, "LABELS": str(labels), "FOLDER": str(folder)}
    variables |= {"CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}  # the first is OpenVINO's opt-out

    def install() -> common.Figures:
        venv.create(folder, with_pip=True)
        wanted = ["--quiet", "--no-compile", "-r", RIVALS / "requirements-base.txt"]
        subprocess.run([python, "-m", "pip", "install", *wanted], check=True)
        write_bodies(
            folder / "texts/train.jsonl", ({"text": x} for x in bench.texts["short"][-300:])
        )
        return {}

    def export() -> common.Figures:
        subprocess.run([python, _SCRIPT, "export"], env=os.environ | variables, check=True)
        return {}

    common.remembered(folder / "installed.json", install)
    common.remembered(folder / f"{backend}.json", export)
    return partial(lambda part: started([python, _SCRIPT], True, variables | {"PART": str(part)}))


def _measure(bench: Bench, server: Server, load: str) -> float:
    kind, connections, figure, seconds = _LOADS[load]
    bodies = write_bodies(bench.work / "bodies.jsonl", ({"text": x} for x in bench.texts[kind]))
    figures = server.load(bodies, connections, seconds)
    server.post({"text": "Good."})  # which waits for what the load left queued
    return figures[figure]


def _best_part(bench: Bench, start: partial) -> common.Figures:
    rates = {}
    for part in _PARTS:
        with start(part) as server:
            rates[part] = _measure(bench, server, next(iter(_LOADS)))
    return {"part": max(rates, key=rates.get), "rates": rates}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("model", type=Path, help="one that `train --base auto` wrote")
    parser.add_argument("--commit", help="also measure attnserve at this commit")
    parser.add_argument("--peers", nargs="*", default=["onnx", "openvino"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    bench, model = Bench(options.data, options.work / "base_speed", 2, []), options.model.resolve()
    card, loads = (
        open_predictor(model, "cpu").card,
        [x for x in _LOADS if re.search(options.only, x)],
    )
    starts = {x: _peer(bench, x, card.base.name, card.label_count) for x in options.peers}
    parts = {
        name: common.remembered(bench.work / f"{name}.json", partial(_best_part, bench, start))
        for name, start in starts.items()
    }
    with ExitStack() as stack:
        servers = {"attnserve": stack.enter_context(started([*ATTNSERVE, model]))}
        if options.commit:
            servers[options.commit] = _earlier(stack, bench.work, options.commit, card.base.name)
        servers |= {x: stack.enter_context(starts[x](parts[x]["part"])) for x in starts}
        taken: dict[tuple[str, str], list[float]] = {}
        # Turn about, so that the machine's drift falls on all alike.
        for _, load, name in product(range(options.rounds), loads, servers):
            with ExitStack() as paused:
                for other in servers.keys() - {name}:
                    paused.enter_context(servers[other].paused())
                taken.setdefault((name, load), []).append(_measure(bench, servers[name], load))

    def cell(name: str, load: str) -> str:
        pairs = zip(taken["attnserve", load], taken[name, load], strict=True)
        return (
            f"{median(taken[name, load]):.1f} ({median(own / other for own, other in pairs):.2f})"
        )

    rows = [[name, *(cell(name, load) for load in loads)] for name in servers]
    common.print_table(["Server (and attnserve over it)", *loads], rows)
    print(f"The peers' trials: {parts}. The file has {model.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
