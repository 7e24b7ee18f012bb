"""The one error shape, and the one table from an error's code to its status."""

import logging
from http import HTTPStatus

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response

from attnserve._errors import AttnserveError
from attnserve.service._engine.health import InferenceError
from attnserve.service._logs import log, whereabouts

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
    "no_matrices": 422,
    "invalid_field": 422,
    "unknown_field": 422,
    "unknown_label": 422,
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


def _coded_response(message: str, code: str) -> Response:
    body = orjson.dumps({"error": message, "code": code})
    return Response(body, STATUS_OF[code], _HEADERS_OF.get(code), "application/json")


def error_response(error: Exception, raw_id: bytes) -> Response:
    # Its frames hold a whole request, and often the error itself, which would be a cycle.
    frames, error.__traceback__ = error.__traceback__, None
    if isinstance(error, AttnserveError) and error.code in STATUS_OF:
        return _coded_response(str(error), error.code)
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.NOT_FOUND:
        return _coded_response("There is no such route. /docs lists them.", "unknown_route")
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        allowed = (error.headers or {}).get("Allow", "GET")
        response = _coded_response(f"This route takes only {allowed}.", "wrong_method")
        response.headers["Allow"] = allowed
        return response
    request_id = raw_id.decode()
    cause = str(error) if isinstance(error, InferenceError) else type(error).__name__
    message = f"Request {request_id} failed: {cause}"
    stack = whereabouts(error, frames)
    log(logging.ERROR, "request_failed", message, request_id=request_id, stack=stack)
    return _coded_response(
        f"The server failed. Its log has the cause, under request {request_id}.", "internal_error"
    )
