"""HTTP as bytes on a socket, for what a client library would never send."""

import json
import socket
from contextlib import contextmanager

import httpx


@contextmanager
def raw(server, content=b""):
    with socket.create_connection(("127.0.0.1", server.base_url.port), 20) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(content)
        yield connection


def raw_post(text, *headers, missing=0, path="/classify", version="1.1"):
    body = json.dumps({"text": text})
    head = [f"POST {path} HTTP/{version}", "Host: localhost", *headers]
    head.append(f"Content-Length: {len(body) + missing}")
    return "\r\n".join([*head, "", body]).encode()


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def replies(connection):
    """Each reply in turn, until the server closes the connection."""
    with connection.makefile("rb") as stream:
        while line := stream.readline():
            lines = iter(stream.readline, b"\r\n")
            headers = httpx.Headers([header.strip().split(b": ", 1) for header in lines])
            content = stream.read(int(headers.get("content-length", 0)))
            yield httpx.Response(int(line.split()[1]), headers=headers, content=content)
