import platform
from typing import Annotated, Any

import typer

from attnserve._cli.common import DeviceOption, JsonOption, print_json
from attnserve._cli.terminal import say
from attnserve._errors import AttnserveError
from attnserve._runtime import cuda
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN
from attnserve._runtime.self_test import self_test
from attnserve._runtime.session import Device
from attnserve._system.processes import usable_cores

_PACKAGES = (
    *("onnxruntime-gpu", "onnxruntime", "attnserve", "fastapi", "torch", "pyarrow"),
    *("nvidia-cudnn-cu12", "nvidia-cudnn-cu13", "ray"),
)


def doctor(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL", help="Models to test. Default: the built-ins."),
    ] = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Show what is installed and which device would be used, and run a self-test on it."""
    packages = {"python": platform.python_version(), **cuda.installed(*_PACKAGES)}
    driver = cuda.find_driver()
    found: dict[str, Any] = {
        "packages": packages,
        "cores": usable_cores(),
        "driver": driver and driver._asdict(),
        "self_tests": [],
        "problems": [clash] if (clash := cuda.package_clash()) else [],
    }
    for model in models or BUILT_IN:
        try:
            found["self_tests"].append(_test(model, device))
        except AttnserveError as error:
            if str(error) not in found["problems"]:
                found["problems"].append(str(error))
    if as_json:
        print_json(found)
    else:
        _show(found)
    if found["problems"]:
        raise AttnserveError("\n".join(found["problems"]))


def _test(model: str, device: Device) -> dict[str, Any]:
    predictor = open_predictor(model, device)
    return {
        "model": predictor.name,
        "device": predictor.device,
        "reason": predictor.device_reason,
        "largest_difference": self_test(predictor),
    }


def _show(found: dict[str, Any]) -> None:
    say("Installed: " + ", ".join(map(" ".join, found["packages"].items())))
    say(f"Usable cores: {found['cores']}")
    driver = found["driver"]
    say(
        "NVIDIA driver: " + ("for CUDA {cuda}; GPUs: {gpus}".format(**driver) if driver else "none")
    )
    for test in found["self_tests"][:1]:
        say(f"Device: {test['device']}. {test['reason']}.", "bold")
    for test in found["self_tests"]:
        say(
            f"Self-test of {test['model']} on {test['device']}: passed. A batch is within "
            f"{test['largest_difference']:.0e} of the CPU's answers to each text alone."
        )
