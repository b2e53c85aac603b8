"""Who answers for the server's address."""

import pytest
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6NDOptDstLLAddr, IPv6
from scapy.layers.l2 import ARP

from tests.capture.captures import ETHERNET, SLL, SLL2, assert_has, by_time, row_of, rows_of
from tests.capture.wire import CLIENT, CLIENT6, OTHER_MAC, SERVER, SERVER6, SERVER_MAC, Sent, Talk, whole_talk

A, B = SERVER_MAC, OTHER_MAC


def claim(seconds, mac, address=SERVER, *, reply=False, **where):
    if ":" in address:
        packet = (
            IPv6(src=address, dst="ff02::1")
            / ICMPv6ND_NA(tgt=address, S=reply)
            / ICMPv6NDOptDstLLAddr(lladdr=mac)
        )
    else:
        packet = ARP(op=1 + reply, hwsrc=mac, psrc=address, pdst=CLIENT if reply else address)
    return Sent(seconds, packet, mac, **where)


def rivals(claims, times, link=ETHERNET, client=CLIENT, server=SERVER):
    talks = [
        Talk(client, server, (40000 + t, 6443), isn=t << 20).connect(t).close(t + 0.1).sent for t in times
    ]
    return [row["rival_mac"] for row in rows_of(by_time(claims, *talks), link, snap=96)]


@pytest.mark.parametrize("link", [ETHERNET, SLL2])
@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_claims_that_alternate_are_a_contest_while_they_last(link, client, server):
    claims = [claim(100 + 5 * index, (A, B)[index % 2], server) for index in range(8)]
    assert rivals(claims, (50, 112, 140, 170), link, client, server) == [None, B, B, None]


def test_two_replies_to_one_request_are_a_contest():
    assert rivals([claim(10, A, reply=True), claim(10.0002, B, reply=True)], (11, 200)) == [B, None]


def test_one_failover_with_its_repeated_announcements_is_not():
    claims = [claim(1, A, reply=True), *[claim(t, B) for t in (10, 10.001, 10.002, 15, 15.001, 70)]]
    assert rivals(claims, (5, 12, 20, 71)) == [None] * 4


def test_a_failover_and_its_failback_are_no_contest():
    assert rivals([claim(1, A), claim(10, B), claim(20, A), claim(25, A)], (12, 21, 40)) == [None] * 3
    assert rivals([claim(1, A), claim(10, B), claim(300, A)], (20, 301)) == [None, None]


@pytest.mark.parametrize("link", [SLL, SLL2])
def test_copies_of_a_failover_on_other_interfaces_are_not_a_return(link):
    claims = [
        claim(10, A),
        claim(10.001, B),
        claim(10.002, A, interface=2),
        claim(10.003, B, interface=2),
        claim(15, B),
    ]
    assert rivals(claims, (11, 16), link) == [None, None]


@pytest.mark.parametrize(("link", "outgoing"), [(SLL, True), (SLL2, True), (SLL2, False)])
def test_one_address_with_a_mac_on_each_of_two_links_is_no_contest(link, outgoing):
    claims = [claim(t, (A, B)[t % 2], reply=True, interface=1 + t % 2, outgoing=outgoing) for t in range(10)]
    assert rivals(claims, (5,), link) == [None]


def test_a_contest_for_another_address_is_not_this_rows():
    assert rivals([claim(t, (A, B)[t % 2], "192.0.2.99") for t in range(10)], (5,)) == [None]


@pytest.mark.parametrize("link", [ETHERNET, SLL, SLL2])
def test_a_reset_from_another_machine_gives_the_second_mac(link):
    talk = Talk().connect().exchange(1)
    talk.down(2, "R").mac = B
    assert_has(row_of(talk.sent, link), server_mac=A, second_mac=B)


def test_a_copy_sent_on_by_a_one_armed_router_is_not_a_second_machine():
    sent = whole_talk()
    copies = [Sent(each.seconds + 1e-5, each.packet.copy(), B) for each in sent]
    for copy in copies:
        copy.packet.ttl -= 1
    assert_has(row_of(by_time(sent, copies)), server_mac=A, server_ttl=64, second_mac=None, retransmits=0)


def test_an_answer_that_is_leaving_this_host_names_nobody():
    talk = Talk()
    talk.syn()
    talk.syn_ack().outgoing = True
    assert_has(row_of(talk.sent, SLL2), server_mac=None, server_ttl=None)
