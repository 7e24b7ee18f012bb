"""The one error shape, and the one table from an error's code to its status."""

import logging
from http import HTTPStatus

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response

from attnserve._errors import AttnserveError
from attnserve.service._engine.health import InferenceError
from attnserve.service._logs import log, stack_of

STATUS_OF = {
    "malformed_body": 400,
    "unauthorized": 401,
    "unknown_model": 404,
    "unknown_route": 404,
    "wrong_method": 405,
    "slow_upload": 408,
    "body_too_large": 413,
    "text_too_long": 413,
    "too_many_texts": 413,
    "too_many_tokens": 413,
    "too_long_to_explain": 413,
    "too_much_work": 413,
    "blank_text": 422,
    "no_examples": 422,
    "no_matrices": 422,
    "invalid_field": 422,
    "unknown_field": 422,
    "unknown_label": 422,
    "unknown_question": 422,
    "queue_full": 429,
    "client_left": 499,  # nginx's number for it. Only the metrics and the log ever see it.
    "internal_error": 500,
    "not_ready": 503,
    "deadline_passed": 504,
}
_HEADERS_OF = {
    "queue_full": {"Retry-After": "1"},
    "slow_upload": {"Connection": "close"},
    "unauthorized": {"WWW-Authenticate": "Bearer"},
}


def _error_type(status: int) -> str:
    """As text-embeddings-inference names the kinds."""
    usual = "Backend" if status >= 500 else "Validation"
    return {429: "Overloaded", 503: "Unhealthy"}.get(status, usual)


def error_response(error: Exception, raw_id: bytes, path: str) -> Response:
    message, code = _described(error, raw_id)
    body, headers = {"error": message, "code": code}, _HEADERS_OF.get(code)
    if path == "/predict":
        body["error_type"] = _error_type(STATUS_OF[code])
    if isinstance(error, HTTPException):
        headers = dict(error.headers or {})
    return Response(orjson.dumps(body), STATUS_OF[code], headers, "application/json")


def _described(error: Exception, raw_id: bytes) -> tuple[str, str]:
    """Its message and code."""
    # Its frames hold a whole request, and often the error itself, which would be a cycle.
    frames, error.__traceback__ = error.__traceback__, None
    if isinstance(error, AttnserveError) and error.code in STATUS_OF:
        return str(error), error.code
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.NOT_FOUND:
        return "There is no such route. /docs lists them.", "unknown_route"
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        return f"This route takes only {(error.headers or {}).get('Allow', 'GET')}.", "wrong_method"
    request_id = raw_id.decode()
    cause = str(error) if isinstance(error, InferenceError) else type(error).__name__
    message = f"Request {request_id} failed: {cause}"
    stack = stack_of(error, frames)
    log(logging.ERROR, "request_failed", message, request_id=request_id, stack=stack)
    message = f"The server failed. Its log has the cause, under request {request_id}."
    return message, "internal_error"
