"""Whether OpenTelemetry's standard variables ask for traces. If not, nothing of it is loaded."""

import logging
import os

from fastapi import FastAPI

from attnserve.service._logs import log


def add_tracing(app: FastAPI) -> None:
    if not (exporters := _exporters()):
        return
    try:
        from attnserve.service._http.spans import (  # late: it needs the extra
            TracingMiddleware,
            provider_for,
        )

        app.add_middleware(TracingMiddleware, provider=provider_for(exporters))
    except (ImportError, LookupError, ValueError) as error:
        # No error, since a cluster may set these variables in every pod.
        fix = " Install attnserve's `otel` extra." * isinstance(error, ImportError)
        message = f"The OTEL_ variables ask for traces, but none are sent: {error}.{fix}"
        log(logging.WARNING, "no_tracing", message)


def _exporters() -> list[str]:
    """By the names of their entry points."""

    def variable(*names: str) -> str:
        values = (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)
        return next(filter(None, values), "")

    if variable("SDK_DISABLED") == "true":
        return []
    usual = "otlp" if variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT") else ""
    protocol = variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    names = map(str.strip, (variable("TRACES_EXPORTER") or usual).split(","))
    return [otlp if name == "otlp" else name for name in names if name not in ("", "none")]
