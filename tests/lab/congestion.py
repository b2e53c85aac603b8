"""A slow link without netem: a token bucket, and cross traffic that keeps a queue standing in it."""

import socket
import threading
from typing import TYPE_CHECKING

from tests.lab.traffic import family_of

if TYPE_CHECKING:
    from tests.lab.host import Host

_DATAGRAM = bytes(1400)
_DISCARD_PORT = 9
# A sender blocks with about 14 datagrams in the queue and wakes at half of that, so none is lost.
_SEND_BUFFER_BYTES = 16_000
_QUEUED_BITS = 11 * 8 * len(_DATAGRAM)


class Congestion:
    def __init__(self, host: "Host", toward: str, delay_ms: int) -> None:
        self._over = threading.Event()
        bucket = f"tbf rate {_QUEUED_BITS // delay_ms}kbit burst 1600 limit 1000000"
        host.run("tc", "qdisc", "add", "dev", host.nic, "root", *bucket.split())
        with host.entered():
            self._socket = socket.socket(family_of(toward), socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        self._sender = threading.Thread(target=self._fill, args=[toward], daemon=True)
        self._sender.start()

    def _fill(self, toward: str) -> None:
        while not self._over.is_set():
            self._socket.sendto(_DATAGRAM, (toward, _DISCARD_PORT))

    def stop(self) -> None:
        """The queue drains, and what is left of the bucket delays a few packets little."""
        self._over.set()
        self._sender.join()
        self._socket.close()

    def __enter__(self) -> "Congestion":
        return self

    def __exit__(self, *exception) -> None:
        self.stop()
