"""The one error shape, and the one table from an error's code to its status."""

import logging
import uuid
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from attnserve._errors import AttnserveError

_log = logging.getLogger("attnserve")

STATUS_OF = {
    "malformed_body": 400,
    "unauthorized": 401,
    "unknown_model": 404,
    "unknown_route": 404,
    "wrong_method": 405,
    "body_too_large": 413,
    "text_too_long": 413,
    "too_many_texts": 413,
    "too_many_tokens": 413,
    "too_long_to_explain": 413,
    "blank_text": 422,
    "no_matrices": 422,
    "invalid_field": 422,
    "unknown_field": 422,
    "unknown_label": 422,
    "queue_full": 429,
    "internal_error": 500,
    "not_ready": 503,
}
_HEADERS_OF = {"queue_full": {"Retry-After": "1"}, "unauthorized": {"WWW-Authenticate": "Bearer"}}


def _error_response(message: str, code: str) -> Response:
    return JSONResponse({"error": message, "code": code}, STATUS_OF[code], _HEADERS_OF.get(code))


async def _respond(request: Request, error: Exception) -> Response:
    if isinstance(error, AttnserveError):
        return _error_response(str(error), error.code)
    if isinstance(error, ClientDisconnect):
        return _error_response("The connection closed before the reply.", "malformed_body")
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.NOT_FOUND:
        return _error_response("There is no such route. /docs lists them.", "unknown_route")
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        allowed = (error.headers or {}).get("Allow", "GET")
        response = _error_response(f"This route takes only {allowed}.", "wrong_method")
        response.headers["Allow"] = allowed
        return response
    request_id = uuid.uuid4().hex
    _log.error("request %s failed", request_id, exc_info=error)
    response = _error_response(
        f"The server failed. Its log has the cause, under request {request_id}.", "internal_error"
    )
    response.headers["X-Request-ID"] = request_id
    return response


def add_error_handlers(app: FastAPI) -> None:
    for kind in (AttnserveError, ClientDisconnect, HTTPException, Exception):
        app.add_exception_handler(kind, _respond)
