"""`monitor` on 500 texts: its false alarms, and how often it finds a change.

Each test text is encoded once, and many sets of 500 are drawn from those. One set of each kind
also goes through a server's record and the public function, which must give the same figures.
"""

import random
import shutil
from functools import partial
from itertools import product
from math import isclose
from pathlib import Path
from statistics import fmean

import numpy as np

import attnserve
from attnserve._monitor import monitor
from attnserve._monitor.traffic import Dated
from attnserve._system.reporter import Reporter
from benchmarks import common, servers, teaching

_DRAWS = 3
_TEXTS, _SETS, _CALIBRATION_ROWS, _TEST_ROWS = 500, 200, 600, 3000
_OTHER_SET = {"banking77": "sofmattress", "ag_news": "sst2"}


def _through_a_server(model: Path, texts: list[str], record: Path) -> attnserve.Monitoring:
    shutil.rmtree(record, ignore_errors=True)
    command, first = [*servers.ATTNSERVE, model, "--record", record], {"text": "a", "record": False}
    with servers.started(command, first_body=first) as server:
        for start in range(0, len(texts), 50):
            server.post({"texts": texts[start : start + 50], "explain": False})
    return attnserve.monitor(model, record)


def _alarms(
    data: Path, name: str, kind: str, draw: int, calibrated: bool, out: Path
) -> common.Figures:
    path = teaching.model_for(data, out.parents[1] / "teaching", name, kind, draw)
    chance, known = random.Random(draw), attnserve.load(path).labels
    test = chance.sample(common.pairs(common.read_split(data, name, "test")), _TEST_ROWS)
    own = [row for row in test if row[1] in known]
    if calibrated:
        path = attnserve.calibrate(path, own[:_CALIBRATION_ROWS], out).path
    pools = {
        "own": [text for text, _ in own[_CALIBRATION_ROWS:]],
        "other": common.read_split(data, _OTHER_SET[name], "test").texts[:400],
        "new": [text for text, label in test if label not in known],
    }
    texts, predictor = [x for pool in pools.values() for x in pool], attnserve.load(path)._predictor
    seen = monitor._examined(predictor, [Dated(x, None) for x in texts], "traffic", Reporter())
    place, usual = {text: at for at, text in enumerate(texts)}, predictor.card.heads[0].usual

    def examined(some: list[str]) -> attnserve.Monitoring:
        rows = np.array([place[text] for text in some])
        part = monitor._Seen([Dated(x, None) for x in some], [seen.answers[0].at(rows)], None)
        return monitor._compared(predictor, part, 0, usual, "", 1)

    found = {}
    for case, pool, count in (
        ("False alarms", "own", 0),
        ("A fifth from another set", "other", _TEXTS // 5),
        ("A tenth from five new classes", "new", _TEXTS // 10),
    ):
        if pools[pool]:
            sets = [
                chance.sample(pools["own"], _TEXTS - count) + chance.sample(pools[pool], count)
                for _ in range(_SETS)
            ]
            found[case] = 100 * fmean(examined(some).changed for some in sets)
            real, ours = _through_a_server(path, sets[0], out.with_suffix("")), examined(sets[0])
            if not all(
                isclose(real.checks[x].now, y.now, abs_tol=0.005) for x, y in ours.checks.items()
            ):
                raise SystemExit(f"The record gives {real.checks}, and not {ours.checks}.")
    return found


def main() -> None:
    options, rows = common.arguments(__doc__).parse_args(), []
    cases = [("banking77", True), ("banking77", False), ("ag_news", True)]
    for kind, (name, calibrated) in product(teaching.KINDS, cases):
        title = f"{name}-{kind}-{'calibrated' if calibrated else 'trained'}"
        runs = {
            f"{title}-{draw}": partial(_alarms, options.data, name, kind, draw, calibrated)
            for draw in range(_DRAWS)
        }
        if draws := list(common.each_remembered(options, "monitoring", runs).values()):
            each = ([own[case] for own in draws] for case in draws[0])
            rows.append([title, *(f"{fmean(x):.1f} ({min(x):.0f} to {max(x):.0f})" for x in each)])
    common.print_table(["% called changed", "Unchanged", "Another set", "New classes"], rows)


if __name__ == "__main__":
    main()
