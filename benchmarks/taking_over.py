"""Replacing an LLM, and what recording and a hanging LLM cost, through the real server. Needs wrk.

The true labels stand for the LLM.
"""

import json
import random
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, median

import attnserve
from benchmarks import common, servers, teaching
from tests.stand_in import standing_in

_DRAWS, _REQUESTS, _STEP, _SAMPLE, _TARGET = 3, 3000, 500, 0.2, 0.9
_ROUNDS, _SECONDS = 7, 3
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
            target = float(re.findall(r"--target-accuracy ([\d.]+)", str(error))[0])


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


def _small_model(data: Path, out: Path) -> tuple[Path, list[str], list[str]]:
    """With the test texts that it answers, and those that it abstains on."""
    path = teaching.model_for(data, out.parents[1] / "teaching", "banking77", "small", 0)
    texts = common.read_split(data, "banking77", "test").texts
    each = list(zip(texts, attnserve.load(path).classify_many(texts, explain=False), strict=True))
    return path, [x for x, own in each if not own.abstain], [x for x, own in each if own.abstain]


def _recording(data: Path, out: Path) -> common.Figures:
    """Explained requests to a server on one core, alternated with one that does not record."""
    model, texts, _ = _small_model(data, out)
    bodies = servers.write_bodies(out.with_suffix(".jsonl"), ({"text": x} for x in texts))
    shutil.rmtree(record := out.with_suffix(""), ignore_errors=True)
    command, found = [*servers.ATTNSERVE, model], {}
    with (
        servers.started(command) as plain,
        servers.started([*command, "--record", record, "--record-max-mb", 5]) as recording,
    ):
        for callers in (64, 1):
            rounds = []
            for _ in range(_ROUNDS):
                with recording.paused():
                    before = plain.load(bodies, callers, _SECONDS)["rate"]
                with plain.paused():
                    rounds.append((before, recording.load(bodies, callers, _SECONDS)["rate"]))
            found[f"Requests a second from {callers}"] = median(x for x, _ in rounds)
            found[f"With --record from {callers}, times that"] = median(y / x for x, y in rounds)
        lost = re.findall(r"records_lost_total\S+ (\S+)", recording.get("/metrics"))
    return found | {"Records lost": sum(map(float, lost))}


def _hanging(data: Path, out: Path) -> common.Figures:
    """Eight callers send texts that the model answers, and a ninth passes on twenty a second.

    The LLM takes each connection, and never replies. Beside it is a server without an LLM.
    """
    model, texts, unsure = _small_model(data, out)
    bodies = servers.write_bodies(out.with_suffix(".jsonl"), ({"text": x} for x in texts))

    def p99(*flags: object) -> float:
        """From a new server, which has not yet given up on the LLM."""
        with (
            ThreadPoolExecutor(1) as loader,
            servers.started(
                [*servers.ATTNSERVE, model, *flags], first_body={"text": texts[0]}
            ) as server,
        ):
            load, waiting = loader.submit(server.load, bodies, 8, 4 * _SECONDS), []
            while not load.done():
                waiting.append(socket.create_connection(("127.0.0.1", server.port)))
                waiting[-1].sendall(
                    servers.post_bytes({"text": unsure[len(waiting) % len(unsure)]})
                )
                time.sleep(0.05)
            for caller in waiting:
                caller.close()
            return load.result()["p99_ms"]

    with socket.create_server(("127.0.0.1", 0), backlog=1024) as silent:
        llm = ["--llm", f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "--llm-model", "none"]
        rounds = [(p99(), p99(*llm)) for _ in range(5)]
    return {
        "p99 without an LLM, ms": median(x for x, _ in rounds),
        "While it hangs, times that": median(y / x for x, y in rounds),
    }


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    for kind, wrong in (("true", 0.0), ("erring", 0.2)):
        runs = {f"{kind}-{n}": partial(_takeover, options.data, wrong, n) for n in range(_DRAWS)}
        if draws := list(common.each_remembered(options, "taking_over", runs).values()):
            columns = {name: [own[name] for own in draws] for name in draws[0]}
            rows = [[x, *(f"{y:.1f}" for y in (fmean(own), *own))] for x, own in columns.items()]
            common.print_table([f"The {kind} stand-in", "Mean", *map(str, range(len(draws)))], rows)
    runs = {x.__name__[1:]: partial(x, options.data) for x in (_recording, _hanging)}
    for run, found in common.each_remembered(options, "taking_over", runs).items():
        common.print_table([run, ""], [[name, f"{x:.2f}"] for name, x in found.items()])


if __name__ == "__main__":
    main()
