"""What the README and the manual show works as it is written.

Only trainings and their targets are changed, to be quick and to download nothing.
"""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, chdir
from functools import partial

import pytest
import typer.main

import attnserve
from attnserve._cli.main import app
from tests.helpers import ROOT, about, read_csv, run, succeeds
from tests.inbox.calls import Tab
from tests.servers import PATIENCE, labelling, metric, post, recorded, serving, wait_until
from tests.stand_in import standing_in

PAGES = {
    path.stem: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
ADDRESS, LLM_ADDRESS = "127.0.0.1:8000", "http://127.0.0.1:8080/v1"
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def shell_lines(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            yield from line.replace("python3 run.py", "attnserve").split(" && ")


def shell(line, server):
    command = line.replace(ADDRESS, server.base_url.netloc.decode()) if server else line
    command = command.replace("curl", "curl --noproxy '*' --fail")
    return subprocess.check_output(command, shell=True, timeout=PATIENCE, text=True)


@pytest.fixture(scope="module")
def built_ins():
    with serving() as server:
        yield server


@pytest.fixture
def clone(tmp_path):
    """With the files that the pages take for the reader's own."""
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in ("tickets.csv", "inbox.csv", "last-week.csv"):
        shutil.copy(examples / "tickets-new.csv", tmp_path / name)
    with chdir(tmp_path):
        yield tmp_path


def quick(line):
    """One epoch without a base reaches a lower target."""
    line = re.sub(r"--target-accuracy [\d.]+", "--target-accuracy 0.3", line)
    return line.replace("--base auto", "--epochs 1")


def follow(*pages):
    """Returns what each command printed."""
    printed, server = {}, None
    with ExitStack() as stack:
        for line in (line for page in pages for line in shell_lines(page)):
            program, *words = shlex.split(quick(line), comments=True)
            if program in ("curl", "mv"):
                printed[line] = shell(line, server)
            elif "labelled.csv" in words or "model.onnx" in words:
                continue  # which needs a person: see the test of the way from an inbox
            elif words[0] == "serve":
                server = stack.enter_context(serving(*words[1:]))
            elif program == "attnserve" and words[0] != "test":
                result = run(*words)
                assert result.status == 0, f"{line}\n{result.err}"
                printed[line] = result.out
    return printed


@needs_curl
def test_the_readmes_commands_and_its_reply(clone):
    printed = follow(
        *("README", "data", "explanations", "abstaining", "report"),
        *("questions", "teaching", "monitoring"),
    )
    reply, _ = [json.loads(text) for line, text in printed.items() if line.startswith("curl")]
    assert reply == about(json.loads(*blocks("README", "json")), 1e-3)
    assert "billing" in printed['attnserve classify tickets.onnx "I was charged twice"']
    header = (clone / "routed.csv").read_text("utf-8-sig").splitlines()[0].split(",")
    described = PAGES["data"].partition("## Bulk classification")[2]
    assert header[2:] == sorted(header[2:], key=lambda name: described.index(f"`{name}`"))


def test_the_way_from_an_inbox(clone, tiny):
    lines = list(shell_lines("inbox"))
    assert lines[:3] == list(shell_lines("README"))[3:6]
    (_, pool, _, classes, _, output), train, _, suggest = (shlex.split(x)[1:] for x in lines)
    with labelling(pool, output, classes=classes, base=tiny) as page:
        tab = Tab(page)
        for label in [*tab.classes()] * 3:
            tab.answer(label)
    assert tab.state["steps"][0]["command"].replace(str(tiny), "auto") == lines[1]
    for command in (train, suggest):
        assert run(*command, "--base", tiny).status == 0
    assert len(attnserve.load("model.onnx").labels) == 8


@needs_curl
def test_the_weekly_loop(clone):
    printed = follow("routing").values()
    assert any("abstentions_total" in text for text in printed)
    assert any("Now right" in text for text in printed)
    assert attnserve.load(clone / "week/models/tickets.onnx")._predictor.card.training.rows == 332
    assert not (clone / "week/next.onnx").exists()


@needs_curl
def test_replacing_an_llm(clone, tiny, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    files = (read_csv(clone / f"examples/{name}.csv") for name in ("tickets", "week-1", "week-2"))
    truth = {row["text"]: row["label"] for rows in files for row in rows}
    printed, server = {}, None
    with standing_in(lambda text, _: truth.get(text, "billing")) as llm, ExitStack() as stack:
        for line in shell_lines("replacing-an-llm"):
            own = line.replace("--base auto", f"--base {tiny}").replace(LLM_ADDRESS, llm.url)
            program, command, *words = shlex.split(own.replace("accuracy 0.9", "accuracy 0.15"))
            if command == "serve":
                server = stack.enter_context(serving(*words))
            elif program == "attnserve":
                printed[command] = succeeds(command, *words).out
            else:
                printed[program, command] = shell(line, server)
            if command.endswith("/classify"):
                [sending] = blocks("replacing-an-llm", "python")
                exec(sending.replace(ADDRESS, server.base_url.netloc.decode()), {})
                rows = recorded(clone / "takeover/record", 433)
        assert len(llm.calls) == len(rows) == 433
        version = attnserve.load("takeover/tickets.onnx").version
        wait_until(lambda: post(server, text="Hello").json()["version"] == version)
        results = post(server, texts=list(truth)[:50], record=False).json()["results"]
    assert json.loads(printed["curl", f"http://{ADDRESS}/classify"])["answered_by"] == "model:NAME"
    assert 'by="llm"' in printed["curl", "-s"]
    assert "Now in agreement" in printed["teach"]
    assert "different texts" in printed["monitor"]
    assert any("answered_by" not in result and not result["abstain"] for result in results)


@pytest.mark.parametrize(
    "page", ["README", "api", "explanations", "models", "teaching", "training"]
)
def test_the_python_examples(page, built_ins, clone, monkeypatch):
    train = partial(attnserve.train, epochs=1)
    monkeypatch.setattr(attnserve, "train", lambda *a, base=None, **k: train(*a, **k))
    monkeypatch.setenv("no_proxy", "*")
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        address = built_ins.base_url.netloc.decode()
        exec(block.replace(ADDRESS, address), {"attnserve": attnserve})


@needs_curl
def test_the_requests_and_routes_of_the_api(built_ins):
    for line in filter(lambda line: line.startswith("curl"), shell_lines("api")):
        assert '"positive"' in shell(line, built_ins)
    routes = re.findall(r"`(GET|POST) (/[\w/{}]+)`", PAGES["api"].partition("## POST")[0])
    assert len(routes) > 8
    for method, path in routes:
        reply = built_ins.request(method, path.format(name="imdb-rnn"), json={})
        assert reply.status_code == (200 if method == "GET" else 422), path
    assert metric(built_ins, "requests_total", route="/predict")


def test_every_flag_that_the_manual_names_is_a_commands():
    commands = typer.main.get_command(app).commands.values()
    flags = {x for c in commands for flag in c.params for x in (*flag.opts, *flag.secondary_opts)}
    pages = (text for name, text in PAGES.items() if name not in ("benchmarks", "deployment"))
    named = {flag for text in pages for flag in re.findall(r"`(--[a-z-]+)", text)}
    assert len(named) > 40
    assert named <= flags | {"--help"}
