"""Where a connect went: its tunnel, how it left, who replied, and the VIPs that VRRP names."""

import pytest
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.vrrp import VRRP, VRRPv3

from tests.capture.captures import (
    ETHERNET,
    SLL2,
    assert_has,
    pcap,
    pcap_of_frames,
    replay_bytes,
    row_of,
)
from tests.capture.test_nat import BACKEND, NODE, through_a_node, translated
from tests.capture.wire import CLIENT, CLIENT6, SERVER, Sent, Talk, icmp_about, later, whole_talk
from tests.capture.wrappings import TUNNELS


def from_the_backend(sent, **where):
    return Sent(sent.seconds + 1e-5, translated(sent, dnat=BACKEND), **where)


@pytest.mark.parametrize("link", [ETHERNET, SLL2])
@pytest.mark.parametrize("client_resets", [True, False])
def test_a_syn_ack_from_the_backends_own_address_is_no_answer(link, client_resets):
    talk, sent = Talk(), []
    for seconds in (0, 1, 3):
        syn = talk.syn(seconds)
        sent += [syn, from_the_backend(syn, interface=2, outgoing=True)]
        sent += [
            from_the_backend(talk.syn_ack(seconds + 0.001), interface=n, outgoing=n == 1) for n in (2, 1)
        ]
        sent += [from_the_backend(talk.up(seconds + 0.002, "R"))] * client_resets
    assert_has(row_of(sent + later(30), link), handshake="timeout", reply_ip=BACKEND[0], syn_retries=2)


def test_the_copy_before_nat_is_undone_is_no_stray_reply():
    row = row_of(through_a_node(whole_talk(), NODE, BACKEND), SLL2)
    assert_has(row, handshake="connected", reply_ip=None, left_as=BACKEND[0])


def test_a_reply_that_this_host_drops_on_its_way_in_is_no_stray_reply():
    talk, sent = Talk(), []
    for seconds in (0, 1, 3):
        sent += through_a_node([talk.syn(seconds)], NODE, BACKEND)
        sent += through_a_node([talk.syn_ack(seconds + 0.001)], NODE, BACKEND)[:1]
    assert row_of(sent + later(30), SLL2)["reply_ip"] is None


def test_direct_server_return_is_no_stray_reply():
    upward = [each for each in whole_talk() if each.packet.src == CLIENT]
    assert_has(row_of(through_a_node(upward), SLL2), handshake="connected", reply_ip=None, one_way=True)


def test_a_syn_that_nothing_translates_leaves_as_dialled_where_directions_are_known():
    copies = through_a_node([Talk().syn()], NODE)
    assert [row_of(copies, link)["left_as"] for link in (SLL2, ETHERNET)] == [SERVER, None]


def test_a_dial_that_this_host_rejects_before_any_interface_still_has_a_row():
    error = icmp_about(Talk().syn(), 0, 3)
    error.interface = 0
    assert_has(
        row_of([error], SLL2), server_ip=SERVER, handshake="unreachable", icmp_error="port_unreachable"
    )


@pytest.mark.parametrize(
    ("name", "kind"), [("vxlan", "vxlan"), ("geneve", "geneve"), ("nvgre", "gre"), ("ip in ipv6", "ipip")]
)
@pytest.mark.parametrize("first", [0, 4])
def test_a_tunnel_is_named_with_its_ends_on_the_clients_and_the_servers_side(name, kind, first):
    wrapped = TUNNELS[name](whole_talk()[first].packet)
    (row,), _ = replay_bytes(pcap_of_frames([(0, bytes(wrapped))]))
    ends = [wrapped.payload.src, wrapped.payload.dst][:: -1 if first else 1]
    assert [row[column] for column in ("tunnel", "tunnel_from", "tunnel_to")] == [kind, *ends]


def test_a_mirror_ports_wrapping_is_no_tunnel():
    frames = [
        (0, bytes(wrap(Talk().syn().packet)))
        for name, wrap in TUNNELS.items()
        if name.startswith("erspan") and "geneve" not in name
    ]
    assert frames
    assert [row["tunnel"] for row in replay_bytes(pcap_of_frames(frames))[0]] == [None]


def advertisements():
    four, six = IP(src=CLIENT, dst="224.0.0.18", proto=112), IPv6(src=CLIENT6, dst="ff02::12", nh=112)
    carp = bytes([0x21, 1, 0, 7, 0, 1, 0, 0]) + b"\7" * 28
    return [
        Sent(0, four / VRRP(addrlist=["192.0.2.100", "192.0.2.101"])),
        Sent(1, four / VRRPv3(addrlist=["192.0.2.100", "192.0.2.102"])),
        Sent(1, six / VRRPv3(addrlist=["fe80::1", "2001:db8::100"])),
        Sent(1, four / carp),
    ]


def test_vrrp_advertisements_name_their_addresses():
    expected = ("192.0.2.100", "192.0.2.101", "192.0.2.102", "2001:db8::100")
    assert replay_bytes(pcap(advertisements()))[1].vrrp_addresses == expected
