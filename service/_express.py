"""The fast path, for small calls to `POST /classify`, and for refusing large ones under overload.

For these, ASGI and a task for each request would cost more than the model does. So the steps of
the route are called directly. Each step runs over all the calls that are ready for it, since
Python is far faster in a short loop than along one long path.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Protocol

from attnserve._classify.job import Job
from attnserve._errors import AttnserveError
from attnserve.service._admission import queue_full
from attnserve.service._classify_routes import CLASSIFY, read_classify
from attnserve.service._exchange import Exchange, Headers
from attnserve.service._failures import error_response
from attnserve.service._lanes import Ticket
from attnserve.service._pipeline import Asked, finished
from attnserve.service._state import State

# Work on this much is not sliced: as a rule it takes about a millisecond.
_MOST_BODY_BYTES = 8192


class Connection(Protocol):
    def reply(self, status: int, headers: Headers, body: bytes) -> None: ...


class Call(Exchange):
    asked: Asked[bytes]
    job: Job

    def __init__(
        self, express: "Express", connection: Connection, headers: dict[bytes, bytes], shed: bool
    ) -> None:
        super().__init__(headers)
        self._express = express
        self.shed = shed  # it is large and the queue is full, so its body is only read and dropped
        self.connection: Connection | None = connection  # until it is answered
        self.uploading = True
        self.body = b""
        self.ticket: Ticket | None = None

    def receive(self, data: bytes) -> None:
        if not self.shed:
            self.body += data

    def end(self, verdict: AttnserveError) -> None:
        self._express.refuse(self, verdict)


class Express:
    def __init__(self, state: State) -> None:
        self._state, self._limits = state, state.settings.limits
        self._arrived: list[Call] = []
        self._inferred: list[Call] = []

    def open(self, connection: Connection, headers: dict[bytes, bytes]) -> Call | None:
        """A call to which the body is to be added, or None if it is for the application."""
        state, size = self._state, int(headers.get(b"content-length", 0))
        if not 0 < size <= self._limits.body_bytes or (
            state.settings.cors_origins and b"origin" in headers
        ):
            return None
        if (large := size > _MOST_BODY_BYTES) and state.admission.would_admit(size):
            return None
        if state.check_key:
            try:
                state.check_key(CLASSIFY, headers)
            except AttnserveError:  # the gateway refuses it, without waiting for its body
                return None
        call = Call(self, connection, headers, shed=large)
        state.in_flight[call] = None
        return call

    def arrive(self, call: Call) -> None:
        call.uploading = False
        if not self._arrived:
            asyncio.get_running_loop().call_soon(self._queue_all)
        self._arrived.append(call)

    def refuse(self, call: Call, error: Exception) -> None:
        if call.connection:
            response = error_response(error, call.id)
            self._reply(call, response.status_code, response.raw_headers, bytes(response.body))
            self._state.record([call], CLASSIFY, response.status_code)

    def _each(self, calls: list[Call], step: Callable[[Call], None]) -> None:
        for call in calls:
            try:
                if call.connection:
                    step(call)
            except Exception as error:  # it fails alone, as it would behind the gateway
                self.refuse(call, error)

    def _queue_all(self) -> None:
        calls, self._arrived = self._arrived, []
        for step in (self._validate, self._tokenise, self._queue):
            self._each(calls, step)

    def _validate(self, call: Call) -> None:
        if call.shed:
            raise queue_full()
        self._state.admission.admit(call, call.body)
        call.asked = read_classify(call.body, self._limits)

    def _tokenise(self, call: Call) -> None:
        asked = call.asked
        predictor = self._state.registry.get(asked.model)
        call.job = Job(predictor, asked.texts, asked.options, self._limits.tokens)

    def _queue(self, call: Call) -> None:
        job = call.job
        self._state.admission.hold(call, job.token_count)
        call.mark("read")
        call.ticket = self._state.batcher.submit(
            job.predictor, job.windows, job.token_count, partial(self._on_inferred, call)
        )

    def _on_inferred(self, call: Call) -> None:
        if not self._inferred:
            asyncio.get_running_loop().call_soon(self._answer_all)
        self._inferred.append(call)

    def _answer_all(self) -> None:
        calls, self._inferred = self._inferred, []
        self._each(calls, self._render)
        calls = [call for call in calls if call.connection]
        for call in calls:
            size = b"%d" % len(call.body)
            headers = [(b"content-type", b"application/json"), (b"content-length", size)]
            self._reply(call, 200, headers, call.body)
        # Afterwards, so that no caller waits for it.
        self._state.metrics.count_predictions([p for call in calls for p in call.job.predictions])
        self._state.record(calls, CLASSIFY, 200)

    def _render(self, call: Call) -> None:
        """Its reply takes the place of its body."""
        assert call.ticket
        outputs = call.ticket.collect(call)
        call.body = finished(call.asked.render(call.job, call.job.answers(outputs)))
        call.mark("render")

    def _reply(self, call: Call, status: int, headers: Headers, body: bytes) -> None:
        connection, call.connection = call.connection, None
        assert connection
        if call.ticket:
            call.ticket.drop()
        self._state.release(call)
        connection.reply(status, headers + call.stop_clock(), body)
