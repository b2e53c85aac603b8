"""The stages after the connect: a TLS handshake, and one request for the server's health.

No credential is sent and nothing that comes back is trusted, so the certificate is read, not verified.
"""

import fcntl
import re
import socket
import ssl
import termios
import time
from contextlib import suppress
from functools import cache

from dialtrace.check.targets import Target
from dialtrace.cluster.model import Role
from dialtrace.flows.checked import MARK_SNI, CheckStage
from dialtrace.flows.schema import EndReason
from dialtrace.text import endpoint, moment

_MOST_ANSWER_BYTES = 16_384
_MOST_REASONS = 3
_STATUS = re.compile(rb"HTTP/\d\.\d (\d{3})")
_LENGTH = re.compile(rb"(?im)^content-length: *(\d{1,9})\r$")
_FAILING = re.compile(rb"(?m)^\[-\]([\w/-]{1,60})")  # how Kubernetes and etcd list what is not ready
_ALERT = re.compile(r"_ALERT_(\w+)")
_CERTIFICATE_ALERTS = ("certificate_required", "bad_certificate", "unknown_ca", "handshake_failure")
# A server that has sent this much has sent its certificate. A HelloRetryRequest is under 100 bytes.
_CERTIFICATE_FLIGHT_BYTES = 300


@cache
def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _now_us() -> int:
    return time.time_ns() // 1000


def _expiry_us(certificate: bytes | None) -> int | None:
    from cryptography import x509

    try:
        return round(x509.load_der_x509_certificate(certificate or b"").not_valid_after_utc.timestamp() * 1e6)
    except (ValueError, x509.InvalidVersion):
        return None


