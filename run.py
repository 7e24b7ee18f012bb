#!/usr/bin/env python3
"""Run attnserve from this checkout. All that it needs is installed into .venv on first use.

python3 run.py serve                       the built-in models, on port 8000
python3 run.py train DATA --out NAME.onnx  or any other attnserve command
python3 run.py test [PYTEST OPTIONS]       ruff, mypy, import-linter and the tests
"""

import hashlib
import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "constraints.txt"
# Serving stays small: only the commands that need more install more.
EXTRA_FOR = {
    "test": "dev",
    "train": "train",
    "audit": "train",
    "export": "train",
    "suggest": "pretrained",
    "label": "pretrained,llm",
    "monitor": "formats",
    "inspect": "formats",
    "evaluate": "formats",
    "calibrate": "formats",
    "teach": "formats",
    "compare": "formats",
    "classify": "formats",
}
WITH_TORCH = ("train", "pretrained", "pretrained,llm", "dev")
TORCH_NOTICE = """\
This needs PyTorch, whose build on PyPI brings CUDA: about 3 GB to download, and 6 GB on disk.
Without an NVIDIA GPU you can press Ctrl-C, and first put PyTorch's CPU build into .venv, at the
version in constraints.txt. https://pytorch.org/get-started/locally/ says how."""


def missing_wheels(extra: str) -> str:
    """pip would say so only after minutes, and in terms of versions."""
    system = (sys.platform, platform.machine().lower())
    if sys.version_info >= (3, 15):
        return "ONNX Runtime and PyTorch have no build for this Python. Use 3.11 to 3.14."
    if system == ("darwin", "x86_64"):
        return (
            "ONNX Runtime and PyTorch have no build for an Intel Mac, or for an Intel Python under "
            "Rosetta. Use a Python for Apple silicon, or the Docker image."
        )
    if system[0] == "darwin" and int(platform.mac_ver()[0].partition(".")[0] or 14) < 14:
        return "ONNX Runtime and PyTorch need macOS 14 or newer. Upgrade, or use the Docker image."
    if system == ("win32", "arm64") and extra not in ("", "llm"):
        return "On Windows for ARM, only serving has all that it needs on PyPI. Use WSL for this."
    return ""


def extra_for(words: list[str]) -> str:
    descriptions = (Path(word) / "model.json" for word in words if words[0] == "export")
    if any(word.partition("=")[0] in ("--base", "--teacher") for word in words) or any(
        path.is_file() and b'"base_config"' in path.read_bytes() for path in descriptions
    ):
        return "pretrained"
    if words[0] == "serve" and any(word.partition("=")[0] == "--llm" for word in words):
        return "llm"
    return EXTRA_FOR.get(words[0], "")


def run(*words: object) -> None:
    if status := subprocess.call(list(map(str, words)), cwd=ROOT, stdout=sys.stderr):
        sys.exit(status)


def call(*words: object) -> None:
    run(PYTHON, "-m", *words)


def install(extra: str) -> None:
    wanted = (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes() + bytes(ROOT)
    stamp = VENV / f"installed-{extra or 'base'}-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if stamp.exists():
        return
    if refusal := missing_wheels(extra):
        print(refusal, file=sys.stderr)
        sys.exit(2)
    print(f"Installing into {VENV}. This happens once, and can take minutes.", file=sys.stderr)
    needs_torch = extra in WITH_TORCH and not any(VENV.glob("lib/*/site-packages/torch"))
    if needs_torch and sys.platform == "linux":
        print(TORCH_NOTICE, file=sys.stderr)
    if not any(VENV.glob("installed-*")):
        try:
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        except subprocess.CalledProcessError:
            sys.exit("This Python cannot make a virtual environment. Install python3-venv.")
    # Compiling every file takes a minute, and the tests import few of them.
    flags = ["--quiet", *["--no-compile"] * (extra == "dev"), "-c", CONSTRAINTS]
    call("pip", "install", *flags, "-e", f".[{extra}]" if extra else ".")
    stamp.touch()


def test(options: list[str]) -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each test's server compiles anew
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests' workers use the cores
    call("ruff", "check")
    call("ruff", "format", "--check")
    run(PYTHON.with_name("lint-imports"))
    # mypy takes a minute of one core, for which the tests leave room as they wait for servers.
    with subprocess.Popen([PYTHON, "-m", "mypy"], cwd=ROOT, stdout=subprocess.PIPE) as mypy:
        status = subprocess.call([PYTHON, "-m", "pytest", *options], cwd=ROOT)
        print(f"mypy: {mypy.communicate()[0].decode()}", end="")
    return status or mypy.returncode


def main(words: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("attnserve needs Python 3.11 or newer.")
    if not words or words[0] in ("-h", "--help"):
        print(__doc__)
        return
    install(extra_for(words))
    if words[0] == "test":
        sys.exit(test(words[1:] or ["-n2", "--dist=loadfile"]))
    command = [str(PYTHON), "-m", "attnserve", *words]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)  # so that signals reach the server itself


if __name__ == "__main__":
    main(sys.argv[1:])
