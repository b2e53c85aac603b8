"""One connect on an ordinary socket, and what the kernel will tell an unprivileged process about it."""

import errno
import socket
import struct
import sys
import time
from dataclasses import dataclass

from dialtrace.check.community_id import community_id
from dialtrace.check.targets import Target
from dialtrace.errors import DialtraceError
from dialtrace.flows.handshake import Answer, handshake_of
from dialtrace.flows.schema import EndReason, Handshake

_LINUX = sys.platform == "linux"
_RECVERR = {socket.AF_INET: (socket.IPPROTO_IP, 11), socket.AF_INET6: (socket.IPPROTO_IPV6, 25)}
_TCP_INFO = struct.Struct("68x I 28x I")  # tcpi_rtt and tcpi_total_retrans
_EXTENDED_ERROR = struct.Struct("4x B B B 9x")  # sock_extended_err: origin, type, code; then the sender
_ORIGIN_ICMP, _ORIGIN_ICMP6 = 2, 3

# Codes of "destination unreachable": RFC 792 and RFC 1812 5.2.7.1; RFC 4443 3.1.
_ICMP_ERRORS = {
    (_ORIGIN_ICMP, 3): {
        **dict.fromkeys((0, 6, 11), "net_unreachable"),
        **dict.fromkeys((1, 7, 12), "host_unreachable"),
        **dict.fromkeys((9, 10, 13), "prohibited"),
        3: "port_unreachable",
    },
    (_ORIGIN_ICMP6, 1): {
        0: "net_unreachable",
        3: "host_unreachable",
        4: "port_unreachable",
        **dict.fromkeys((1, 5, 6), "prohibited"),
    },
}
_NO_WAY_THERE = {errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EHOSTDOWN, errno.ENETDOWN}
_RESET_ONCE_CONNECTED = {errno.ECONNRESET, errno.EPIPE}
_END_REASONS = {
    Answer.NONE: EndReason.CLIENT_GAVE_UP,
    Answer.SYN_ACK: EndReason.CLIENT_FIN,
    Answer.RESET: EndReason.SERVER_RESET,
    Answer.UNREACHABLE: EndReason.ERROR,
    Answer.LOCAL_ERROR: EndReason.ERROR,
}

Row = dict[str, object]


@dataclass(frozen=True)
class _IcmpError:
    name: str
    sender: str


class Attempt:
    """Starts a connect without waiting. No byte of payload is ever sent."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._family = socket.AF_INET6 if ":" in target.address else socket.AF_INET
        try:
            self.socket = socket.socket(self._family)
        except OSError as error:
            raise DialtraceError(
                f"cannot open a socket to check {target.address}: {error.strerror}."
            ) from error
        self.socket.setblocking(False)
        if _LINUX:
            self.socket.setsockopt(*_RECVERR[self._family], True)
        self._start_us = time.time_ns() // 1000
        self.started_s = time.monotonic()
        self._at_once = self.socket.connect_ex((target.address, target.port))
        self._client_ip, self._client_port = self.socket.getsockname()[:2]

    @property
    def waiting(self) -> bool:
        return self._at_once == errno.EINPROGRESS

    def finish(self) -> Row:
        """The socket has become writable, or never had to wait."""
        error = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if self.waiting else self._at_once
        icmp = self._icmp_error() if error else None
        return self._close(self._answer(error, icmp), error, icmp)

    def give_up(self) -> Row:
        return self._close(Answer.NONE, 0, None)

    def interrupt(self) -> Row:
        """The check ends before this connect has had its time."""
        still_waiting = {"handshake": Handshake.PENDING, "end_reason": EndReason.OPEN, "end_time": None}
        return self.give_up() | still_waiting

    def _answer(self, error: int, icmp: _IcmpError | None) -> Answer:
        if not error or error in _RESET_ONCE_CONNECTED:
            return Answer.SYN_ACK
        if icmp or error in _NO_WAY_THERE:
            return Answer.UNREACHABLE
        if error == errno.ECONNREFUSED:
            return Answer.RESET
        if error == errno.ETIMEDOUT:
            return Answer.NONE
        # Once a SYN has left, only an ICMP error can bring any other errno.
        return Answer.UNREACHABLE if self.waiting else Answer.LOCAL_ERROR

    def _close(self, answer: Answer, error: int, icmp: _IcmpError | None) -> Row:
        waited_us = round((time.monotonic() - self.started_s) * 1e6)
        rtt_us, retries = None, None
        with self.socket:
            if _LINUX:
                info = self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
                rtt_us, retries = _TCP_INFO.unpack(info) if len(info) == _TCP_INFO.size else (None, None)
        connected = answer is Answer.SYN_ACK
        # The kernel's own sample leaves out the time that this process took to wake.
        connect_us = rtt_us if rtt_us and not retries else waited_us
        return {
            "client_ip": self._client_ip,
            "client_port": self._client_port,
            "server_ip": self._target.address,
            "server_port": self._target.port,
            "start_time": self._start_us,
            "end_time": self._start_us + waited_us,
            "last_activity": self._start_us + waited_us,
            "handshake": handshake_of(answer, waited_us),
            "end_reason": EndReason.SERVER_RESET if connected and error else _END_REASONS[answer],
            "errno": errno.errorcode.get(error),
            "connect_us": connect_us if connected else None,
            "syn_retries": retries,
            "handshake_acked": True if connected else None,
            "client_bytes": 0,
            "community_id": community_id(self._client_ip, self._client_port, self._target),
            "direction": "local" if self._client_ip == self._target.address else "outbound",
            "icmp_error": icmp and icmp.name,
            "icmp_from": icmp and icmp.sender,
        }

    def _icmp_error(self) -> _IcmpError | None:
        """errno cannot tell a firewall from a dead host, or from a closed port. Since Linux 5.8 this can."""
        if not _LINUX:
            return None
        try:
            _, ancillary, _, _ = self.socket.recvmsg(1, 512, socket.MSG_ERRQUEUE)
        except OSError:
            return None
        for _, _, data in ancillary:
            origin, kind, code = _EXTENDED_ERROR.unpack_from(data)
            if origin in (_ORIGIN_ICMP, _ORIGIN_ICMP6):
                sockaddr = data[_EXTENDED_ERROR.size :]
                packed = sockaddr[4:8] if self._family == socket.AF_INET else sockaddr[8:24]
                name = _ICMP_ERRORS.get((origin, kind), {}).get(code, "other_unreachable")
                return _IcmpError(name, socket.inet_ntop(self._family, packed))
        return None
