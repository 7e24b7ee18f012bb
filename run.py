#!/usr/bin/env python3
"""Run attnserve from this checkout. All that it needs is installed into .venv on first use.

python3 run.py serve                       the built-in models, on port 8000
python3 run.py train DATA --out NAME.onnx  or any other attnserve command
python3 run.py test [PYTEST OPTIONS]       ruff, mypy, import-linter and the tests
"""

import hashlib
import os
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
    "inspect": "formats",
    "evaluate": "formats",
    "compare": "formats",
    "classify": "formats",
}


def extra_for(words: list[str]) -> str:
    descriptions = (Path(word) / "model.json" for word in words if words[0] == "export")
    if any(word.partition("=")[0] in ("--base", "--teacher") for word in words) or any(
        path.is_file() and b'"base_config"' in path.read_bytes() for path in descriptions
    ):
        return "pretrained"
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
    print(f"Installing into {VENV}. This happens once, and can take minutes.", file=sys.stderr)
    if not any(VENV.glob("installed-*")):
        try:
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        except subprocess.CalledProcessError:
            sys.exit("This Python cannot make a virtual environment. Install python3-venv.")
    call("pip", "install", "--quiet", "-c", CONSTRAINTS, "-e", f".[{extra}]" if extra else ".")
    stamp.touch()


def main(words: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("attnserve needs Python 3.11 or newer.")
    if not words or words[0] in ("-h", "--help"):
        print(__doc__)
        return
    install(extra_for(words))
    if words[0] == "test":
        call("ruff", "check")
        call("ruff", "format", "--check")
        call("mypy")
        run(PYTHON.with_name("lint-imports"))
        os.chdir(ROOT)
        command = [str(PYTHON), "-m", "pytest", *(words[1:] or ["--cov", "-n2", "--dist=loadfile"])]
    else:
        command = [str(PYTHON), "-m", "attnserve", *words]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)  # so that signals reach the server itself


if __name__ == "__main__":
    main(sys.argv[1:])
