"""The log: one JSON object a line, or words on a terminal. It never holds a text or a key."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from time import monotonic
from types import TracebackType

import onnxruntime

from attnserve._text.escaping import printable

# Of the request that is being answered, if it is traced.
TRACE_ID: ContextVar[str | None] = ContextVar("trace_id", default=None)

_logger = logging.getLogger("attnserve")
_warned_at: dict[str, float] = {}


def log(level: int, event: str, message: str, **fields: object) -> None:
    if trace_id := TRACE_ID.get():
        message, fields["trace_id"] = f"{message} (trace {trace_id})", trace_id
    _logger.log(level, message, extra={"fields": {"event": event, **fields}})


def warn_seldom(event: str, message: str) -> None:
    """Of what may happen to every request: each message once a minute at most."""
    now = monotonic()
    for old in [x for x, when in _warned_at.items() if when < now - 60]:
        del _warned_at[old]
    if message not in _warned_at:
        _warned_at[message] = now
        log(logging.WARNING, event, message)


def log_request(route: str, status: int, seconds: float, request_id: str) -> None:
    spent = round(1000 * seconds, 2)
    fields = {"route": route, "status": status, "milliseconds": spent, "request_id": request_id}
    log(logging.INFO, "request", f"{route} {status} in {spent} ms, request {request_id}", **fields)


def stack_of(error: BaseException, trace: TracebackType | None) -> list[str]:
    """An error's type and stack. Its message is left out, since it could quote a user's text."""
    frames = traceback.extract_tb(trace)
    return [type(error).__name__, *(f"{f.filename}:{f.lineno} {f.name}" for f in frames)]


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"event": record.name, **getattr(record, "fields", {})}
        if record.exc_info and record.exc_info[1]:
            fields["stack"] = stack_of(record.exc_info[1], record.exc_info[2])
        if sys.stderr.isatty():
            level = f"{record.levelname.title()}: " * (record.levelno > logging.INFO)
            return "\n  ".join(
                map(printable, [level + record.getMessage(), *fields.get("stack", [])])
            )
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
        }
        return json.dumps(head | fields)


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _logger.setLevel(logging.INFO)
    # Its own lines are raw and coloured. Whatever fails there is raised too, and logged by us.
    onnxruntime.set_default_logger_severity(4)
