"""Serve /metrics and /healthz."""

import socket
import socketserver
import sys
import threading
from http import HTTPStatus
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from dialtrace.errors import DialtraceError
from dialtrace.metrics.collector import TraceMetrics
from dialtrace.text import endpoint

# The port is open to the node's network, so clients that hang about must not pile up threads.
MOST_CLIENTS = 32
_CLIENT_TIMEOUT_S = 5.0


class MetricsServer(socketserver.ThreadingTCPServer):
    """Listens at once, so that a bad address is the first thing to fail. Answers from `start` on."""

    # Not http.server's, which looks its own name up in DNS, and that may be what is down.
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MOST_CLIENTS

    def __init__(self, host: str, port: int) -> None:
        self.registry = CollectorRegistry()
        self.metrics: TraceMetrics | None = None
        self._clients = threading.BoundedSemaphore(MOST_CLIENTS)
        try:
            if host:
                self.address_family, _, _, _, address = socket.getaddrinfo(
                    host, port, type=socket.SOCK_STREAM
                )[0]
            elif socket.has_dualstack_ipv6():
                self.address_family, address = socket.AF_INET6, ("::", port)
            else:
                address = ("0.0.0.0", port)
            super().__init__(address, _Handler)  # type: ignore[arg-type]
        except (OSError, UnicodeError) as error:
            raise DialtraceError(
                f"cannot serve metrics on {endpoint(host, port)}: {getattr(error, 'strerror', error)}. "
                "Give --metrics an address of this host and a free port."
            ) from error

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        super().server_bind()

    def start(self, metrics: TraceMetrics) -> None:
        self.registry.register(metrics)
        ProcessCollector(registry=self.registry)
        self.metrics = metrics
        threading.Thread(target=self.serve_forever, name="metrics", daemon=True).start()

    def server_close(self) -> None:
        if self.metrics:
            self.shutdown()
        super().server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._clients.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._clients.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that went away is not news
            super().handle_error(request, client_address)


class _Handler(MetricsHandler):
    server: MetricsServer
    timeout = _CLIENT_TIMEOUT_S

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self.registry = self.server.registry
            super().do_GET()
        elif path != "/healthz":
            self._answer(HTTPStatus.NOT_FOUND, "try /metrics or /healthz")
        elif self.server.metrics and self.server.metrics.healthy():
            self._answer(HTTPStatus.OK, "ok")
        else:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, "the tracer has stopped making progress")

    def _answer(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())
