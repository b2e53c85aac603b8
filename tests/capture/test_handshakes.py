import pytest

from tests.capture.captures import (
    SLL,
    SLL2,
    Pcapng,
    assert_has,
    by_time,
    linked,
    replay_bytes,
    row_of,
    rows_of,
)
from tests.capture.wire import (
    CLIENT,
    CLIENT6,
    CLIENT_ISN,
    ROUTER,
    ROUTER6,
    SERVER,
    SERVER6,
    SERVER_ISN,
    SERVER_MAC,
    Sent,
    Talk,
    icmp_about,
    later,
    whole_talk,
)
from tests.rows import at


def test_an_ordinary_connection_fills_its_columns_and_no_others():
    row = row_of(whole_talk())
    assert row.pop("community_id").startswith("1:")
    assert {name: value for name, value in row.items() if value is not None} == {
        "client_ip": CLIENT,
        "client_port": 40000,
        "server_ip": SERVER,
        "server_port": 6443,
        "start_time": at(0),
        "end_time": at(0.02),
        "last_activity": at(0.022),
        "connect_us": 1000,
        "handshake": "connected",
        "end_reason": "client_fin",
        "handshake_acked": True,
        "one_way": False,
        "syn_retries": 0,
        "retransmits": 0,
        "packets": 9,
        "client_bytes": 100,
        "server_bytes": 200,
        "id": 1,
        "first_frame": 1,
        "last_frame": 9,
        "isn": CLIENT_ISN,
        "mss": 1460,
        "client_data_time": at(0.01),
        "server_data_time": at(0.011),
        "server_mac": SERVER_MAC,
        "server_ttl": 64,
        "protocol": "other",
        "first_byte_us": 1000,
        "server_closed": True,
        "rtt_us": 1000,
        "rtt_min_us": 1000,
        "rtt_side": "server",
        "rtt_samples": 2,
        "client_segments": 1,
        "server_segments": 1,
        "client_retransmits": 0,
        "server_retransmits": 0,
        "resend_runs": 0,
        "next_hop_mac": "02:00:00:00:00:ff",
        "idle_us": 9000,
        "survived_idle_us": 8000,
    }


@pytest.mark.parametrize(
    ("syns", "clock_s", "handshake", "end_time"),
    [
        ((0,), 0.9, "pending", None),
        ((0,), 2, "abandoned", at(0)),
        ((0, 1, 3, 7), 14, "pending", None),
        ((0, 1, 3, 7), 30, "timeout", at(7)),
        ((0, 1, 3, 7, 15, 31, 63, 127), 4000, "timeout", at(127)),
    ],
)
def test_an_unanswered_connect_is_judged_by_the_captures_clock(syns, clock_s, handshake, end_time):
    talk = Talk()
    talk.syn(*syns)
    row = row_of(talk.sent + later(clock_s))
    assert_has(row, handshake=handshake, end_time=end_time, syn_retries=len(syns) - 1, connect_us=None)


def test_byte_identical_syns_a_second_apart_are_retries():
    syn = Talk().syn()
    assert row_of([Sent(seconds, syn.packet) for seconds in (0, 1, 3)])["syn_retries"] == 2


def test_a_refused_syn_that_windows_repeats_is_one_connect():
    talk = Talk(timestamps=False)
    for seconds in (0, 0.5, 1):
        talk.syn(seconds)
        talk.refuse(seconds + 0.001)
    assert_has(row_of(talk.sent), handshake="refused", end_reason="server_reset", syn_retries=2, packets=6)


@pytest.mark.parametrize("first_answer", ["reset", "icmp"])
def test_a_failure_followed_by_a_syn_ack_is_connected(first_answer):
    talk = Talk()
    syn = talk.syn(0)
    talk.refuse() if first_answer == "reset" else talk.sent.append(icmp_about(syn, 0.001, 1))
    row = row_of(talk.connect(1).sent)
    assert_has(row, handshake="connected", connect_us=1_001_000, end_reason="open", end_time=None)


@pytest.mark.parametrize(
    ("client", "server", "code", "name"),
    [
        *[(CLIENT, SERVER, code, "prohibited") for code in (9, 10, 13)],
        (CLIENT, SERVER, 0, "net_unreachable"),
        (CLIENT, SERVER, 1, "host_unreachable"),
        (CLIENT, SERVER, 3, "port_unreachable"),
        (CLIENT, SERVER, 99, "other_unreachable"),
        *[(CLIENT6, SERVER6, code, "prohibited") for code in (1, 5, 6)],
        (CLIENT6, SERVER6, 0, "net_unreachable"),
        (CLIENT6, SERVER6, 3, "host_unreachable"),
        (CLIENT6, SERVER6, 4, "port_unreachable"),
    ],
)
def test_an_icmp_error_makes_its_connect_unreachable(client, server, code, name):
    syn = Talk(client, server).syn()
    row = row_of([syn, icmp_about(syn, 0.001, code, quoted_bytes=48 if ":" in client else 28)])
    assert_has(row, handshake="unreachable", icmp_error=name, end_reason="error", packets=1, last_frame=2)


