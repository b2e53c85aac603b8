"""The stages after the connect, against real TLS servers on the loopback."""

import socket
import ssl
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from dialtrace.check.rounds import Check, Pace
from dialtrace.check.targets import Target
from dialtrace.cluster.model import Cluster, Role
from dialtrace.cluster.names import Names
from dialtrace.pipeline import diagnose_ticks, prepare
from dialtrace.report.targets import as_report
from tests.lab.tls import Certificate
from tests.lab.traffic import Server, answer_requests, reset


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate.create(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def expired(certificate, tmp_path):
    key = serialization.load_pem_private_key(certificate.key.read_bytes(), None)
    name = x509.Name.from_rfc4514_string("CN=old")
    made = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(2019, 3, 1), datetime(2020, 3, 1)
    )
    path = tmp_path / "old.crt"
    path.write_bytes(made.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    return Certificate(path, certificate.key)


class Checked:
    def __init__(self, tls, handler=answer_requests, role=Role.KAS, timeout_s=10):
        with ExitStack() as stack:
            server = stack.enter_context(Server(socket.create_server(("127.0.0.1", 0)), tls, handler))
            check = Check([Target("127.0.0.1", server.port, role)], Pace(3, 0.01, timeout_s, 1000))
            ticks = list(prepare(check.ticks(), Cluster(), named_ports=frozenset({server.port})))
        (self.tally,) = check.tallies
        self.rows = pa.concat_tables(tick.final for tick in ticks).to_pylist()
        self.diagnosis = diagnose_ticks(iter(ticks), Cluster())
        self.text = " ".join(as_report(self.diagnosis, check.tallies, Names(Cluster()), "text", 80).split())
        self.faults = [finding.id for finding in self.diagnosis.findings if finding.severity == "fault"]


def saying(answer: bytes, heard=None):
    def handler(connection):
        request = connection.recv(4096)
        if heard is not None:
            heard.append(request)
        connection.sendall(answer)

    return handler


def never_answer(connection):
    while connection.recv(4096):
        pass


@pytest.mark.parametrize("status", [200, 401, 403, 404])
def test_any_status_but_a_servers_error_is_an_answer_even_from_an_unknown_ca(certificate, status):
    heard = []
    checked = Checked(certificate.server_context(), saying(b"HTTP/1.1 %d \r\n\r\n" % status, heard))
    assert (checked.diagnosis.verdict, checked.tally.worked) == ("healthy", 3)
    assert f"3 of 3 worked: /readyz gave {status}" in checked.text
    assert f"certificate expires {datetime.now(UTC) + timedelta(days=2):%Y-%m}" in checked.text
    first, *headers = heard[0].decode().strip().split("\r\n")
    assert (first, [each.split(":")[0] for each in headers]) == (
        "GET /readyz HTTP/1.1",
        ["Host", "User-Agent"],
    )


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_demand_for_a_client_certificate_is_an_answer(certificate, version):
    demanding = certificate.demanding_context()
    demanding.maximum_version = version
    checked = Checked(demanding, role=Role.ETCD)
    assert checked.diagnosis.verdict == "healthy"
    assert "3 of 3 worked: asks for a client certificate" in checked.text


def test_a_server_that_is_not_ready_is_a_fault_and_says_why(certificate):
    body = b"[+]ping ok\n[-]etcd failed: reason withheld\n[-]\x1b[2J\nreadyz check failed\n"
    answer = b"HTTP/1.1 500 \r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    checked = Checked(certificate.server_context(), saying(answer))
    assert "3 of 3 failed at readyz: /readyz gave 500 (etcd);" in checked.text
    assert checked.faults == ["server-not-ready"]


@pytest.mark.parametrize(
    ("tls", "handler", "told", "faults"),
    [
        (False, never_answer, "tls: no answer", ["server-hung"]),
        (True, never_answer, "readyz: no answer", ["server-hung"]),
        (False, lambda c: c.recv(4096) and reset(c), "tls: reset with no answer", ["tls-handshake-failure"]),
        (
            False,
            saying(b"HTTP/1.1 400 Bad Request\r\n\r\n"),
            "tls: the answer is not TLS",
            ["tls-handshake-failure"],
        ),
        (True, saying(b"SSH-2.0\r\n\r\n"), "readyz: the answer is not HTTP", []),
        (True, saying(b""), "readyz: closed with no answer", []),
    ],
)
def test_the_stage_that_failed_is_named(certificate, tls, handler, told, faults):
    checked = Checked(certificate.server_context() if tls else None, handler, timeout_s=1.5)
    assert f"3 of 3 failed at {told}" in checked.text
    assert (checked.faults, checked.diagnosis.verdict) == (faults, "fault" if faults else "inconclusive")


def test_a_server_with_no_certificate_fails_at_tls():
    checked = Checked(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    assert "failed at tls: alert handshake_failure" in checked.text
    assert checked.faults == ["tls-handshake-failure"]


def test_an_expired_certificate_is_a_fault_but_not_a_kubelets(expired):
    api = Checked(expired.server_context())
    assert "failed at tls: the certificate expired on 2020-03-01" in api.text
    assert api.faults == ["certificate-rejected"]
    kubelet = Checked(expired.server_context(), role=Role.KUBELET)
    assert kubelet.diagnosis.verdict == "healthy"
    assert "certificate expired 2020-03-01" in kubelet.text


def test_an_etcd_without_tls_is_asked_in_the_clear():
    def serve_http(connection):
        if connection.recv(4096).startswith(b"GET"):
            connection.sendall(b"HTTP/1.1 200 \r\n\r\n")

    checked = Checked(None, serve_http, role=Role.ETCD)
    assert (checked.diagnosis.verdict, checked.tally.worked, len(checked.rows)) == ("healthy", 3, 3)


def test_an_etcd_that_closes_on_everything_has_failed():
    checked = Checked(None, saying(b""), role=Role.ETCD)
    assert (checked.tally.worked, checked.tally.failed) == (0, 3)
    assert checked.diagnosis.verdict != "healthy"
