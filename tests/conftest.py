import gc
import os
import shutil
import sys

import hypothesis
import pytest
from filelock import FileLock

import attnserve
from tests.helpers import succeeds, tagged, tickets, write_csv
from tests.questions.data import QUESTIONS, rows, write_rows
from tests.servers import serving

# The real program. A batch that starts with "hold" waits for a file; with "boom", it fails.
FAULTY = """
import pathlib, sys, time
from attnserve._cli.main import main
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine import engine
folder, real = pathlib.Path(sys.argv.pop(1)), Predictor.run_batch
engine._INLINE_SECONDS = 60 * (folder / "inline").exists()
engine.Backlog = lambda settings, turns, real=engine.Backlog: real(settings, 1)  # as on one core
def run(predictor, windows, explain):
    for window in windows:
        (folder / window.tokens[0]).touch()
    while windows[0].tokens[0] == "hold" and not (folder / "go").exists():
        time.sleep(0.01)
    if windows[0].tokens[0] == "boom":
        raise RuntimeError("CUDA failure 700")
    return real(predictor, windows, explain)
Predictor.run_batch = run
main()
"""

gc.set_threshold(100_000, 20, 20)  # with torch loaded, collecting takes a tenth of the time

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="Test the pages in Firefox.")


def once_for_all_workers(fill):
    """A fixture of a folder, which the first worker to need it fills."""

    @pytest.fixture(scope="session", name=fill.__name__)
    def fixture(tmp_path_factory):
        own = tmp_path_factory.getbasetemp()
        folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / fill.__name__
        with FileLock(folder.with_suffix(".lock")):
            if not (done := folder.with_suffix(".done")).exists():
                folder.mkdir(exist_ok=True)
                fill(folder)
                done.touch()
        return folder

    return fixture


@once_for_all_workers
def trained(folder):
    """A folder with the data, and a tiny model of each architecture: rnn.onnx and mixed.onnx."""
    data = write_csv(folder / "train.csv", tickets(400))
    dev = write_csv(folder / "dev.csv", tickets(60, seed=1))
    for name, arch in (("rnn", "textrnn-att"), ("mixed", "mixed-attention")):
        out = folder / f"{name}.onnx"
        succeeds("train", data, "--dev", dev, "--out", out, "--arch", arch, "--epochs", 6)


@pytest.fixture(scope="session", params=["rnn", "mixed"])
def model(request, trained):
    return attnserve.load(trained / f"{request.param}.onnx")


@once_for_all_workers
def several(folder):
    """A folder with a multi-label model of each architecture: rnn.onnx and mixed.onnx."""
    options = {"dev": tagged(100, seed=1), "epochs": 10}
    for name, arch in (("rnn", "textrnn-att"), ("mixed", "mixed-attention")):
        attnserve.train(
            tagged(500), folder / f"{name}.onnx", multi_label=True, arch=arch, **options
        )


@once_for_all_workers
def asking(folder):
    """A folder with test.csv, and rnn.onnx and mixed.onnx, which answer five questions."""
    data, dev = write_rows(folder / "d.csv", rows(400)), write_rows(folder / "v.csv", rows(90, 1))
    write_rows(folder / "test.csv", rows(200, 2))
    for name, arch in (("rnn", "textrnn-att"), ("mixed", "mixed-attention")):
        out = folder / f"{name}.onnx"
        attnserve.train(data, out, questions=QUESTIONS, dev=dev, arch=arch, epochs=12)


@once_for_all_workers
def on_a_base(folder):
    """A folder with base-rnn.onnx and base-mixed.onnx, whose tiny base is gone."""
    from tests.bases import tiny_base  # late: most of the GPU check needs no transformers

    base, dev = tiny_base(folder / "tiny"), tickets(60, seed=1)
    for name, arch in (("rnn", "textrnn-att"), ("mixed", "mixed-attention")):
        out = folder / f"base-{name}.onnx"
        attnserve.train(tickets(300), out, base=base, dev=dev, arch=arch, device="cpu")
    shutil.rmtree(base)


@once_for_all_workers
def tiny(folder):
    """The folder of a tiny base."""
    from tests.bases import tiny_base

    tiny_base(folder)


@pytest.fixture(scope="session", params=["base-rnn", "base-mixed"])
def based_model(request, on_a_base):
    return attnserve.load(on_a_base / f"{request.param}.onnx")


@pytest.fixture(scope="session", params=["rnn", "mixed", "base-rnn", "base-mixed"])
def any_model(request):
    folder = request.getfixturevalue("on_a_base" if "base" in request.param else "trained")
    return attnserve.load(folder / f"{request.param}.onnx")


@pytest.fixture(scope="session")
def server(trained):
    with serving(trained, "--default-model", "rnn") as client:
        yield client


@pytest.fixture
def faulty(trained, tmp_path):
    program = [sys.executable, "-c", FAULTY, tmp_path]
    return lambda *flags: serving(trained / "rnn.onnx", *flags, program=program)
