import random
import ssl

import pytest

from tests.capture.captures import ETHERNET, SLL, SLL2, assert_has, row_of
from tests.capture.wire import (
    CHANGE_CIPHER_SPEC,
    CLIENT,
    CLIENT6,
    ENCRYPTED,
    RANDOM,
    SERVER,
    SERVER6,
    SERVER_HELLO,
    Talk,
    client_hello,
    hello_message,
    record,
)
from tests.rows import at

SHORT = [(CLIENT, SERVER, ETHERNET), (CLIENT6, SERVER6, SLL), (CLIENT6, SERVER6, SLL2)]


def greeted(hello=None, **options):
    talk = Talk(**options).connect()
    talk.up(0.01, "PA", hello or client_hello())
    return talk


def test_the_hello_gives_the_name_the_time_and_the_random():
    row = row_of(greeted().sent)
    assert_has(row, sni="api.example", tls="client_hello", tls_hello_time=at(0.01))
    assert row["tls_random"] == int.from_bytes(RANDOM[:8])


def test_openssls_own_hello_is_read():
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(
            incoming, outgoing, server_hostname="api-int.example"
        ).do_handshake()
    assert row_of(greeted(outgoing.read()).sent)["sni"] == "api-int.example"


@pytest.mark.parametrize("size", [1, 3, 7, 100, 1448])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_hello_is_read_however_it_is_split_and_ordered(size, shuffled):
    talk, hello = Talk().connect(), client_hello(padding=size * 2)
    for start in range(0, len(hello), size):
        talk.up(0.01, "A", hello[start : start + size])
    pieces = talk.sent[3:]
    if shuffled:
        pieces = [pieces[-1], *random.Random(size).sample(pieces[:-1], len(pieces) - 1)]
    assert row_of(talk.sent[:3] + pieces)["sni"] == "api.example"


def test_a_hello_may_span_records():
    message = hello_message(b"api.example")
    assert row_of(greeted(record(22, message[:60]) + record(22, message[60:])).sent)["sni"] == "api.example"


@pytest.mark.parametrize(
    "header", [b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + bytes(12)]
)
def test_a_proxy_protocol_header_may_come_first(header):
    assert row_of(greeted(header + client_hello()).sent)["sni"] == "api.example"


def test_tls_may_start_after_plain_text_or_before_the_capture():
    talk = Talk().connect().exchange(0.005)
    talk.up(0.01, "PA", client_hello())
    assert row_of(talk.sent)["sni"] == row_of(talk.sent[-1:])["sni"] == "api.example"


@pytest.mark.parametrize(
    ("name", "shown"), [(None, None), (b"a\0.evil", "a?.evil"), (b"\xff\x1b", "\\xff\x1b")]
)
def test_a_name_is_never_guessed_cut_or_invalid(name, shown):
    assert row_of(greeted(client_hello(name)).sent)["sni"] == shown


def test_a_name_cut_by_the_snap_length_is_null():
    sent = greeted().sent
    assert_has(row_of(sent, snap=14 + len(sent[-1].packet) - 1), sni=None, tls="client_hello")


@pytest.mark.parametrize(("client", "server", "link"), SHORT)
def test_progress_is_followed_under_a_snap_length_of_96(client, server, link):
    talk = greeted(client=client, server=server)
    stages = [row_of(talk.sent, link, snap=96)["tls"]]
    talk.down(0.02, "PA", SERVER_HELLO + CHANGE_CIPHER_SPEC + ENCRYPTED)
    stages.append(row_of(talk.sent, link, snap=96)["tls"])
    talk.up(0.03, "PA", CHANGE_CIPHER_SPEC + ENCRYPTED)
    row = row_of(talk.sent, link, snap=96)
    assert [*stages, row["tls"]] == ["client_hello", "server_hello", "established"]
    assert (row["tls_random"] is not None) == (client == CLIENT)


def test_tls_1_2_is_established_by_the_clients_finished():
    talk = greeted()
    talk.down(0.02, "PA", SERVER_HELLO)
    talk.up(0.03, "PA", record(22, b"\x10" + bytes(36)) + CHANGE_CIPHER_SPEC + record(22, b"\x9c" * 40))
    assert row_of(talk.sent)["tls"] == "established"


def test_early_data_and_a_second_hello_establish_nothing():
    talk = greeted(client_hello() + CHANGE_CIPHER_SPEC + ENCRYPTED)
    assert row_of(talk.sent)["tls"] == "client_hello"
    talk.down(0.02, "PA", SERVER_HELLO)
    talk.up(0.03, "PA", CHANGE_CIPHER_SPEC + client_hello())
    assert row_of(talk.sent)["tls"] == "server_hello"


def test_a_server_hello_that_the_capture_missed_is_not_a_failure():
    talk = greeted()
    talk.down(0.02, "PA", SERVER_HELLO)
    talk.unseen()
    talk.up(0.03, "PA", CHANGE_CIPHER_SPEC + ENCRYPTED)
    assert row_of(talk.sent)["tls"] == "established"


@pytest.mark.parametrize(
    ("body", "alert"),
    [
        (b"\2\x28", "handshake_failure"),
        (b"\2\xfe", "unknown"),
        (b"\1\x70", None),
        (b"\1\0", None),
        (b"\2\0", None),
        (b"\2" * 26, None),
    ],
    ids=["fatal", "unassigned", "warning", "close_notify", "fatal close_notify", "encrypted"],
)
def test_only_a_fatal_alert_in_the_clear_is_reported(body, alert):
    talk = greeted()
    talk.down(0.02, "PA", record(21, body))
    assert_has(
        row_of(talk.sent, snap=96), tls_alert=alert, tls_alert_side=alert and "server", tls="client_hello"
    )


def test_the_client_may_be_the_one_to_object():
    talk = greeted()
    talk.down(0.02, "PA", SERVER_HELLO)
    talk.up(0.03, "PA", record(21, b"\2\x30"))
    assert_has(row_of(talk.sent), tls_alert="unknown_ca", tls_alert_side="client", tls="server_hello")


def test_an_alert_cut_by_the_snap_length_counts_unless_the_handshake_goes_on():
    talk = greeted(client=CLIENT6, server=SERVER6)
    talk.down(0.02, "PA", record(21, b"\1\x70"))
    assert row_of(talk.sent, SLL2, snap=96)["tls_alert"] == "unknown"
    talk.down(0.03, "PA", SERVER_HELLO)
    assert row_of(talk.sent, SLL2, snap=96)["tls_alert"] is None


@pytest.mark.parametrize(
    "data", [b"GET / HTTP/1.1\r\n\r\n", ENCRYPTED, b"\x16", b"\x16\x03\x03\0\x28\x01\x9c" + bytes(38)]
)
def test_other_payload_is_not_a_hello(data):
    assert_has(row_of(greeted(data).sent), tls=None, tls_hello_time=None)
