"""What the README and the manual show works as it is written.

Each page runs by itself, in a new folder. Only trainings and their targets are changed, to be quick
and to download nothing.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

import pytest
import typer.main

import attnserve
from attnserve._cli.main import app
from attnserve._train import training
from attnserve.service._metrics import Metrics
from scripts import write_reference
from tests.helpers import ROOT, read_csv, succeeds
from tests.inbox.calls import Tab
from tests.servers import PATIENCE, labelling, post, recorded, serving, wait_until
from tests.stand_in import standing_in

PAGES = {
    path.stem: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
ADDRESS, LLM_ADDRESS = "127.0.0.1:8000", "http://127.0.0.1:8080/v1"
SETTING_UP = ("python3", "source", "pip", "attnserve test", "attnserve doctor")
NEED_A_BASE = ("tutorial", "correct-a-model", "label-an-inbox", "replace-an-llm")
TRAINED = {}  # the content of each model, by the words that train it

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")


def steps(page):
    """Each command and each Python block, in order."""
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", PAGES[page], re.S | re.M):
        if language == "python":
            yield language, block
            continue
        for line in block.replace("\\\n", " ").splitlines():
            parts = line.replace("python3 run.py", "attnserve").split(" && ")
            yield from ((language, x) for x in parts if not x.startswith(SETTING_UP))


class Reader:
    """Follows a page. `printed` has what each command said."""

    def __init__(self, stack, tiny):
        self._stack, self._tiny, self._names = stack, tiny, {}
        self.server, self.printed, self.llm_address = None, {}, LLM_ADDRESS
        self.after_python = lambda: None

    def follow(self, page):
        for language, step in steps(page):
            own = step.replace(LLM_ADDRESS, self.llm_address)
            own = own.replace(ADDRESS, self.server.base_url.netloc.decode()) if self.server else own
            if page not in NEED_A_BASE and own.startswith(("attnserve train", "attnserve audit")):
                own = own.replace("--base auto", "") + " --epochs 1"
            if language == "python":
                exec(own, self._names)
                self.after_python()
            elif own.startswith("attnserve"):
                self.printed[step] = self._attnserve(own)
            else:
                command = own.replace("curl", "curl --noproxy '*' --fail")
                self.printed[step] = subprocess.check_output(
                    command, shell=True, timeout=PATIENCE, text=True
                )
        return self

    def said(self, words):
        return [text for step, text in self.printed.items() if words in step]

    def _attnserve(self, line):
        line = line.replace("--base auto", f"--base {self._tiny}")
        line = re.sub(r"--target-accuracy [\d.]+", "--target-accuracy 0.15", line)
        _, command, *words = shlex.split(line, comments=True)
        if command == "serve":
            self.server = self._stack.enter_context(serving(*words))
            return ""
        if command == "label":
            return self._label(*words)
        if command == "train":
            return self._train(words)
        return succeeds(command, *words, *["--base", self._tiny] * (command == "suggest")).out

    def _label(self, texts, _classes, classes, _output, output):
        """Returns the command that the page ends with."""
        with labelling(texts, output, classes=classes, base=self._tiny) as page:
            tab = Tab(page)
            for label in [*tab.classes()] * 3:
                tab.answer(label)
        return tab.state["steps"][0]["command"].replace(str(self._tiny), "auto")

    def _train(self, words):
        out = Path(words.pop(at := words.index("--out") + 1))
        key = tuple(words[: at - 1] + words[at:])
        if key not in TRAINED:
            succeeds("train", *key, "--out", out)
            TRAINED[key] = out.read_bytes()
        out.write_bytes(TRAINED[key])
        return ""


@pytest.fixture
def reader(tmp_path, tiny, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.setenv("no_proxy", "*")
    with chdir(tmp_path), ExitStack() as stack:
        yield Reader(stack, tiny)


def test_every_page_with_commands_is_followed_here():
    source = Path(__file__).read_text("utf-8")
    assert not [page for page in PAGES if any(steps(page)) and f'"{page}"' not in source]


@pytest.mark.parametrize(
    ("page", "command", "expected"),
    [
        ("train-on-your-own-data", "evaluate", "Of 100 texts like these"),
        ("keep-off-topic-texts-out", "--json", '"abstain"'),
        ("reach-a-target-accuracy", "evaluate", "Its target"),
        ("explain-an-answer", "explain", "great"),
        ("correct-a-model", "jobs.csv", "New: 'jobs'"),
        ("train-again", "compare", "ccuracy"),
        ("monitor-the-traffic", "attnserve monitor", "different texts"),
        ("call-it-from-other-clients", "/predict", '"positive"'),
    ],
)
def test_a_how_to(reader, page, command, expected):
    assert expected in reader.follow(page).said(command)[0]


def shown_fields(page):
    [block] = re.findall(r"^```json\n(.*?)^```", PAGES[page], re.S | re.M)
    return set(re.findall(r'"(\w+)":', block))


@pytest.mark.parametrize("page", ["README", "tutorial", "answer-several-questions"])
def test_a_reply_has_the_fields_that_are_shown(reader, page):
    reply = reader.follow(page).said("curl")[0]
    assert shown_fields(page) <= set(re.findall(r'"(\w+)":', reply))


def test_the_labelling_page_ends_with_the_command_that_is_shown(reader):
    [ending] = reader.follow("label-an-inbox").said("attnserve label")
    assert ending in reader.printed
    assert len(attnserve.load("model.onnx").labels) == 8


def test_the_python_examples(reader, monkeypatch):
    options = training.TrainingOptions
    for module in ("_train.training", "sklearn"):
        monkeypatch.setattr(
            f"attnserve.{module}.TrainingOptions",
            lambda **given: options(**given | {"base": None, "epochs": 1}),
        )
    reader.follow("use-it-from-python")
    assert attnserve.load("from-sklearn.onnx").labels == attnserve.load("tickets.onnx").labels


def test_replacing_an_llm(reader):
    files = (read_csv(f"examples/{name}.csv") for name in ("tickets", "week-1", "week-2"))
    truth = {row["text"]: row["label"] for rows in files for row in rows}
    with standing_in(lambda text, _: truth.get(text, "billing")) as llm:
        reader.llm_address = llm.url
        reader.after_python = partial(recorded, Path("takeover/record"), 433)
        server = reader.follow("replace-an-llm").server
        assert len(llm.calls) == 433
        version = attnserve.load("takeover/tickets.onnx").version
        wait_until(lambda: post(server, text="Hello").json()["version"] == version)
        results = post(server, texts=list(truth)[:50], record=False).json()["results"]
    assert json.loads(*reader.said("/classify"))["answered_by"] == "model:NAME"
    assert 'by="llm"' in reader.said("/metrics")[0]
    assert "Now in agreement" in reader.said("attnserve teach")[0]
    assert any("answered_by" not in result and not result["abstain"] for result in results)


def test_every_flag_that_the_manual_names_is_a_commands():
    commands = typer.main.get_command(app).commands.values()
    flags = {x for c in commands for flag in c.params for x in (*flag.opts, *flag.secondary_opts)}
    pages = (text for name, text in PAGES.items() if name != "benchmarks")
    named = {flag for text in pages for flag in re.findall(r"`(--[a-z0-9-]+)", text)}
    assert len(named) > 40
    assert named <= flags | {"--help", "--build-arg", "--secret"}  # the last two are Docker's


def test_every_metric_is_in_the_manual():
    names = {family.name for family in Metrics(lambda: ({}, {})).collect()}
    assert len(names) > 20
    assert not [x for x in names if f"`{x.removeprefix('attnserve_')}" not in PAGES["server"]]


def test_the_reference_is_what_the_code_gives():
    for path, text in write_reference.pages().items():
        assert path.read_text("utf-8") == text, "Run: python -m scripts.write_reference"


def test_the_site_builds_with_no_broken_link_and_can_be_searched(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, timeout=PATIENCE)
    assert "familiarity" in (tmp_path / "search" / "search_index.json").read_text("utf-8")


@pytest.mark.parametrize("name", ["README", "CHANGELOG", "CONTRIBUTING", "examples/README"])
def test_the_links_of_the_pages_outside_the_site(name):
    page = ROOT / f"{name}.md"
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings}


def test_each_benchmark_is_cited():
    scripts = (x.stem for x in ROOT.glob("benchmarks/*.py") if "__main__" in x.read_text("utf-8"))
    assert set(scripts) == set(re.findall(r"python -m benchmarks\.(\w+)", PAGES["benchmarks"]))
