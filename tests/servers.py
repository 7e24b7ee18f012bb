"""Real server processes on loopback, and what tests ask of them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

import attnserve

PROGRAM = [sys.executable, "-m", "attnserve"]
# In seconds. No test waits this long, on however busy a machine, unless something hangs.
PATIENCE = 300


def assert_error(reply, status, code, mention=""):
    assert (reply.status_code, reply.json()["code"]) == (status, code)
    assert set(reply.json()) == {"error", "code"}
    assert mention in reply.json()["error"]
    assert len(reply.content) < 2000
    assert "secret" not in reply.text


def post(server, **body):
    return server.post("/classify", json=body)


def logged(server, event):
    """Every line of a server's log must be JSON."""
    records = map(json.loads, server.log.read_text().splitlines())
    return [record for record in records if record["event"] == event]


def metric(server, name, **labels):
    """The sum of the samples that have these labels."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(server.get("/metrics").raise_for_status().text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"attnserve_{name}" and labels.items() <= sample.labels.items()
    )


def recorded(folder, count=0):
    """A record's rows, once it has so many."""

    def rows():
        lines = (
            x for path in sorted(folder.glob("*.jsonl")) for x in path.read_bytes().splitlines(True)
        )
        return [json.loads(line) for line in lines if line.endswith(b"\n")]

    wait_until(lambda: len(rows()) >= count)
    return rows()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


@contextmanager
def started(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


@contextmanager
def serving(*words, program=PROGRAM, variables=None, cwd=None):
    """A client of a real server process on a free loopback port."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        command = [*program, "serve", *words, "--port", 0]
        # However slow the machine, no request is refused for its wait.
        environment = os.environ | {"ATTNSERVE_MAX_WAIT": str(PATIENCE)} | (variables or {})
        with (
            log.open("wb") as file,
            started(command, stderr=file, env=environment, cwd=cwd) as process,
        ):

            def address():
                assert process.poll() is None, log.read_text()
                return re.search(r"http://127\.0\.0\.1:\d+(?= )", log.read_text())

            with httpx.Client(
                base_url=wait_until(address)[0], timeout=PATIENCE, trust_env=False
            ) as client:
                client.process, client.log = process, log
                yield client


@contextmanager
def labelling(pool, output, **options):
    """A client of the labelling page, which runs in a thread. Its `address` has the token."""
    addresses = []
    with ThreadPoolExecutor(1) as executor:
        call = executor.submit(attnserve.label, pool, output, ready=addresses.append, **options)
        url = httpx.URL(wait_until(lambda: addresses or (call.done() and call.result()))[0])
        home = url.copy_with(query=None)
        with httpx.Client(
            base_url=home, params=url.params, timeout=PATIENCE, trust_env=False
        ) as page:
            page.address = str(url)
            try:
                yield page
            finally:
                with suppress(httpx.TransportError):  # the page's own Finish has ended it
                    # On a new connection, since a 500 closes the last one.
                    ending = url.copy_with(path="/finish").copy_add_param("for_all", True)
                    httpx.post(ending, timeout=PATIENCE, trust_env=False)
        call.result()
