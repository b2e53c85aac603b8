"""A throwaway certificate, and TLS contexts that use it."""

import ssl
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.lab.tools import run


@dataclass(frozen=True)
class Certificate:
    certificate: Path
    key: Path

    @classmethod
    def create(cls, directory: Path) -> "Certificate":
        made = cls(directory / "lab.crt", directory / "lab.key")
        # An elliptic-curve key keeps handshakes, and so the recordings, small.
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=lab"
        run("openssl", *request.split(), "-out", made.certificate, "-keyout", made.key)
        return made

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        context.num_tickets = 0
        return context


@cache
def client_context(newest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3) -> ssl.SSLContext:
    """Trusts any certificate: the lab's servers answer to any name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = newest
    return context