@pytest.mark.parametrize(("link", "snap"), [(1, 96), (SLL, 96), (SLL2, 96), (1, 108), (SLL2, 112)])
def test_an_icmpv6_error_is_matched_though_the_snap_length_cuts_its_quote(link, snap):
    rejected, other = two_ipv6_syns()
    rejected.packet.fl, other.packet.fl = 0xABCDE, 0x12345
    rows = rows_of([rejected, other, icmp_about(rejected, 0.001, 1)], link, snap=snap)
    assert [row["icmp_error"] for row in rows] == ["prohibited", None]
    assert rows[0]["handshake"] == "unreachable"


@pytest.mark.parametrize(("sender", "errors"), [(SERVER6, ["prohibited", None]), (ROUTER6, [None, None])])
def test_with_no_flow_label_a_cut_quote_is_matched_by_its_sender_and_never_guessed(sender, errors):
    rejected, other = two_ipv6_syns()
    error = icmp_about(rejected, 0.001, 1)
    error.packet.src = sender
    assert [row["icmp_error"] for row in rows_of([rejected, other, error], snap=96)] == errors


def two_ipv6_syns():
    return Talk(CLIENT6, SERVER6).syn(0), Talk(CLIENT6, "2001:db8::21", (40001, 6443), isn=99 << 20).syn(
        0.0005
    )


@pytest.mark.parametrize(("client", "server", "code"), [(CLIENT, SERVER, 1), (CLIENT6, SERVER6, 3)])
def test_a_syn_that_never_left_is_known_from_the_error_that_the_host_sends_itself(client, server, code):
    talk = Talk(client, server)
    errors = [icmp_about(talk.syn(seconds), 3, code) for seconds in (0, 1, 2)]
    assert rows_of(errors, SLL2) == []  # from a router, it is about a SYN that took another path
    for error in errors:
        error.packet.src, error.interface = client, 0
    row = row_of(errors, SLL2)
    assert_has(row, client_ip=client, server_ip=server, server_port=6443, isn=CLIENT_ISN, packets=0)
    assert_has(row, handshake="unreachable", icmp_error="host_unreachable", direction="outbound")
    assert_has(row_of(errors + talk.connect(4).sent[3:], SLL2), handshake="connected", packets=3)


def test_an_icmp_error_about_another_syn_changes_nothing():
    stale, stranger = Talk(isn=5_000_000).syn(), Talk(ports=(40001, 6443)).syn()
    row = row_of([Talk().syn(), icmp_about(stale, 0.001, 13), icmp_about(stranger, 0.001, 13)])
    assert_has(row, handshake="pending", icmp_error=None)


def test_an_icmp_error_about_an_open_connection_is_noted_and_ends_nothing():
    talk = Talk().connect()
    talk.sent.append(icmp_about(talk.up(1, "PA", 10), 1.001, 1))
    assert_has(row_of(talk.sent), end_reason="open", icmp_error="host_unreachable", icmp_from=ROUTER)


def test_a_syn_ack_that_is_never_acknowledged_says_so():
    talk = Talk()
    for seconds in (0, 1, 3):
        talk.syn(seconds)
        talk.syn_ack(seconds + 0.001)
    row = row_of(talk.sent + later(60))
    assert_has(row, handshake="connected", handshake_acked=False, end_reason="client_gave_up", retransmits=0)


@pytest.mark.parametrize(("flags", "acked"), [("RA", True), ("R", False)])
def test_a_health_check_that_resets_at_once_is_connected(flags, acked):
    talk = Talk()
    talk.syn()
    talk.syn_ack(mss=1360)
    talk.up(0.002, flags)
    assert_has(
        row_of(talk.sent), handshake="connected", end_reason="client_reset", handshake_acked=acked, mss=1360
    )


@pytest.mark.parametrize(
    ("side", "flags", "reason"),
    [
        ("up", "FA", "client_fin"),
        ("down", "FA", "server_fin"),
        ("up", "R", "client_reset"),
        ("down", "R", "server_reset"),
    ],
)
def test_the_first_fin_or_reset_is_the_end_and_later_packets_still_belong(side, flags, reason):
    talk = Talk().connect()
    getattr(talk, side)(7200, flags)
    talk.down(9000, "R")
    assert_has(row_of(talk.sent), end_reason=reason, end_time=at(7200), packets=5, last_activity=at(9000))


def test_ports_used_again_make_new_rows():
    unanswered = Talk(isn=900_000_000)
    unanswered.syn(2)
    sent = Talk().connect().close(1).sent + unanswered.sent
    rows = rows_of(sent + Talk(isn=7).connect(2.3).sent + Talk(isn=800).connect(3).sent)
    assert [(row["handshake"], row["end_reason"], row["packets"]) for row in rows] == [
        ("connected", "client_fin", 6),
        ("abandoned", "client_gave_up", 1),
        ("connected", "lost", 3),
        ("connected", "open", 3),
    ]


