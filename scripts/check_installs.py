"""Resolve every `pip install` command in the docs for each platform, without installing anything.

Needs uv. In the checkout: `python -m scripts.check_installs`
"""

import os
import re
import shlex
import subprocess
import sys
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PLATFORMS = (
    "x86_64-manylinux_2_36",
    "aarch64-manylinux_2_36",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
)
PYTHONS = ("3.11", "3.14")
# Each pair installs into one folder.
CLASHES = ({"onnxruntime", "onnxruntime-gpu"}, {"nvidia-cudnn-cu12", "nvidia-cudnn-cu13"})
# Where these have no wheel, they are built.
FROM_SOURCE = ("fasttext", "gevent", "lime", "odfpy")


def commands() -> list[str]:
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    found = re.findall(r"pip install ([^`\n#]+)", "\n".join(p.read_text("utf-8") for p in pages))
    run_py = [f"-c constraints.txt .[{x}]" for x in ("formats", "train", "pretrained", "dev")]
    from_the_clone = (x.strip() for x in found if "git+" not in x and ".whl" not in x)
    return sorted({*from_the_clone, *run_py})


def fault(command: str, platform: str, python: str) -> str | None:
    words = [word for word in shlex.split(command) if word != "-e"]
    files = [words[at + 1] for at, word in enumerate(words) if word == "-c"]
    wanted = [word for word in words if word not in ("-c", *files)]
    flags = [f"--python-platform={platform}", f"--python-version={python}", "--only-binary=:all:"]
    flags += [f"--no-binary={name}" for name in ("attnserve", *FROM_SOURCE)]
    result = subprocess.run(
        ["uv", "pip", "compile", "-", "--quiet", *flags, *(f"-c{file}" for file in files)],
        input="\n".join(wanted),
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    if result.returncode:
        return result.stderr.strip()
    names = set(re.findall(r"^([\w.-]+)==", result.stdout, re.MULTILINE))
    return next((f"it installs both of {pair}" for pair in CLASHES if pair <= names), None)


def main() -> None:
    failed = False
    for command, platform, python in product(commands(), PLATFORMS, PYTHONS):
        if "onnxruntime-gpu" in command and "x86_64" not in platform:
            continue  # the recipe for old NVIDIA drivers, which the docs give for x86-64 alone
        problem = fault(command, platform, python)
        print(f"pip install {command}: {platform}, {python}: {problem or 'resolves'}", flush=True)
        failed = failed or bool(problem)
    sys.exit(failed)


if __name__ == "__main__":
    main()
