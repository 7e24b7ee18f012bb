"""Importing this sets the variables that ONNX Runtime and FastAPI read when they are imported."""

import os
from importlib.metadata import entry_points

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# A cluster may name propagators in every pod, and one that is not installed would be an error.
if _wanted := os.environ.get("OTEL_PROPAGATORS"):
    _installed = {*entry_points(group="opentelemetry_propagator").names, "none"}
    _usable = [name for name in map(str.strip, _wanted.split(",")) if name in _installed]
    os.environ["OTEL_PROPAGATORS"] = ",".join(_usable) or "tracecontext,baggage"
