"""The commands to run after `monitor`."""

from datetime import date
from pathlib import Path
from typing import Any

from attnserve._monitor.findings import Monitoring
from attnserve._system.commands import command_line, path_of


def next_steps(
    found: Monitoring, model: str | Path, traffic: Any, flags: list[str], was_taught: bool
) -> list[dict[str, str]]:
    """`flags` choose the same texts again."""
    label = ["label", path_of(traffic) or "traffic.csv", "--model", model, *flags]
    # Dated, since `label` would go on with last week's file.
    new, sample = (f"{name}-{date.today()}.csv" for name in ("new", "sample"))
    steps: dict[str, list[Any]] = {}
    if found.changed and found.groups:
        reason = "Label some texts of these groups, and give a new topic a class of its own."
        steps[reason] = [*label, "--output", new]
        steps["Teach the model those."] = ["teach", model, new, "--out", "next.onnx"]
        model, label = "next.onnx", [*label, "--labelled", new]
    reason = "To learn its accuracy on this traffic, label a few hundred texts, drawn at random."
    reason += " With --days, leave out the days before it was last taught." * was_taught
    steps[reason] = [*label, "--random", "--output", sample]
    if found.changed:
        steps["Calibrate the model on them."] = ["calibrate", model, sample, "--out", "next.onnx"]
    else:
        steps["Score the model on them."] = ["evaluate", model, sample]
    return [{"reason": reason, "command": command_line(*words)} for reason, words in steps.items()]
