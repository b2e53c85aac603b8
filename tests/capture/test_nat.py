"""Copies on several interfaces, and the legs before and after NAT."""

import pytest

from tests.capture.captures import (
    ETHERNET,
    SLL,
    SLL2,
    Pcapng,
    assert_has,
    by_time,
    pcap,
    replay_bytes,
    row_of,
    rows_of,
)
from tests.capture.wire import (
    CLIENT,
    CLIENT6,
    CLIENT_ISN,
    OTHER_MAC,
    SERVER,
    SERVER6,
    SERVER_MAC,
    Sent,
    Talk,
    icmp_about,
    later,
    whole_talk,
)
from tests.rows import at

NODE, BACKEND = ("198.51.100.5", 61000), ("198.51.100.9", 8443)
NODE6, BACKEND6 = ("2001:db8:1::5", 61000), ("2001:db8:1::9", 8443)
HOP_S = 0.00002


def is_up(sent):
    return sent.packet.sport == 40000


def translated(sent, snat=None, dnat=None):
    packet = sent.packet.copy()
    client, server = ("src", "sport"), ("dst", "dport")
    for fields, new in zip((client, server) if is_up(sent) else (server, client), (snat, dnat), strict=True):
        for name, value in zip(fields, new or (), strict=False):
            setattr(packet, name, value)
    return packet


def through_a_node(sent, snat=None, dnat=None):
    """As `tcpdump -i any` shows a pod's traffic: on its veth, the bridge, a bond and the NIC."""
    copies = []
    for each in sent:
        path = [
            (5, each.packet),
            (4, translated(each, None, dnat)),
            *[(i, translated(each, snat, dnat)) for i in (3, 2)],
        ]
        for hop, (interface, packet) in enumerate(path if is_up(each) else reversed(path)):
            mac = each.mac if hop < 2 else OTHER_MAC
            copies.append(Sent(each.seconds + hop * HOP_S, packet, mac, interface, outgoing=hop >= 2))
    return copies


def troubled(**options):
    """One SYN retry and one resend."""
    talk = Talk(**options)
    talk.syn(0)
    talk.connect(1).exchange(1.1)
    talk.up(2, "PA", 50, lost=True)
    talk.up(2.2, "PA", 50, seq=CLIENT_ISN + 101)
    talk.down(2.201)
    return talk.close(3).sent


@pytest.mark.parametrize("link", [SLL, SLL2])
@pytest.mark.parametrize("timestamps", [True, False])
@pytest.mark.parametrize(
    ("client", "server", "snat", "dnat"),
    [
        (CLIENT, SERVER, None, None),
        (CLIENT, SERVER, NODE, None),
        (CLIENT, SERVER, None, BACKEND),
        (CLIENT, SERVER, NODE, BACKEND),
        (CLIENT6, SERVER6, None, None),
        (CLIENT6, SERVER6, NODE6, BACKEND6),
    ],
)
def test_copies_and_legs_fold_into_one_row_and_only_real_resends_count(
    link, timestamps, client, server, snat, dnat
):
    sent = troubled(client=client, server=server, timestamps=timestamps)
    row = row_of(through_a_node(sent, snat, dnat), link, snap=96)
    assert_has(row, client_ip=client, server_ip=server, server_port=6443, direction="forwarded")
    assert_has(row, syn_retries=1, retransmits=1, packets=4 * len(sent), client_bytes=150, server_bytes=200)
    assert (row["snat_ip"], row["snat_port"]) == (snat or (None, None))
    assert (row["backend_ip"], row["backend_port"]) == (dnat or (None, None))
    assert_has(row, server_mac=None if dnat else SERVER_MAC, second_mac=None, stall_side=None)


@pytest.mark.parametrize("first", [4, 5, 6], ids=["client's data", "server's data", "client's ack"])
def test_the_legs_of_a_connection_older_than_the_capture_fold_too(first):
    row = row_of(through_a_node(troubled()[first:], NODE, BACKEND), SLL2)
    assert_has(row, handshake="unseen", client_ip=CLIENT, server_ip=SERVER, retransmits=1)
    assert_has(row, snat_ip=NODE[0], backend_ip=BACKEND[0])


def test_interfaces_written_in_batches_still_give_the_earliest_leg():
    copies = through_a_node(whole_talk(), NODE, BACKEND)
    file = Pcapng().interface().interface()
    file.packets([each for each in copies if each.interface == 2], interface=0)
    file.packets([each for each in copies if each.interface == 5], interface=1)
    (row,), _ = replay_bytes(file.data)
    assert_has(
        row, client_ip=CLIENT, server_ip=SERVER, backend_ip=BACKEND[0], start_time=at(0), retransmits=0
    )


def test_a_segment_cut_up_by_offload_after_its_first_sighting_is_not_resent():
    talk = Talk().connect()
    whole = talk.up(1, "PA", 3000)
    for index in range(3):
        talk.up(1 + (index + 1) * HOP_S, "A", 1000, seq=whole.packet.seq + index * 1000)
    assert_has(row_of(talk.sent, SLL), retransmits=0, client_bytes=3000)


@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_a_fast_retransmit_within_a_millisecond_counts(client, server):
    talk = Talk(client, server).connect()
    first = talk.up(1, "A", 1000, lost=True)
    for index in range(1, 4):
        talk.up(1 + index * HOP_S, "A", 1000)
    talk.up(1.0004, "A", 1000, seq=first.packet.seq)
    assert row_of(talk.sent)["retransmits"] == 1


