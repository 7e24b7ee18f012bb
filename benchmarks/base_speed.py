"""A model on a base, on one core: its throughput, and what a flood of it does. Needs wrk."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles

from attnserve._runtime.loading import open_predictor
from benchmarks import common
from benchmarks.servers import ATTNSERVE, Server, started, write_bodies
from benchmarks.speed import Bench

_FLOOD_SECONDS = 40


def throughput(bench: Bench, model: Path, rounds: int) -> None:
    card = open_predictor(model, "cpu").card
    bodies = write_bodies(bench.work / "short.jsonl", ({"text": t} for t in bench.texts["short"]))
    script = Path(__file__).parent / "rivals" / "with_pipeline.py"
    variables = {"BASE": card.base.name, "LABELS": str(len(card.labels))}

    def rate(server: Server, other: Server) -> float:
        with other.paused():
            # Long, since wrk does not count the work on requests that it cuts off at the end.
            figures = server.load(bodies, 64, 4 * bench.seconds)
            server.post({"text": "Good."})  # which waits for what the load left queued
        return figures["rate"]

    with (
        started([*ATTNSERVE, model]) as ours,
        started([sys.executable, script], True, variables) as rival,
    ):
        taken = [
            (rate(ours, rival), bench.bare_rate("short", model), rate(rival, ours))
            for _ in range(rounds)
        ]
    rates = [f"{median(column):,.0f}" for column in zip(*taken, strict=True)]
    ratios = [f"{median(row[0] / row[other] for row in taken):.2f}" for other in (1, 2)]
    common.print_table(
        ["Short texts a second", "Bare session", "Pipeline", "Over bare", "Over the pipeline"],
        [[*rates, *ratios]],
    )


def flood(bench: Bench, model: Path) -> None:
    """256 callers send reviews to the large model, and one more sends a short text at a time."""
    reviews = ({"text": text} for text in bench.texts["long"])
    bodies = write_bodies(bench.work / "long.jsonl", reviews)
    waits: dict[str, list[float]] = {"imdb-rnn": [], model.stem: []}
    with started([*ATTNSERVE, model, "imdb-rnn"]) as server, ThreadPoolExecutor(1) as pool:
        load = pool.submit(server.load, bodies, 256, _FLOOD_SECONDS, pause_ms=1000)
        while not load.done():
            for name, taken in waits.items():
                start = time.perf_counter()
                server.post({"text": "Slow at first, but superb.", "model": name})
                taken.append(1000 * (time.perf_counter() - start))
            time.sleep(0.05)
        with server.connect() as client:
            client.request("GET", "/metrics")
            lines = client.getresponse().read().decode().splitlines()
    common.print_table(
        ["A short text during the flood", "Median ms", "99th percentile"],
        [[n, f"{median(w):.1f}", f"{quantiles(w, n=100)[-1]:.1f}"] for n, w in waits.items()],
    )
    print(*(line for line in lines if line.startswith("attnserve_requests_total")), sep="\n")


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("model", type=Path, help="one that `train --base auto` wrote")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    bench = Bench(options.data, options.work / "base_speed", 2, [])
    throughput(bench, options.model.resolve(), options.rounds)
    flood(bench, options.model.resolve())


if __name__ == "__main__":
    main()
