"""What a connection's first bytes say: its protocol, a CONNECT, and a rejected certificate."""

import pytest

from tests.capture.captures import ETHERNET, SLL2, assert_has, row_of
from tests.capture.test_nat import BACKEND, NODE, through_a_node
from tests.capture.wire import (
    CHANGE_CIPHER_SPEC,
    CLIENT,
    CLIENT6,
    ENCRYPTED,
    SERVER,
    SERVER6,
    SERVER_HELLO,
    Talk,
    client_hello,
    record,
)

ALERT = record(23, b"\xa7" * 19)
FINISHED = CHANGE_CIPHER_SPEC + ENCRYPTED
SECRET = "c2VjcmV0"


def said(*turns, client=CLIENT, server=SERVER):
    """Each turn is `>` or `<`, then the payload, or the flags of a segment with none."""
    talk = Talk(client, server).connect()
    for index, (way, data) in enumerate(turns):
        arguments = (data,) if isinstance(data, str) else ("PA", data)
        (talk.up if way == ">" else talk.down)(0.01 * (index + 1), *arguments)
    return talk


def connect(target):
    return f"CONNECT {target} HTTP/1.1\r\nProxy-Authorization: Basic {SECRET}\r\n\r\n".encode()


def status(code):
    return b"HTTP/1.1 %d Words\r\n\r\n" % code


def handshake(*turns, **ends):
    return said((">", client_hello()), ("<", SERVER_HELLO + CHANGE_CIPHER_SPEC + ENCRYPTED), *turns, **ends)


@pytest.mark.parametrize(
    ("first", "protocol"),
    [
        ([client_hello()], "tls"),
        ([b"GET /healthz HTTP/1.1\r\n\r\n"], "http"),
        ([b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", b"POST / HTTP/1.1\r\n"], "http"),
        ([client_hello()[:2], client_hello()[2:]], "tls"),
        ([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"], "other"),
        ([b"SSH-2.0-x\r\n", b"GET / "], "other"),
        ([], None),
    ],
)
def test_the_protocol_is_that_of_the_clients_first_bytes(first, protocol):
    assert row_of(said(*((">", data) for data in first)).sent, snap=128)["protocol"] == protocol


@pytest.mark.parametrize(
    ("data", "protocol"), [(ENCRYPTED, "tls"), (b"GET / HTTP/1.1", "http"), (bytes(9), None)]
)
def test_the_middle_of_an_older_connection_shows_only_what_it_is(data, protocol):
    assert row_of(said((">", data)).sent[3:])["protocol"] == protocol


@pytest.mark.parametrize(
    ("target", "stored"),
    [
        ("API.example:6443", "api.example:6443"),
        ("[fd00::1]:443", "[fd00::1]:443"),
        ("user:secret@api.example:443", "api.example:443"),
        ("\xe9<b>:1", None),
    ],
)
def test_a_connect_gives_its_target_and_status_and_nothing_else(target, stored):
    row = row_of(said((">", connect(target)), ("<", status(403))).sent)
    assert_has(row, protocol="http", proxy_target=stored, proxy_status=stored and 403)
    assert SECRET not in str(row) and "secret" not in str(row)


@pytest.mark.parametrize(
    ("target", "stored"), [("api.cluster.example:6443", "api.cluster.ex*"), ("me:secretsecret@a:1", "me:*")]
)
def test_a_target_cut_by_the_snap_length_is_marked(target, stored):
    row = row_of(said((">", connect(target)), ("<", status(502))).sent, snap=88)
    assert_has(row, proxy_target=stored, proxy_status=502)


def test_the_last_answer_to_a_connect_counts_and_tls_follows_it():
    asked = (">", connect("api.example:443"))
    talk = said(
        asked, ("<", status(407)), asked, ("<", status(200)), (">", client_hello()), ("<", status(500))
    )
    row = row_of(through_a_node(talk.sent, NODE, BACKEND), SLL2)
    assert_has(row, proxy_status=200, sni="api.example", protocol="http")


@pytest.mark.parametrize(
    ("link", "snap", "ends"), [(ETHERNET, 9999, {}), (SLL2, 96, {"client": CLIENT6, "server": SERVER6})]
)
@pytest.mark.parametrize(
    ("turns", "side"),
    [
        ([(">", ALERT)], "client"),
        ([(">", CHANGE_CIPHER_SPEC + ALERT), (">", "FA"), ("<", ALERT)], "client"),
        ([(">", CHANGE_CIPHER_SPEC), (">", ALERT)], "client"),
        ([(">", FINISHED), ("<", ALERT), (">", ALERT)], "server"),
        ([(">", FINISHED), (">", ENCRYPTED), ("<", ALERT), (">", ALERT), (">", "FA")], "server"),
        ([(">", FINISHED), ("<", ENCRYPTED), ("<", ALERT)], None),
        ([(">", FINISHED), (">", ALERT), ("<", ALERT)], None),
        ([(">", FINISHED), (">", "FA"), ("<", ALERT)], None),
        ([(">", FINISHED), ("<", ALERT), ("<", ENCRYPTED)], None),
    ],
)
def test_an_encrypted_alert_is_told_from_a_goodbye_by_its_place(turns, side, link, snap, ends):
    copies = through_a_node(handshake(*turns, **ends).sent) if link == SLL2 else handshake(*turns).sent
    stage = "server_hello" if side else "established"
    assert_has(
        row_of(copies, link, snap=snap), tls=stage, tls_alert=side and "encrypted", tls_alert_side=side
    )


WITH_CERTIFICATE = CHANGE_CIPHER_SPEC + record(23, bytes(900)) + ENCRYPTED


@pytest.mark.parametrize(
    ("turns", "snap", "alert"),
    [
        ([(">", WITH_CERTIFICATE + ALERT), ("<", ALERT), (">", "FA")], 9999, None),
        ([(">", WITH_CERTIFICATE + ALERT), ("<", ALERT), (">", "FA")], 256, "encrypted_or_close"),
        ([(">", WITH_CERTIFICATE), (">", record(23, bytes(300)) + ALERT), ("<", ALERT)], 256, None),
        ([(">", WITH_CERTIFICATE), (">", ENCRYPTED * 5 + ALERT), ("<", ALERT)], 256, "encrypted_or_close"),
        ([(">", WITH_CERTIFICATE), ("<", ALERT), (">", "FA")], 9999, "encrypted"),
        ([(">", WITH_CERTIFICATE), ("<", ALERT), (">", "FA")], 256, "encrypted_or_close"),
        ([(">", WITH_CERTIFICATE), ("<", ALERT), (">", ALERT)], 256, "encrypted"),
        ([(">", WITH_CERTIFICATE), (">", record(23, bytes(300))), ("<", ALERT)], 256, "encrypted"),
    ],
)
def test_an_alert_is_in_doubt_while_the_clients_last_bytes_may_hide_a_goodbye(turns, snap, alert):
    assert_has(row_of(through_a_node(handshake(*turns).sent), SLL2, snap=snap), tls_alert=alert)


def test_a_server_that_closes_an_unused_connection_rejects_nothing():
    talk = handshake((">", FINISHED))
    talk.down(30, "PA", ALERT)
    assert_has(row_of(talk.sent), tls="established", tls_alert=None)


def test_under_tls_1_2_the_server_rejects_the_clients_certificate_in_the_clear():
    flight = record(22, bytes(70)) + CHANGE_CIPHER_SPEC + record(22, bytes(40))
    row = row_of(handshake((">", flight), ("<", record(21, b"\2\x30"))).sent)
    assert_has(row, tls="server_hello", tls_alert="unknown_ca", tls_alert_side="server")
