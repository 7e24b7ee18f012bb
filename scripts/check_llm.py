"""`label --llm` and `serve --llm` against a real server: that of `transformers`, with a tiny model.

It checks the protocol, and says nothing of accuracy. It needs `transformers[serving]`.
"""

import csv
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attnserve
from tests.servers import metric, post, serving

MODEL, COUNT = "HuggingFaceTB/SmolLM2-135M-Instruct", 4
EXAMPLES = Path(__file__).parents[1] / "examples"


def wait_for(server: subprocess.Popen, port: int) -> None:
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        if server.poll() is not None:
            break
        time.sleep(1)
    raise SystemExit("The server did not start.")


def check_serving(url: str) -> None:
    texts = ["A wonderful film.", "A dull mess.", "I loved it.", "Awful acting."]
    with serving("imdb-rnn", "--llm", url, "--llm-model", MODEL, "--llm-timeout", 25) as server:
        results = [post(server, text=x, min_score=1).raise_for_status().json() for x in texts]
        replies = len(texts) - metric(server, "llm_failures_total")
        replies += metric(server, "llm_failures_total", reason="unreadable")
        if replies != len(texts) or not metric(server, "llm_tokens_total"):
            raise SystemExit(f"Not every call was answered:\n{server.log.read_text()}")
    for text, result in zip(texts, results, strict=True):
        print(text, result["label"], result.get("answered_by", "(the model's own)"))


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command) as server:
        try:
            wait_for(server, port)
            url = f"http://127.0.0.1:{port}/v1"
            check_serving(url)
            found = attnserve.label(
                EXAMPLES / "inbox.csv",
                output := Path(folder, "labelled.csv"),
                classes=EXAMPLES / "queues.csv",
                llm=url,
                llm_model=MODEL,
                count=COUNT,
            )
        finally:
            server.terminate()
        with output.open(encoding="utf-8-sig", newline="") as file:
            marks = [row["labelled_by"] for row in csv.DictReader(file)]
    if marks != [f"model:{MODEL}"] * COUNT:
        raise SystemExit(f"Expected {COUNT} model-labelled rows, and found {marks}.")
    print(f"{COUNT} calls were answered: {found.rows} with a class, and {found.unusable} without.")


if __name__ == "__main__":
    main()
