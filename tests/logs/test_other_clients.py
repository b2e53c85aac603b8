"""Clients that do not use the words of Go on Linux."""

import pytest

from dialtrace.logs import lines
from tests.logs.reading import chatter, diagnosis_of, faults, saved

POOL = (
    "HTTPSConnectionPool(host='192.0.2.10', port={port}): Max retries exceeded with url: /version (Caused by "
)
NGINX = 'while connecting to upstream, client: ::1, server: [::1]:6443, upstream: "192.0.2.10:{port}", bytes'
NETTY = "io.netty.channel.AbstractChannel$AnnotatedConnectException"
ERRORS = [
    (POOL + "NewConnectionError('[WinError 10061] No connection could be made'))", "listener-down"),
    (
        POOL + "ConnectTimeoutError(<x>, 'Connection to 192.0.2.10 timed out. (connect timeout=5)'))",
        "port-filtered",
    ),
    ("Error: connect ECONNREFUSED 192.0.2.10:{port}", "listener-down"),
    ("Error: connect ETIMEDOUT 192.0.2.10:{port}", "port-filtered"),
    (NETTY + ": finishConnect(..) failed: Connection refused: /192.0.2.10:{port}", "listener-down"),
    ("io.netty.channel.ConnectTimeoutException: connection timed out: cp/192.0.2.10:{port}", "port-filtered"),
    ("connect() failed (111: Connection refused) " + NGINX, "listener-down"),
    ("upstream timed out (110: Operation timed out) " + NGINX, "port-filtered"),
    (
        'Get "https://192.0.2.10:{port}/": x509: \u201ccp\u201d certificate is not trusted',
        "certificate-rejected",
    ),
]


@pytest.mark.parametrize(("error", "fault"), ERRORS)
def test_their_errors_are_faults_at_the_api_and_not_at_an_application(tmp_path, error, fault):
    assert faults(diagnosis_of(saved(tmp_path, error.format(port=6443)))) == [(fault, ["192.0.2.10"])]
    assert faults(diagnosis_of(saved(tmp_path, error.format(port=5432)))) == []


@pytest.mark.parametrize(("error", "fault"), ERRORS)
def test_they_are_found_deep_in_a_log(tmp_path, monkeypatch, error, fault):
    monkeypatch.setattr(lines, "PASTE_CHARS", 1)
    text = chatter(0) * 5 + error.format(port=6443) + "\n" + chatter(1) * 5
    assert faults(diagnosis_of(saved(tmp_path, text))) == [(fault, ["192.0.2.10"])]


def test_an_agents_own_balancer_is_traced_to_the_server_behind_it(tmp_path):
    text = 'msg="Running load balancer rke2-agent-load-balancer 127.0.0.1:6444 -> [192.0.2.10:9345]"\n'
    text += 'failed to get CA certs: Get "https://127.0.0.1:6444/cacerts": EOF\n' * 4
    [finding] = diagnosis_of(saved(tmp_path, text)).findings
    assert finding.id == "balancer-no-backend"
    assert "curl -k https://192.0.2.10:9345/readyz" in finding.next_steps[0]
