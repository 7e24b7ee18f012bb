"""What every route stands behind: the id, the key, the deadline, the error shape and the count."""

import asyncio
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attnserve.service._exchange import SCOPE_KEY, AsgiExchange
from attnserve.service._failures import error_response
from attnserve.service._state import State


class Gateway:
    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app, self._state = app, state

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        state = self._state
        exchange = scope[SCOPE_KEY] = AsgiExchange(scope, receive)

        def stamped(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                exchange.settle()
                message["headers"] = [*message["headers"], *exchange.stop_clock()]
                route = getattr(scope.get("route"), "path", "other")
                state.record([exchange], route, message["status"])
            return send(message)

        state.in_flight[exchange] = None
        try:
            if state.check_key:
                path = scope["path"].removeprefix(scope.get("root_path", ""))
                state.check_key(path, exchange.headers)
            await self._app(scope, receive, stamped)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if exchange.verdict is None or task is None or task.uncancel():
                raise
            await error_response(exchange.verdict, exchange.id)(scope, receive, stamped)
        except Exception as error:
            await error_response(error, exchange.id)(scope, receive, stamped)
        finally:
            exchange.settle()
            state.release(exchange)
            # These are cycles, through `receive` and the traceback, and would hold on to the body.
            del scope[SCOPE_KEY]
            exchange.verdict = None
