"""One try at a target on an ordinary socket, and what the kernel tells an unprivileged process about it."""

import errno
import selectors
import socket
import struct
import sys
import time
from dataclasses import dataclass

from dialtrace.check.community_id import community_id
from dialtrace.check.conversation import Conversation
from dialtrace.check.targets import Target
from dialtrace.errors import DialtraceError
from dialtrace.flows.checked import CheckStage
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


@dataclass(frozen=True)
class AttemptResult:
    row: Row
    failed_stage: CheckStage | None = None
    said: str = ""  # why it failed, or how the last stage was answered
    cut_short: bool = False  # by the user
    try_cleartext: bool = False


class Attempt:
    """Goes through the stages without ever waiting. Call `step` whenever the socket is ready for `awaits`."""

    def __init__(self, target: Target, *, cleartext: bool = False) -> None:
        self._target = target
        self._cleartext = cleartext
        self._family = socket.AF_INET6 if ":" in target.address else socket.AF_INET
        try:
            self.socket = socket.socket(self._family)
        except OSError as error:
            raise DialtraceError(
                f"cannot open a socket to check {target.address}: {error.strerror}."
            ) from error
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if _LINUX:
            self.socket.setsockopt(*_RECVERR[self._family], True)
        self._start_us = time.time_ns() // 1000
        self._started_s = self.stage_began_s = time.monotonic()
        self._at_once = self.socket.connect_ex((target.address, target.port))
        self._client_ip, self._client_port = self.socket.getsockname()[:2]
        self._row: Row = {}
        self._conversation: Conversation | None = None

    @property
    def waiting(self) -> bool:
        return self._at_once == errno.EINPROGRESS

    @property
    def awaits(self) -> int:
        return selectors.EVENT_READ if self._conversation else selectors.EVENT_WRITE

    def step(self) -> AttemptResult | None:
        """The result, once there is one. The caller closes the socket."""
        if self._conversation is None:
            return self._connected()
        stage = self._conversation.stage
        self._conversation.receive()
        if self._conversation.stage is not stage:
            self.stage_began_s = time.monotonic()
        return self._concluded(self._conversation) if self._conversation.is_over else None

    def give_up(self) -> AttemptResult:
        if self._conversation is None:
            return _connect_result(self._connect_row(Answer.NONE, 0, None))
        self._conversation.give_up()
        return self._concluded(self._conversation)

    def interrupt(self) -> AttemptResult:
        """The check ends before this stage has had its time."""
        row = self._row or self._connect_row(Answer.NONE, 0, None) | {"handshake": Handshake.PENDING}
        return AttemptResult(row | {"end_reason": EndReason.OPEN, "end_time": None}, cut_short=True)

    def _connected(self) -> AttemptResult | None:
        error = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if self.waiting else self._at_once
        icmp = self._icmp_error() if error else None
        answer = self._answer(error, icmp)
        self._row = self._connect_row(answer, error, icmp)
        if answer is not Answer.SYN_ACK or not self._target.speaks_tls:
            return _connect_result(self._row)
        self._conversation = Conversation(self.socket, self._target, cleartext=self._cleartext)
        self.stage_began_s = time.monotonic()
        return None

    def _concluded(self, conversation: Conversation) -> AttemptResult:
        row = self._row | conversation.columns()
        failed_stage = conversation.stage if conversation.failed else None
        return AttemptResult(
            row | {"failed_stage": failed_stage},
            failed_stage,
            conversation.said,
            try_cleartext=conversation.try_cleartext,
        )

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

    def _connect_row(self, answer: Answer, error: int, icmp: _IcmpError | None) -> Row:
        waited_us = round((time.monotonic() - self._started_s) * 1e6)
        rtt_us, retries = None, None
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
            "rtt_us": rtt_us if connected and not retries else None,
            "rtt_min_us": rtt_us if connected and not retries else None,
            "syn_retries": retries,
            "server_name": self._target.name,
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


def _connect_result(row: Row) -> AttemptResult:
    if row["handshake"] is Handshake.CONNECTED:
        return AttemptResult(row)
    if row["icmp_error"]:
        said = f"ICMP {str(row['icmp_error']).replace('_', ' ')} from {row['icmp_from']}"
    else:
        plain = {Handshake.TIMEOUT: "no answer", Handshake.REFUSED: "refused"}
        said = plain.get(Handshake(str(row["handshake"]))) or str(row["errno"])
    return AttemptResult(row | {"failed_stage": CheckStage.CONNECT}, CheckStage.CONNECT, said)