def test_syns_that_waited_for_arp_leave_as_copies():
    talk = Talk()
    talk.syn(0, 1)
    released = [Sent(1.5, translated(each, NODE), interface=2, outgoing=True) for each in talk.sent]
    assert_has(row_of(talk.sent + released, SLL2), syn_retries=1, snat_ip=NODE[0], packets=4)


@pytest.mark.parametrize("link", [ETHERNET, SLL, SLL2])
def test_a_hairpinned_syn_names_the_client_as_its_own_backend(link):
    talk = Talk()
    talk.syn(0, 1, 3)
    left = [Sent(each.seconds, each.packet, outgoing=True) for each in talk.sent]
    back = [
        Sent(each.seconds + 0.0003, translated(each, dnat=(CLIENT, 6443)), OTHER_MAC) for each in talk.sent
    ]
    row = row_of(by_time(left, back, later(30)), link)
    assert_has(row, server_ip=SERVER, backend_ip=CLIENT, snat_ip=None, handshake="timeout", syn_retries=2)


def test_a_syn_reflected_through_snat_is_answered():
    sent = whole_talk()
    inner = [
        Sent(
            each.seconds + (0.0003 if is_up(each) else -0.0003),
            translated(each, NODE, (CLIENT, 6443)),
            OTHER_MAC,
        )
        for each in sent
    ]
    row = row_of(by_time(sent, inner))
    assert_has(row, handshake="connected", backend_ip=CLIENT, snat_ip=NODE[0], retransmits=0, connect_us=1000)


@pytest.mark.parametrize("answer", ["syn_ack", "refuse"])
def test_an_answer_that_never_reaches_a_retrying_client_does_not_count(answer):
    talk = Talk()
    for seconds in (0, 1, 3):
        talk.syn(seconds)
        getattr(talk, answer)(seconds + 0.001)
    copies = [each for each in through_a_node(talk.sent, NODE) if each.packet.dst != CLIENT]
    assert_has(row_of(copies + later(30), SLL2), handshake="timeout", syn_retries=2, connect_us=None)


def test_a_backend_that_answers_past_the_balancer_is_not_a_second_connection():
    talk = Talk()
    for seconds in (0, 1, 3):
        talk.syn(seconds)
        answer = talk.syn_ack(seconds + 0.001)
        answer.packet = translated(answer, dnat=BACKEND)
    assert_has(row_of(talk.sent + later(30)), handshake="timeout", backend_ip=BACKEND[0])


def test_an_icmp_error_matches_on_an_inner_leg():
    copies = through_a_node([Talk().syn()], NODE, BACKEND)
    row = row_of([*copies, icmp_about(copies[-1], 0.001, 13)], SLL2)
    assert_has(row, server_ip=SERVER, handshake="unreachable", icmp_error="prohibited")


def test_the_backend_is_the_one_that_answered_the_retry():
    talk = Talk()
    first = through_a_node([talk.syn(0)], dnat=("198.51.100.8", 8443))
    second = through_a_node(talk.connect(1).sent[1:], dnat=BACKEND)
    assert_has(row_of(first + second, SLL2), backend_ip=BACKEND[0], syn_retries=1, handshake="connected")


@pytest.mark.parametrize("answered", [True, False])
@pytest.mark.parametrize("timestamps", [True, False])
def test_behind_ovns_gateway_the_backend_is_the_one_on_the_uplink(answered, timestamps):
    """Open vSwitch shows nothing between the pod's veth and the NIC, and its routers take several hops."""
    talk = Talk(timestamps=timestamps)
    talk.connect().exchange(1) if answered else talk.syn(0, 1, 3)
    sent = []
    for each in talk.sent:
        outside = Sent(each.seconds, translated(each, NODE, BACKEND), OTHER_MAC, 2, outgoing=is_up(each))
        first, second = (each, outside) if is_up(each) else (outside, each)
        second.seconds += 0.0005
        second.packet.ttl -= 2
        sent += [first, second]
    row = row_of(sent + later(30), SLL2)
    assert_has(row, backend_ip=BACKEND[0], snat_ip=NODE[0], handshake="connected" if answered else "timeout")


def test_a_port_filter_matches_the_dialled_port_or_the_backends():
    data = pcap(through_a_node(whole_talk(), NODE, BACKEND), SLL2)
    counts = [len(replay_bytes(data, ports=frozenset({port}))[0]) for port in (6443, 8443, 40000)]
    assert counts == [1, 1, 0]


@pytest.mark.parametrize("isn", [0, 1000, CLIENT_ISN])
@pytest.mark.parametrize("timestamps", [True, False])
@pytest.mark.parametrize(
    ("other", "seconds"),
    [
        ({"ports": (40001, 6443)}, 0.0001),
        ({"client": "192.0.2.11", "ports": (40001, 6443)}, 0.003),
        ({"client": "192.0.2.11", "server": "192.0.2.21", "ports": (40001, 443)}, 0.003),
        ({"server": "192.0.2.21"}, 5),
    ],
)
def test_connections_that_merely_share_their_numbers_stay_apart(isn, timestamps, other, seconds):
    first = Talk(isn=isn, timestamps=timestamps).connect().exchange(6)
    second = Talk(isn=isn, timestamps=timestamps, **other).connect(seconds).exchange(6 + seconds)
    assert [row["packets"] for row in rows_of(by_time(first.sent, second.sent))] == [6, 6]


def test_a_scan_with_one_source_port_and_one_sequence_number_is_many_connects():
    probes = [Talk(ports=(40000, port), timestamps=False).syn(port * 1e-5) for port in range(1, 30)]
    for index, probe in enumerate(probes):
        probe.packet.id = index * 7919 % 65536
    assert len(rows_of(probes)) == len(probes)
