"""A server on one core, whose callers ignore `Retry-After` and ask again at once. Needs wrk."""

import resource
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks import common
from benchmarks.servers import ATTNSERVE, started, write_bodies
from benchmarks.speed import Bench, checkout

_CALM = {"short": 64, "long": 4}  # callers, at which a server is at its peak and refuses none
_FLOODS, _SECONDS = (400, 2000), 10


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--commit", help="measure attnserve at this commit instead")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    bench, rates = Bench(options.data, options.work / "flood", 2, []), {}
    folder = checkout(bench.work, options.commit) if options.commit else None
    with started([*ATTNSERVE, options.model.resolve()], cwd=folder) as server:
        for _, kind in product(range(options.rounds), _CALM):
            texts = ({"text": text} for text in bench.texts[kind])
            bodies = write_bodies(bench.work / "bodies.jsonl", texts)
            for callers in (_CALM[kind], *_FLOODS):
                rate = server.load(bodies, callers, _SECONDS)["rate"]
                rates.setdefault((kind, callers), []).append(rate)
                server.wait_until_idle()

    def share(kind: str, callers: int) -> str:
        pairs = zip(rates[kind, callers], rates[kind, _CALM[kind]], strict=True)
        return f"{median(own / peak for own, peak in pairs):.2f}"

    common.print_table(
        ["Texts", "Answers a second at the peak", *(f"Of that, with {x:,}" for x in _FLOODS)],
        [
            [kind, f"{median(rates[kind, calm]):.0f}", *(share(kind, x) for x in _FLOODS)]
            for kind, calm in _CALM.items()
        ],
    )


if __name__ == "__main__":
    main()
