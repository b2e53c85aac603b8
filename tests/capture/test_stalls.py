import pytest

from tests.capture.captures import assert_has, row_of
from tests.capture.wire import CLIENT, CLIENT6, SERVER, SERVER6, Talk, icmp_about, later
from tests.rows import at

FULL = 1448  # an MSS of 1460, less the timestamps


def stall(talk, end, seconds, size, times=(0.2, 0.6, 1.4), flags="PA"):
    seq = end.next
    talk.send(end, seconds, flags, size, lost=True)
    for offset in times:
        talk.send(end, seconds + offset, flags, min(size, FULL), seq=seq, lost=True)
    return seq


def working(**options):
    return Talk(**options).connect().exchange(1)


@pytest.mark.parametrize("timestamps", [True, False])
def test_a_write_that_is_resent_with_no_answer_is_a_stall(timestamps):
    talk = working(timestamps=timestamps)
    stall(talk, talk.client, 10, 61)
    row = row_of(talk.sent, snap=96)
    assert_has(
        row, stall_side="client", stall_time=at(10), stall_us=1_400_000, stall_retries=3, retransmits=3
    )
    assert_has(row, stall_bytes=61, stall_df=True, stall_acked_bytes=100, stall_heard_time=at(1.001))


def test_an_ack_that_advances_clears_the_stall_and_a_duplicate_does_not():
    talk = working()
    stall(talk, talk.client, 10, 61)
    talk.down(12)
    assert_has(row_of(talk.sent), stall_side="client", stall_heard_time=at(12))
    talk.down(13, ack=talk.client.next)
    assert_has(row_of(talk.sent), stall_side=None, stall_retries=None, retransmits=3)


@pytest.mark.parametrize(("side", "flags"), [("up", "RA"), ("up", "FA"), ("down", "R")])
def test_a_stall_outlives_the_reset_or_fin_that_ends_it(side, flags):
    talk = working()
    stall(talk, talk.client, 10, 61)
    getattr(talk, side)(30, flags)
    assert_has(
        row_of(talk.sent), stall_side="client", stall_retries=3, end_time=at(30), stall_heard_time=at(1.001)
    )


def test_the_stalled_segment_is_the_oldest_not_the_tail_loss_probe():
    talk = working()
    oldest = talk.up(10, "PA", 300, lost=True).packet.seq
    newest = talk.up(10.1, "PA", 40, lost=True).packet.seq
    talk.up(10.3, "PA", 40, seq=newest, lost=True)
    talk.up(10.5, "PA", 300, seq=oldest, lost=True)
    assert_has(row_of(talk.sent), stall_time=at(10), stall_bytes=300, stall_retries=1, retransmits=2)


def test_offloaded_segments_are_reported_at_their_size_on_the_wire():
    talk = working().exchange(2, reply=20_000)
    seq = stall(talk, talk.server, 10, 9000)
    talk.down(13, "PA", 9000, seq=seq, lost=True)
    assert_has(row_of(talk.sent, snap=96), stall_side="server", stall_bytes=FULL, stall_acked_bytes=FULL)


@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_path_mtu_discovery_leaves_the_mtu_and_no_stall(client, server):
    talk = working(client=client, server=server)
    big = talk.down(2, "PA", FULL, lost=True)
    talk.sent.append(icmp_about(big, 2.001, 4, mtu=1300, quoted_bytes=100))
    talk.down(2.002, "A", 1200, seq=big.packet.seq)
    talk.down(2.002, "PA", FULL - 1200, seq=big.packet.seq + 1200)
    talk.up(2.003)
    assert_has(row_of(talk.sent, snap=96), icmp_mtu=1300, icmp_error=None, stall_side=None, retransmits=2)
    stall(talk, talk.server, 10, 61)
    assert row_of(talk.sent)["stall_acked_bytes"] <= 1200


def test_a_segment_that_may_be_fragmented_says_so():
    talk = working()
    stall(talk, talk.client, 10, FULL)
    talk.sent[-1].packet.flags = 0
    assert row_of(talk.sent)["stall_df"] is False


