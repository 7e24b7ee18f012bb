"""`monitor` on 500 texts: its false alarms, and how often it finds a change.

Each test text is encoded once, and many sets of 500 are drawn from those. One set of each kind
also goes through a server's record and the public function, which must give the same figures.
"""

import random
import shutil
from collections import defaultdict
from functools import partial
from math import isclose
from pathlib import Path
from statistics import fmean

import numpy as np

import attnserve
from attnserve._evaluate.predictions import outputs_for
from attnserve._monitor import monitor
from attnserve._monitor.traffic import Dated
from attnserve._system.reporter import Reporter
from benchmarks import common, servers, teaching

_DRAWS, _CALIBRATIONS = 3, 12
_TEXTS, _SETS, _CALIBRATION_ROWS, _TEST_ROWS = 500, 20, 600, 3000
_SET, _OTHER_SET = "banking77", "sofmattress"


def _check_through_a_server(
    ours: attnserve.Monitoring, model: Path, texts: list[str], record: Path
) -> None:
    shutil.rmtree(record, ignore_errors=True)
    command, first = [*servers.ATTNSERVE, model, "--record", record], {"text": "a", "record": False}
    with servers.started(command, first_body=first) as server:
        for start in range(0, len(texts), 50):
            server.post({"texts": texts[start : start + 50], "explain": False})
    real = attnserve.monitor(model, record).checks
    if not all(isclose(real[x].now, own.now, abs_tol=0.005) for x, own in ours.checks.items()):
        raise SystemExit(f"The record gives {real}, and not {ours.checks}.")


def _alarms(data: Path, kind: str, draw: int, out: Path) -> common.Figures:
    """Over several calibrations, since one lucky set of rows colours all that follow it."""
    path = teaching.model_for(data, out.parents[1] / "teaching", _SET, kind, draw)
    chance, model = random.Random(draw), attnserve.load(path)
    test = chance.sample(common.pairs(common.read_split(data, _SET, "test")), _TEST_ROWS)
    own = [row for row in test if row[1] in model.labels]
    pools = {
        "False alarms": ([], 0),
        "A fifth from another set": (
            common.read_split(data, _OTHER_SET, "test").texts[:400],
            _TEXTS // 5,
        ),
        "A tenth from five new classes": (
            [x for x, y in test if y not in model.labels],
            _TEXTS // 10,
        ),
    }
    texts = [*(text for text, _ in own), *(text for pool, _ in pools.values() for text in pool)]
    [outputs], found = outputs_for(model._predictor, texts, Reporter()), defaultdict(list)
    place = {text: at for at, text in enumerate(texts)}
    for turn in range(_CALIBRATIONS):
        chance.shuffle(own)
        served = attnserve.calibrate(model, own[:_CALIBRATION_ROWS], out)
        predictor, usual = served._predictor, [text for text, _ in own[_CALIBRATION_ROWS:]]
        logits = outputs.logits / predictor.card.heads[0].decision.temperature
        [answers] = predictor.card.answers([outputs._replace(logits=logits)])
        for case, (pool, count) in pools.items():
            for number in range(_SETS * (len(pool) >= count)):
                some = chance.sample(usual, _TEXTS - count) + chance.sample(pool, count)
                rows = answers.at(np.array([place[text] for text in some]))
                seen = monitor._Seen([Dated(text, None) for text in some], [rows], None)
                ours = monitor._compared(predictor, seen, 0, predictor.card.heads[0].usual, "", 1)
                found[case].append(ours.changed)
                if turn == number == 0:
                    _check_through_a_server(ours, predictor.source, some, out.with_suffix(""))
    return {case: 100 * fmean(alarms) for case, alarms in found.items()}


def main() -> None:
    options, rows = common.arguments(__doc__).parse_args(), []
    for kind in teaching.KINDS:
        title = f"{_SET}-{kind}-calibrated"
        runs = {f"{title}-{n}": partial(_alarms, options.data, kind, n) for n in range(_DRAWS)}
        if draws := list(common.each_remembered(options, "monitoring", runs).values()):
            each = ([own[case] for own in draws] for case in draws[0])
            rows.append([title, *(f"{fmean(x):.1f} ({min(x):.0f} to {max(x):.0f})" for x in each)])
    common.print_table(["% called changed", "Unchanged", "Another set", "New classes"], rows)


if __name__ == "__main__":
    main()
