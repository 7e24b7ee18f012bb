import platform
from contextlib import suppress
from importlib import metadata
from typing import Annotated, Any

import typer

from attnserve import _cuda
from attnserve._commands.common import DeviceOption, JsonOption, print_json
from attnserve._errors import AttnserveError
from attnserve._loading import open_network
from attnserve._model_file import BUILT_IN
from attnserve._processes import usable_cores
from attnserve._self_test import self_test
from attnserve._session import Device
from attnserve._terminal import say

_PACKAGES = ("attnserve", "fastapi", "torch", "pyarrow", "nvidia-cudnn-cu13", "ray")


def doctor(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL", help="Models to test. Default: the built-ins."),
    ] = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Show what is installed and which device would be used, and run a self-test on it."""
    packages = {"python": platform.python_version(), **_cuda.runtime_packages()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    driver = _cuda.find_driver()
    found: dict[str, Any] = {
        "packages": packages,
        "cores": usable_cores(),
        "driver": driver and driver._asdict(),
        "self_tests": [],
        "problems": [clash] if (clash := _cuda.package_clash()) else [],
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
    network = open_network(model, device)
    return {
        "model": network.name,
        "device": network.device,
        "reason": network.device_reason,
        "largest_difference": self_test(network, open_network(model, "cpu")),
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
            f"Self-test of {test['model']} on {test['device']}: passed. A padded batch is within "
            f"{test['largest_difference']:.0e} of the CPU's answers to each text alone."
        )
