import ast
import shutil
import subprocess
import sys
import zipfile

import pytest

from attnserve._runtime.model_file import BUILT_IN, locate
from tests.helpers import ROOT
from tests.servers import serving

TORCH_SIDE = ("torch", "onnx", "safetensors", "attnserve.models", "attnserve.export")
WEB_SIDE = ("fastapi", "starlette", "uvicorn", "attnserve.service")
FORBIDDEN = {
    "attnserve": TORCH_SIDE + WEB_SIDE,
    "models": (*WEB_SIDE, "attnserve.export"),
    "export": WEB_SIDE,
    "service": TORCH_SIDE,
}


def imports(path):
    tree = ast.parse(path.read_bytes())
    # A command, or `train`, may import its own side late, inside its function.
    for node in (
        tree.body if path.parent.name == "_cli" or path.stem == "_train" else ast.walk(tree)
    ):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_each_layer_imports_only_what_it_may(folder):
    files = [p for p in (ROOT / folder).rglob("*.py") if p.resolve().is_relative_to(ROOT / folder)]
    prefixes = tuple(f"{name}." for name in (*FORBIDDEN[folder], "pickle"))
    assert files
    found = {name for path in files for name in imports(path) if f"{name}.".startswith(prefixes)}
    # The flags of `serve` show their defaults, which are plain data.
    assert {name for name in found if not name.startswith("attnserve.service._settings.")} == set()


def test_the_training_half_of_the_gpu_check_needs_nothing_of_the_servers(tmp_path):
    absent = ["fastapi", "pydantic", "uvicorn", "orjson", "prometheus_client", "chardet"]
    code = (
        f"import pathlib, sys; sys.modules.update(dict.fromkeys({absent}));"
        "import benchmarks.gpu, tests.conftest, tests.runtime.test_gpu as gpu;"
        "model = gpu.train_tickets(pathlib.Path(sys.argv[1]), 'textrnn-att', 'cpu', epochs=1);"
        "gpu.attnserve.load(model).classify_many(['a'], explain=False)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.onnx"], cwd=ROOT, check=True)
    assert (tmp_path / "m.onnx").exists()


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

    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'pyarrow', 'openpyxl']));"
        "import attnserve._cli.main, attnserve.service;"
        f"assert attnserve.service.__file__.startswith({str(site)!r}); attnserve._cli.main.main()"
    )
    with serving(program=[sys.executable, "-c", code], cwd=site) as client:
        assert client.post("/classify", json={"text": "Superb."}).json()["label"] == "positive"
