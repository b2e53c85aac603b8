"""After the handshake: waits, silences, round trips and resends."""

import pytest

from tests.capture.captures import SLL2, assert_has, row_of
from tests.capture.test_nat import BACKEND, NODE, through_a_node
from tests.capture.test_opening import FINISHED, handshake
from tests.capture.wire import Talk, later
from tests.rows import at


def used():
    return Talk().connect().exchange(1)


def ask(talk, seconds, size=300):
    talk.up(seconds, "PA", size)
    talk.down(seconds + 0.001)
    return talk


@pytest.mark.parametrize("first", [0, 3])
def test_acknowledged_requests_with_no_answer_wait_until_the_traces_end(first):
    talk = ask(ask(used(), 10), 15)
    row = row_of(through_a_node(talk.sent[first:], NODE, BACKEND) + later(40), SLL2, snap=96)
    assert_has(
        row, unanswered_time=at(10), unanswered_us=30_000_000, unanswered_bytes=600, unanswered_writes=2
    )


def test_the_wait_stays_as_it_was_when_the_client_left():
    talk = ask(used(), 10)
    talk.up(20, "FA")
    talk.down(20.001)
    assert_has(row_of(talk.sent + later(40)), unanswered_us=10_000_000, server_closed=False)
    talk.down(30, "FPA", 100)
    assert_has(row_of(talk.sent), unanswered_us=10_000_000, server_closed=True)


def test_nothing_waits_once_answered_or_while_unacknowledged():
    answered, lost, missed = ask(used(), 10), used(), ask(used(), 10)
    answered.down(15, "PA", 100)
    lost.up(10, "PA", 300, lost=True)
    missed.down(15, "PA", 100)
    missed.unseen()
    missed.up(15.001)
    finished = handshake((">", FINISHED), ("<", "A"))
    talks = (answered, lost, missed, finished)
    assert [row_of(talk.sent + later(40))["unanswered_us"] for talk in talks] == [None] * 4


def test_a_window_update_does_not_start_the_clock_for_a_later_request():
    talk = ask(used(), 1.01, 35)
    assert_has(row_of(talk.sent + later(40)), unanswered_time=at(1.01), unanswered_bytes=35)
    assert_has(row_of(ask(talk, 39).sent + later(40)), unanswered_time=at(39), unanswered_bytes=300)


def test_keep_alives_do_not_break_a_silence():
    talk = used().exchange(9.001)
    talk.up(20, seq=talk.client.next - 1)
    talk.down(20.001)
    talk.down(29.002, "FA")
    talk.up(29.003, "FPA", 24)
    assert_has(row_of(talk.sent), idle_us=20_000_000, survived_idle_us=8_000_000)


@pytest.mark.parametrize("reset", [True, False])
def test_the_silence_before_a_write_that_is_never_acknowledged_is_the_fatal_one(reset):
    talk = used()
    start = talk.up(61.001, "PA", 100, lost=True).packet.seq
    if reset:
        talk.down(61.002, "R")
    else:
        talk.up(61.3, "PA", 100, seq=start, lost=True)
    assert_has(row_of(talk.sent), idle_us=60_000_000, survived_idle_us=998_000)


def test_a_watch_that_ends_with_data_was_not_idle():
    talk = used()
    talk.down(61, "FPA", 100)
    assert row_of(talk.sent)["idle_us"] == 0


@pytest.mark.parametrize("side", ["server", "client"])
def test_the_round_trip_is_the_recent_one_to_the_slower_end(side):
    talk = used()
    send, acknowledge = (talk.up, talk.down) if side == "server" else (talk.down, talk.up)
    for second in range(2, 6):
        send(second, "PA", 100)
        acknowledge(second + 0.3)
    assert_has(row_of(talk.sent), rtt_side=side, rtt_us=300_000, rtt_min_us=1000, rtt_samples=6)


def test_neither_a_delayed_ack_nor_a_resent_segment_is_timed():
    talk = used()
    for second in range(2, 6):
        talk.up(second, "PA", 100)
        talk.down(second + 0.043)
        start = talk.up(second + 0.1, "PA", 100, lost=True).packet.seq
        talk.up(second + 0.4, "PA", 100, seq=start)
        talk.down(second + 0.5)
    assert_has(row_of(talk.sent), rtt_us=1000, rtt_samples=2)


@pytest.mark.parametrize("at_the_receiver", [False, True])
def test_segments_are_counted_as_on_the_wire_from_either_side_of_the_loss(at_the_receiver):
    talk = used()
    for second in (2, 3):
        start = talk.up(second, "PA", 2 * 1448, lost=True).packet.seq
        if at_the_receiver:
            talk.unseen()
        talk.up(second + 0.001, "PA", 3 * 1448)
        talk.up(second + 0.2, "PA", 2 * 1448, seq=start)
        talk.down(second + 0.201, ack=talk.client.next)
        talk.server.heard = talk.client.next
    row = row_of(through_a_node(talk.sent, NODE, BACKEND), SLL2, snap=96)
    assert_has(
        row,
        client_segments=11,
        client_retransmits=4,
        server_retransmits=0,
        resend_runs=2,
        resend_time=at(3.2),
    )


@pytest.mark.parametrize(("resent", "runs"), [((2.2, 2.6, 3.4), 1), ((2.01,), 0)])
def test_a_cut_is_one_run_of_resends_and_a_needless_tail_probe_is_none(resent, runs):
    talk = used()
    start = talk.up(2, "PA", 100).packet.seq
    for seconds in resent:
        talk.up(seconds, "PA", 100, seq=start)
    talk.down(3.5).packet["TCP"].options += [("NOP", None), ("NOP", None), ("SAck", (start, start + 100))]
    assert_has(row_of(talk.sent), client_retransmits=len(resent), resend_runs=runs)
