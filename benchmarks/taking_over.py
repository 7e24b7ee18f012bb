"""Replacing an LLM, through the real server. The true labels stand for the LLM."""

import json
import random
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

import attnserve
from benchmarks import common, servers
from tests.stand_in import standing_in

_DRAWS, _REQUESTS, _STEP, _SAMPLE, _TARGET = 3, 3000, 500, 0.2, 0.9
_NO_LIMIT = ["--llm-max-per-minute", 10**6]


def _model_of_names(folder: Path, labels: list[str]) -> Path:
    if not (path := folder / "names.onnx").exists():
        attnserve.train(None, path, classes=labels, base="auto")
    return path


def _replies(server: servers.Server, texts: list[str], **fields: object) -> list[dict]:
    with ThreadPoolExecutor(4) as callers:
        return list(
            callers.map(lambda x: server.post({"text": x, "explain": False} | fields), texts)
        )


def _next_model(names: Path, record: Path, out: Path, lowering: bool) -> tuple[str, float] | None:
    """Its version and its target. With `lowering`, it takes the one that a refusal offers."""
    taught, target = attnserve.teach(names, record, record.with_name("taught.onnx")), _TARGET
    while True:
        try:
            return attnserve.calibrate(taught, record, out, target_accuracy=target).version, target
        except attnserve.AttnserveError as error:
            if error.code != "unreachable_target":
                raise
            if not lowering:
                return None
            target = float(re.findall(r"target_accuracy=([\d.]+)", str(error))[0])


def _takeover(data: Path, wrong: float, draw: int, out: Path) -> common.Figures:
    """The traffic is of the training file. Then the test file goes through the same server."""
    train, test = (
        dict(common.pairs(common.read_split(data, "banking77", x))) for x in ("train", "test")
    )
    chance, labels = random.Random(f"traffic {draw}"), sorted(set(train.values()))
    traffic = chance.sample(sorted(train.keys() - test.keys()), _REQUESTS)
    said = {
        text: chance.choice([x for x in labels if x != label]) if chance.random() < wrong else label
        for text, label in (train | test).items()
    }
    names, folder = _model_of_names(out.parent, labels), out.with_suffix("")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    served, record, target = (
        Path(shutil.copy(names, folder / "banking.onnx")),
        folder / "record",
        None,
    )
    with standing_in(lambda text, _: {"label": said[text]}) as llm:
        flags = [*llm.flags, *_NO_LIMIT, "--llm-sample", _SAMPLE, "--record", record]
        first = {"text": "Hello.", "record": False, "min_score": 0}
        with servers.started([*servers.ATTNSERVE, served, *flags], first_body=first) as server:
            for sent in range(_STEP, _REQUESTS + 1, _STEP):
                _replies(server, traffic[sent - _STEP : sent])
                while sum(x.read_bytes().count(b"\n") for x in record.iterdir()) < sent:
                    time.sleep(0.1)
                if new := _next_model(names, record, served, lowering=bool(wrong)):
                    version, target = new
                    while json.loads(server.get("/models"))["models"][0]["version"] != version:
                        time.sleep(0.1)
            calls, replies = len(llm.calls), _replies(server, list(test), record=False)
    right = [reply["label"] == label for reply, label in zip(replies, test.values(), strict=True)]
    local = [hit for hit, reply in zip(right, replies, strict=True) if "answered_by" not in reply]
    return {
        "Answered locally, %": 100 * len(local) / len(right),
        "Of those, rightly": 100 * fmean(local or [0]),
        "Calls in all": calls,
        "The whole system, % right": 100 * fmean(right),
        "The stand-in alone": 100 * fmean(said[text] == test[text] for text in test),
        "The last target, %": 100 * (target or 0),
    }


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    for kind, wrong in (("true", 0.0), ("erring", 0.2)):
        runs = {f"{kind}-{n}": partial(_takeover, options.data, wrong, n) for n in range(_DRAWS)}
        if draws := list(common.each_remembered(options, "taking_over", runs).values()):
            columns = {name: [own[name] for own in draws] for name in draws[0]}
            rows = [[x, *(f"{y:.1f}" for y in (fmean(own), *own))] for x, own in columns.items()]
            common.print_table([f"The {kind} stand-in", "Mean", *map(str, range(len(draws)))], rows)


if __name__ == "__main__":
    main()