def test_an_ack_from_time_wait_is_not_an_answer():
    talk = Talk()
    talk.syn(0)
    talk.down(0.001, seq=77, ack=CLIENT_ISN - 5000)
    talk.up(0.002, "R", seq=CLIENT_ISN - 5000)
    assert row_of(talk.sent)["handshake"] == "pending"
    row = row_of(talk.connect(1).exchange(2).sent)
    assert_has(row, handshake="connected", end_reason="open", syn_retries=1, server_bytes=200)


def test_a_simultaneous_open_is_one_connection():
    talk = Talk()
    talk.syn()
    talk.down(0.001, "S", seq=SERVER_ISN)
    talk.up(0.002, "SA", seq=CLIENT_ISN)
    talk.syn_ack(0.003)
    row = row_of(talk.exchange(1).sent)
    assert_has(row, client_ip=CLIENT, handshake="connected", syn_retries=0, connect_us=2000, client_bytes=100)


def test_fast_open_data_counts_once():
    talk = Talk()
    talk.up(0, "S", 50, seq=CLIENT_ISN)
    talk.down(0.001, "SA", seq=SERVER_ISN, ack=CLIENT_ISN + 1)
    talk.up(0.002, "PA", 50, seq=CLIENT_ISN + 1)
    assert row_of(talk.exchange(1).sent)["client_bytes"] == 150


def test_sequence_numbers_may_wrap():
    row = row_of(Talk(isn=2**32 - 150).connect().exchange(1).exchange(2).exchange(3).sent)
    assert_has(row, isn=2**32 - 150, client_bytes=300, retransmits=0, hole_side=None, stall_side=None)


def test_the_client_picks_one_of_two_syn_acks():
    talk = Talk()
    talk.syn()
    talk.down(0.0005, "SA", seq=12345)
    talk.syn_ack()
    talk.up(0.002)
    assert_has(row_of(talk.exchange(1).sent + later(9)), server_bytes=200, hole_side=None, packets=7)


def test_a_syn_written_after_its_syn_ack_still_starts_the_connection():
    syn, syn_ack, *rest = whole_talk()
    assert_has(row_of([syn_ack, syn, *rest]), handshake="connected", start_time=at(0), connect_us=1000)


def test_a_clock_that_steps_back_gives_no_negative_connect_time():
    talk = Talk()
    talk.syn(10)
    talk.syn_ack(9)
    assert_has(row_of(talk.sent), handshake="connected", connect_us=None)


@pytest.mark.parametrize(
    ("ports", "server_port"),
    [((40000, 6443), 6443), ((5000, 10250), 10250), ((40000, 5432), 5432), ((8091, 22), 22)],
)
@pytest.mark.parametrize("first", [3, 4])
def test_with_no_syn_the_server_has_the_known_or_lower_port(ports, server_port, first):
    sent = whole_talk(ports=ports)[first:]
    row = row_of(sent)
    assert_has(row, handshake="unseen", server_ip=SERVER, server_port=server_port, server_bytes=200)
    assert_has(row, start_time=at(sent[0].seconds), syn_retries=None, isn=None, handshake_acked=None)


def test_a_syn_ack_alone_names_the_server():
    assert_has(
        row_of(whole_talk(ports=(80, 50000))[1:]), handshake="unseen", server_port=50000, isn=CLIENT_ISN
    )


@pytest.mark.parametrize(("seen", "handshake"), [(CLIENT, "connected"), (SERVER, "unseen")])
def test_one_direction_only_is_marked_and_shows_no_stall(seen, handshake):
    talk = Talk().connect().exchange(1)
    for seconds in (2, 2.2, 2.6, 3.4):
        talk.up(seconds, "PA", 10, seq=CLIENT_ISN + 101)
        talk.down(seconds, "PA", 10, seq=SERVER_ISN + 201)
    row = row_of([each for each in talk.sent if each.packet.src == seen])
    assert_has(row, handshake=handshake, one_way=True, stall_side=None, connect_us=None)
    assert (row["client_bytes"], row["server_bytes"]) == ((110, None) if seen == CLIENT else (None, 210))


@pytest.mark.parametrize("link", [SLL, SLL2])
@pytest.mark.parametrize(
    ("sightings", "direction"),
    [
        ([(1, True), (2, True)], "outbound"),
        ([(1, False), (2, False)], "inbound"),
        ([(1, False), (2, True)], "forwarded"),
        ([(0, False)], "local"),
    ],
)
def test_the_direction_is_that_of_the_syn(link, sightings, direction):
    syn = Talk().syn().packet
    sent = [Sent(index * 1e-5, syn, interface=at, outgoing=out) for index, (at, out) in enumerate(sightings)]
    assert_has(row_of(by_time(sent), link), direction=direction, syn_retries=0)


def test_pcapng_flags_give_the_direction():
    file = Pcapng().interface()
    file.packet(linked(Talk().syn()), options={2: file.pack("I", 2)})
    assert replay_bytes(file.data)[0][0]["direction"] == "outbound"
