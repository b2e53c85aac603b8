"""The tracker, fed what real probes once reported. It needs no root."""

import gzip
import random
from contextlib import suppress

import pytest

from dialtrace.flows.batches import to_table
from dialtrace.probes._tracker import ProbeTracker
from dialtrace.probes.events import EventKind, port_bits
from tests.probes import outcomes, recordings
from tests.probes.recordings import split
from tests.probes.tracing import having, pick

EVENTS, LOCAL_EVENTS = (
    gzip.decompress(path.read_bytes()) for path in (recordings.OUTCOMES, recordings.LOCAL)
)

EVENT_SYN_SENT = 5


def with_losses(stream, share, seed):
    chance = random.Random(seed)
    return b"".join(
        event for event in split(stream) if event[2] >= EventKind.CLOCK or chance.random() > share
    )


def replayed(events, max_flows=1000, with_unseen=False):
    tracker = ProbeTracker(port_bits(None), max_flows)
    tracker.feed(events)
    tracker.finish()
    final, _, (_, _, evicted, *_) = tracker.take(False)
    return [
        row for row in to_table(final).to_pylist() if with_unseen or row["handshake"] != "unseen"
    ], evicted


@pytest.fixture(scope="module")
def rows():
    return replayed(EVENTS)[0]


@pytest.mark.parametrize("case", outcomes.CASES, ids=str)
def test_a_recorded_connect_gives_one_row_that_says_how_it_went(rows, case):
    outcomes.check(case, rows)


def test_a_dial_whose_first_syn_was_missed_loses_no_fact():
    """The probes miss it when another dial on the same CPU comes before the packet leaves."""
    rows, _ = replayed(b"".join(event for event in split(EVENTS) if event[2] != EVENT_SYN_SENT))
    for case in outcomes.CASES:
        outcomes.check(case, rows)


def test_a_row_is_open_until_it_is_final_and_keeps_its_id():
    tracker, final, shown = ProbeTracker(port_bits(None), 1000), {}, {}
    for event in split(EVENTS):
        tracker.feed(event)
        if event[2] != EventKind.CLOCK:
            continue
        now_final, now_open = (
            to_table(part).select(["id", "server_port"]) for part in tracker.take(True)[:2]
        )
        for row in now_final.to_pylist():
            assert row["id"] not in final
            final[row["id"]] = row["server_port"]
        for row in now_open.to_pylist():
            assert row["id"] not in final
            assert shown.setdefault(row["id"], row["server_port"]) == row["server_port"]
    tracker.finish()
    final |= {row["id"]: row["server_port"] for row in to_table(tracker.take(False)[0]).to_pylist()}
    assert shown and shown.items() <= final.items()


@pytest.mark.parametrize("share", [0.02, 0.2, 0.6])
def test_lost_events_invent_no_row_and_no_timeout(share):
    for seed in range(40):
        rows, _ = replayed(with_losses(EVENTS, share, seed))
        for case in outcomes.CASES:
            found = having(rows, server_port=case.port)
            assert len(found) <= 1, (seed, case)
            if found and found[0]["handshake"] == "timeout":
                assert case.way.handshake == "timeout", (seed, case)


def test_both_ends_on_one_node_are_one_row():
    rows, _ = replayed(LOCAL_EVENTS)
    assert len(rows) == recordings.LOCAL_CONNECTS
    assert {pick(row, "direction", "handshake", "client_bytes") for row in rows} == {
        ("local", "connected", 4),
        ("local", "refused", 0),
    }


@pytest.mark.parametrize("share", [0.05, 0.3, 0.7])
def test_lost_events_do_not_split_a_local_connection(share):
    real = {row["client_port"] for row in replayed(LOCAL_EVENTS)[0]}
    for seed in range(40):
        rows, _ = replayed(with_losses(LOCAL_EVENTS, share, seed), with_unseen=True)
        rows = [row for row in rows if row["server_port"] != 10250]
        ports = [row["client_port"] for row in rows if row["client_port"]]
        assert len(ports) == len(set(ports)) and set(ports) <= real, seed
        assert len(rows) <= recordings.LOCAL_CONNECTS and not having(rows, handshake="timeout")


def test_a_bound_on_flows_evicts_and_counts():
    rows, evicted = replayed(EVENTS, max_flows=4)
    assert evicted >= len(having(rows, end_reason="evicted")) > 0


def test_damaged_events_never_crash_it():
    events = list(split(EVENTS))
    for seed in range(200):
        chance = random.Random(seed)
        tracker = ProbeTracker(port_bits(None), chance.choice([2, 1000]))
        for event in chance.choices(events, k=300):
            damaged = bytearray(event)
            if chance.random() < 0.5:
                damaged[chance.choice([2, 3, chance.randrange(len(event))])] = chance.randrange(76)
            with suppress(ValueError):
                tracker.feed(bytes(damaged))
        tracker.finish()
        to_table(tracker.take(False)[0]).validate(full=True)


def test_an_event_cut_short_is_refused():
    with pytest.raises(ValueError, match="cut short"):
        replayed(EVENTS[:-3])