class Conversation:
    """Speaks first, on a connected socket that does not block."""

    def __init__(self, connection: socket.socket, target: Target, *, cleartext: bool) -> None:
        self.stage = CheckStage.TLS
        self.is_over = self.failed = self.try_cleartext = False
        self.said = ""
        self._connection, self._target = connection, target
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None
        self._answer = b""
        self._sent_bytes = self._received_bytes = self._unanswered_bytes = 0
        self._began_us = self._asked_us = _now_us()
        self._columns: dict[str, object] = {"end_reason": EndReason.CLIENT_FIN}
        if cleartext:
            self._ask()
        else:
            sni = MARK_SNI if target.role is Role.ETCD and not target.name else target.name
            sni = sni and sni.removesuffix(".")
            self._tls = _context().wrap_bio(self._incoming, self._outgoing, server_hostname=sni)
            self._columns |= {
                "protocol": "tls",
                "sni": sni,
                "tls": "client_hello",
                "tls_hello_time": _now_us(),
            }
            self._advance(self._tls)

    def receive(self) -> None:
        try:
            received = self._connection.recv(_MOST_ANSWER_BYTES)
        except BlockingIOError:
            return
        except OSError:
            return self._hung_up(EndReason.SERVER_RESET)
        if not received:
            return self._hung_up(EndReason.SERVER_FIN)
        self._columns.setdefault("first_byte_us", _now_us() - self._began_us)
        self._columns["server_data_time"] = _now_us()
        self._received_bytes += len(received)
        if self._tls:
            self._incoming.write(received)
            self._advance(self._tls)
        else:
            self._read(received)

    def give_up(self) -> None:
        if self._judge_answer():
            return
        if self._is_acknowledged():
            self._columns |= {
                "unanswered_time": self._asked_us,
                "unanswered_us": _now_us() - self._asked_us,
                "unanswered_bytes": self._unanswered_bytes,
            }
        self._end("no answer", failed=True)

    def _is_acknowledged(self) -> bool:
        """Whether the server's kernel has all that was sent, which clears the path."""
        try:
            return not any(fcntl.ioctl(self._connection, termios.TIOCOUTQ, bytes(4)))
        except OSError:  # only Linux tells
            return False

    def columns(self) -> dict[str, object]:
        sizes = {"client_bytes": self._sent_bytes, "server_bytes": self._received_bytes}
        return self._columns | sizes | dict.fromkeys(("end_time", "last_activity"), _now_us())

    def _advance(self, tls: ssl.SSLObject) -> None:
        try:
            if self.stage is CheckStage.TLS:
                tls.do_handshake()
                self._established(tls)
            while not self.is_over:
                if plain := tls.read(_MOST_ANSWER_BYTES):
                    self._read(plain)
                else:
                    self._hung_up(EndReason.SERVER_FIN)
            tls.unwrap()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            if not self.is_over:
                return self._refused(error)
        self._send(self._outgoing.read())

    def _established(self, tls: ssl.SSLObject) -> None:
        expiry_us = _expiry_us(tls.getpeercert(binary_form=True))
        self._columns |= {"tls": "established", "certificate_expiry": expiry_us}
        # A kubelet never renews the certificate that it signed itself, and by default nobody verifies it.
        if expiry_us is not None and expiry_us < _now_us() and self._target.role is not Role.KUBELET:
            self._end(f"the certificate expired on {moment(expiry_us):%Y-%m-%d}", failed=True)
        elif self._target.health_path:
            self._ask()
        else:
            self._end("TLS works")

    def _ask(self) -> None:
        self.stage = CheckStage.READYZ
        target = self._target
        host = endpoint((target.name or target.address).encode("idna").decode(), target.port)
        request = f"GET {target.health_path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: dialtrace-check\r\n\r\n"
        if self._tls:
            self._tls.write(request.encode())
        else:
            self._send(request.encode())

    def _send(self, data: bytes) -> None:
        if not data:
            return
        # A few hundred bytes fit any socket's buffer. If the server has gone, the next read says how.
        with suppress(OSError):
            self._connection.send(data)
        self._sent_bytes += len(data)
        if not self.is_over:
            self._unanswered_bytes = len(data)
            self._columns["client_data_time"] = self._asked_us = _now_us()

    def _read(self, plain: bytes) -> None:
        self._answer += plain
        head, ended, body = self._answer.partition(b"\r\n\r\n")
        length = _LENGTH.search(head + b"\r")
        is_whole = ended and (not length or len(body) >= int(length[1]))
        if (is_whole or len(self._answer) >= _MOST_ANSWER_BYTES) and not self._judge_answer():
            self._end("the answer is not HTTP", failed=True)

    def _judge_answer(self) -> bool:
        """Whether a status has come. Any but a server's error is an answer."""
        if not (match := _STATUS.match(self._answer)):
            return False
        self._columns["http_status"] = status = int(match[1])
        reasons = b", ".join(_FAILING.findall(self._answer)[:_MOST_REASONS]).decode()
        said = f"{self._target.health_path} gave {status}" + (f" ({reasons})" if reasons else "")
        self._end(said, failed=status >= 500)
        return True

    def _refused(self, error: ssl.SSLError) -> None:
        reason = error.reason or "unknown error"
        alert = (match := _ALERT.search(reason)) and match[1].lower()
        if alert in _CERTIFICATE_ALERTS and self._received_bytes > _CERTIFICATE_FLIGHT_BYTES:
            self._columns["tls"] = "established"
            return self._end("asks for a client certificate")
        if alert:
            self._columns |= {"tls_alert": alert, "tls_alert_side": "server"}
            return self._end(f"alert {alert}", failed=True)
        not_tls = reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
        self._end("the answer is not TLS" if not_tls else reason.lower().replace("_", " "), failed=True)
        self._doubt_tls()

    def _hung_up(self, how: EndReason) -> None:
        if not self._judge_answer():
            self._columns["end_reason"] = how
            self._end(f"{'closed' if how is EndReason.SERVER_FIN else 'reset'} with no answer", failed=True)
            self._doubt_tls()

    def _doubt_tls(self) -> None:
        """etcd may run without TLS."""
        self.try_cleartext = self._target.role is Role.ETCD and self.stage is CheckStage.TLS

    def _end(self, said: str, *, failed: bool = False) -> None:
        self.is_over, self.said, self.failed = True, said, failed