@pytest.mark.parametrize(("client_bytes", "side"), [(61, "client"), (0, "server")])
def test_of_two_stalls_the_earlier_one_with_payload_is_reported(client_bytes, side):
    talk = working()
    stall(talk, talk.client, 10, client_bytes, flags="PA" if client_bytes else "FA")
    stall(talk, talk.server, 20, 500)
    assert row_of(talk.sent)["stall_side"] == side


def test_a_stall_that_began_before_the_capture_is_not_taken_for_one_direction():
    talk = Talk()
    stall(talk, talk.client, 10, 61)
    assert_has(row_of(talk.sent), handshake="unseen", one_way=False, stall_retries=3, stall_acked_bytes=None)


@pytest.mark.parametrize(("resends", "side"), [(1, None), (4, "client")])
def test_resending_what_was_acknowledged_is_a_stall_only_if_it_goes_on(resends, side):
    talk = working()
    seq = talk.client.next
    for index in range(resends + 1):
        talk.up(10 + index, "PA", 61, seq=seq)
        talk.down(10.001 + index)
    assert_has(row_of(talk.sent), stall_side=side, retransmits=resends)


@pytest.mark.parametrize("garbage", [0, 1])
@pytest.mark.parametrize("answered", [True, False])
def test_keep_alives_are_a_stall_only_when_unanswered(answered, garbage):
    talk = working()
    for seconds in (15, 30, 45):
        talk.up(seconds, "A", garbage, seq=talk.client.next - 1)
        if answered:
            talk.down(seconds + 0.001)
    row = row_of(talk.sent)
    assert_has(row, retransmits=0, client_bytes=100, hole_side=None)
    if answered:
        assert row["stall_side"] is None
    else:
        assert_has(row, stall_side="client", stall_bytes=0, stall_retries=2, stall_time=at(15))


def test_a_capture_that_starts_with_a_keep_alive_invents_no_byte():
    talk = Talk()
    talk.up(0, seq=talk.client.next - 1)
    talk.down(0.001)
    assert_has(row_of(talk.exchange(5).sent + later(9)), client_bytes=100, hole_side=None)


@pytest.mark.parametrize("size", [0, 1], ids=["linux", "windows"])
def test_answered_zero_window_probes_are_not_a_stall(size):
    talk = working()
    talk.down(2, window=0)
    seq = talk.client.next - 1 + size
    for seconds in (3, 5, 9, 17):
        talk.up(seconds, "A", size, seq=seq, lost=True)
        talk.down(seconds + 0.001, window=0)
    assert_has(row_of(talk.sent), stall_side=None, retransmits=0)


def with_a_gap():
    talk = working()
    talk.down(2, "A", 2 * FULL, lost=True)
    return talk, talk.unseen().packet.seq


@pytest.mark.parametrize(("flags", "size"), [("PA", 300), ("A", 0), ("FA", 0), ("RA", 0)])
def test_any_later_segment_reveals_a_hole(flags, size):
    talk, _ = with_a_gap()
    talk.down(3, flags, size)
    assert_has(row_of(talk.sent), hole_side="server", hole_bytes=2 * FULL, stall_side=None)


def test_a_gap_that_the_receiver_acknowledges_was_the_captures_loss():
    talk, _ = with_a_gap()
    talk.down(3, "PA", 300)
    talk.up(3.001, ack=talk.server.next)
    assert_has(row_of(talk.sent + later(9)), hole_side=None, server_bytes=500 + 2 * FULL)


def test_a_hole_that_is_filled_is_gone():
    talk, seq = with_a_gap()
    talk.down(2.001, "PA", 300)
    talk.up(2.002)
    talk.down(2.3, "A", 2 * FULL, seq=seq)
    assert_has(row_of(talk.sent + later(9)), hole_side=None, retransmits=1)


def test_a_missed_fin_leaves_no_hole():
    talk = working()
    talk.down(2, "FA", lost=True)
    talk.unseen()
    talk.down(3, "RA")
    assert row_of(talk.sent + later(9))["hole_side"] is None


def test_reordering_is_neither_a_hole_nor_a_resend():
    talk = working()
    talk.down(2, "A", FULL)
    talk.down(2, "A", FULL)
    talk.sent[-2:] = reversed(talk.sent[-2:])
    assert_has(row_of(talk.sent + later(9)), hole_side=None, retransmits=0, server_bytes=200 + 2 * FULL)
