"""Takes up new connections, as fast as they come.

uvloop accepts one for each turn of the loop. Under load a turn is long, so new callers, and probes
among them, would wait for seconds in the kernel's backlog.
"""

import asyncio
import socket
from collections.abc import Callable

_MOST_A_TURN = 256
_PAUSE_SECONDS = 0.1


class Acceptor:
    def __init__(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        self._listener, self._protocol = listener, protocol
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        # It doubles while callers are waiting. Starting at one shares them between the workers.
        self._quota = 1
        self._closed = False
        listener.setblocking(False)
        self._listen()

    def _listen(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(self._quota):
            try:
                connection, _address = self._listener.accept()
            except (BlockingIOError, ConnectionError):
                self._quota = 1
                return
            except OSError:  # out of file descriptors: let some connections end first
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._listen)
                return
            task = self._loop.create_task(self._open(connection))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
        self._quota = min(2 * self._quota, _MOST_A_TURN)

    async def _open(self, connection: socket.socket) -> None:
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.connect_accepted_socket(self._protocol, connection)
        except OSError:  # the caller has already left
            connection.close()

    # These two are how uvicorn stops a server.
    def close(self) -> None:
        self._closed = True
        self._loop.remove_reader(self._listener.fileno())

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._opening)
