"""Real TCP and TLS servers, run in threads, and the little HTTP that they speak."""

import re
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

Handler = Callable[[socket.socket], None]

_END_OF_HEAD = b"\r\n\r\n"


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def fetch(connection: socket.socket, reply_bytes: int = 64, request_bytes: int = 0) -> None:
    """Send a request with a body of one size, and read the whole of a reply of another."""
    head = f"GET /{reply_bytes} HTTP/1.1\r\ncontent-length: {request_bytes}\r\n\r\n"
    connection.sendall(head.encode() + bytes(request_bytes))
    _read_message(connection)


def answer_requests(connection: socket.socket, status: Callable[[bytes], int] = lambda head: 200) -> None:
    """Answer `GET /N` with N bytes until the client closes."""
    while True:
        head = _read_message(connection)
        asked = re.match(rb"GET /(\d+) ", head)
        size = int(asked[1]) if asked else 0
        reply = f"HTTP/1.1 {status(head)} \r\ncontent-length: {size}\r\n\r\n"
        connection.sendall(reply.encode() + bytes(size))


def tunnel(connection: socket.socket, host: str, port: int) -> None:
    """Ask the proxy at the other end for a tunnel, as Go's HTTP client does."""
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    if _read_message(connection).split()[1] != b"200":
        raise ConnectionError("the proxy gave no tunnel")


def reset(connection: socket.socket) -> None:
    """Close with a RST instead of a FIN."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def say_goodbye(connection: socket.socket) -> None:
    """Close as Go's TLS does: a close alert, then the FIN, with no wait for the peer's alert."""
    if isinstance(connection, ssl.SSLSocket):
        with suppress(OSError, ValueError):
            connection.setblocking(False)
            connection.unwrap()
    connection.close()


def _read_message(connection: socket.socket) -> bytes:
    received = b""
    while _END_OF_HEAD not in received:
        received += _receive(connection)
    head, _, body = received.partition(_END_OF_HEAD)
    length = re.search(rb"content-length: (\d+)", head)
    missing = int(length[1]) - len(body) if length else 0
    while missing > 0:
        missing -= len(_receive(connection))
    return head


def _receive(connection: socket.socket) -> bytes:
    received = connection.recv(65536)
    if not received:
        raise ConnectionError("the peer closed the connection")
    return received


class Server:
    """Gives each connection to the handler, on a thread of its own, and closes it afterwards."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None, handler: Handler) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener, self._tls, self._handler = listener, tls, handler
        self._connections: set[socket.socket] = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self) -> None:
        """Stop listening, so that connects are refused, and close what is open."""
        hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        for connection in self._connections.copy():
            hang_up(connection)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception) -> None:
        self.stop()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._converse, args=[connection], daemon=True).start()

    def _converse(self, connection: socket.socket) -> None:
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(
                    connection, server_side=True, do_handshake_on_connect=False
                )
            self._connections.add(connection)
            if isinstance(connection, ssl.SSLSocket):
                connection.do_handshake()
            self._handler(connection)
        except OSError:
            pass  # Clients that vanish, reset or fail their handshake are the lab's daily bread.
        finally:
            self._connections.discard(connection)
            connection.close()


def hang_up(connection: socket.socket) -> None:
    # Unlike close, shutdown wakes a thread that is blocked on the socket. SSLSocket's own would
    # pull the TLS state from under that thread.
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
