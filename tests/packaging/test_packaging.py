import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

import run
from attnserve._runtime.model_file import BUILT_IN, locate
from tests.helpers import ROOT
from tests.servers import post, serving


def test_the_training_half_of_the_gpu_check_needs_nothing_of_the_servers(tmp_path):
    absent = ["fastapi", "pydantic", "uvicorn", "orjson", "prometheus_client", "chardet"]
    absent += ["tokenizers", "transformers"]
    code = (
        f"import pathlib, sys; sys.modules.update(dict.fromkeys({absent}));"
        "import benchmarks.gpu, tests.conftest, tests.runtime.test_gpu as gpu;"
        "model = gpu.train_tickets(pathlib.Path(sys.argv[1]), 'textrnn-att', 'cpu', epochs=1);"
        "gpu.attnserve.load(model).classify_many(['a'], explain=False)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.onnx"], cwd=ROOT, check=True)
    assert (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    ("python", "system", "machine", "cause"),
    [
        ((3, 15), "linux", "x86_64", "Use 3.11 to 3.14"),
        ((3, 12), "darwin", "x86_64", "Intel Mac"),
        ((3, 14), "linux", "aarch64", ""),
    ],
)
def test_run_py_refuses_where_there_are_no_wheels(monkeypatch, python, system, machine, cause):
    monkeypatch.setattr(run, "sys", SimpleNamespace(version_info=python, platform=system))
    monkeypatch.setattr(run.platform, "machine", lambda: machine)
    refusal = run.missing_wheels("train")
    assert cause in refusal if cause else not refusal


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_is_at_most_8_mb(name):
    assert locate(name).stat().st_size <= 8_000_000


def test_the_wheel_holds_one_package_and_serves_without_any_extra(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    litter = shutil.ignore_patterns(".*", "__pycache__", "build", "runs", "*.egg-info")
    shutil.copytree(ROOT, source, symlinks=True, ignore=litter)
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["attnserve"]
    assert all((site / t.relative_to(ROOT)).exists() for t in ROOT.glob("attnserve/_*/**/*.html"))

    extras = ["torch", "onnx", "pyarrow", "python_calamine", "transformers", "huggingface_hub"]
    extras += ["sklearn", "scipy", "filelock"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({extras}));"
        "import attnserve._cli.main, attnserve.service, attnserve._evaluate.calibration;"
        f"assert attnserve.service.__file__.startswith({str(site)!r}); attnserve._cli.main.main()"
    )
    based = ROOT / "tests" / "fixtures" / "format-2" / "textrnn-att.onnx"
    with serving("imdb-rnn", based, program=[sys.executable, "-c", code], cwd=site) as client:
        assert post(client, text="my parcel", model=based.stem).json()["label"] == "shipping"
        assert client.post("/classify", json={"text": "Superb."}).json()["label"] == "positive"
