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
    def create(cls, directory: Path, name: str = "lab") -> "Certificate":
        made = cls(directory / f"{name}.crt", directory / f"{name}.key")
        # An elliptic-curve key keeps handshakes, and so the recordings, small.
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        run("openssl", *request.split(), "-out", made.certificate, "-keyout", made.key)
        return made

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        context.num_tickets = 0
        return context

    def demanding_context(self) -> ssl.SSLContext:
        """A server that wants this certificate from its clients too, as etcd does."""
        context = self.server_context()
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.certificate)
        return context

    def presenting_context(self) -> ssl.SSLContext:
        """A client that shows this certificate, and trusts any."""
        context = client_context.__wrapped__()
        context.load_cert_chain(self.certificate, self.key)
        return context

    def trusting_context(self, newest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3) -> ssl.SSLContext:
        """A client that trusts only this certificate, under any name."""
        context = client_context.__wrapped__(newest)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.certificate)
        return context


@cache
def client_context(newest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3) -> ssl.SSLContext:
    """Trusts any certificate: the lab's servers answer to any name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = newest
    return context
