"""--since and --until: what a window shows, and the holes in it."""

import datetime
import os

import pytest

from dialtrace import inputs, pipeline
from dialtrace.cli.options import TIME
from dialtrace.cluster.model import Cluster
from dialtrace.flows.rewind import UNDATED
from dialtrace.flows.selection import Selection
from dialtrace.flows.tick import Source
from dialtrace.inputs.window import window_of
from dialtrace.store.recording import segments
from dialtrace.text import moment
from tests.fleet.traces import arrival, dial, read, save, timed_out
from tests.rows import at, tick
from tests.store.recorded import Run

DAY_S = 86_400


def verdict(*paths, **window):
    return pipeline.diagnose(
        inputs.resolve([str(path) for path in paths]), Cluster(), Selection(**window)
    ).verdict


@pytest.mark.parametrize("joined", [False, True])
def test_until_shows_each_connect_as_it_stood_then(tmp_path, joined):
    reset = {"end_time": at(60), "last_activity": at(60), "end_reason": "server_reset", "errno": "ECONNRESET"}
    later = {"stall_side": "client", "stall_time": at(50), "stall_us": 9_000_000, "retransmits": 6}
    rows = [
        dial(1, end_time=at(2), last_activity=at(2), end_reason="client_fin"),
        dial(2, **reset, **later),
        timed_out(29.5, last_activity=at(32.5)),
        dial(29.6, connect_us=3_000_000, syn_retries=2, end_time=at(40), last_activity=at(40)),
    ]
    paths = [save(tmp_path, "a", rows), *[save(tmp_path, "b", [arrival(rows[0])])] * joined]
    shown = read(*paths, until_us=at(30))[0]
    assert [(row["handshake"], row["end_reason"], row["errno"], row["stall_side"]) for row in shown] == [
        ("connected", "client_fin", None, None),
        ("connected", "open", None, None),
        ("pending", "open", None, None),
        ("pending", "open", None, None),
    ]
    assert [row["syn_retries"] for row in shown[2:]] == [0, 0] and shown[1]["retransmits"] is None
    assert max(value for row in shown for name, value in row.items() if "time" in name and value) <= at(30)


@pytest.mark.parametrize("nodes", ["a", "ab"])
def test_resends_that_cannot_be_dated_are_reported(tmp_path, nodes):
    counts = {
        "resend_runs": 6,
        "client_segments": 100,
        "server_segments": 100,
        "end_time": at(60),
        "last_activity": at(60),
    }
    paths = [
        save(
            tmp_path,
            "a",
            [
                dial(1, client_retransmits=20, **counts),
                dial(3, client_retransmits=20, **counts | {"resend_runs": 0}),
                dial(2, server_retransmits=6, **counts | {"client_segments": 3, "server_segments": 9000}),
            ],
        )
    ]
    paths += [save(tmp_path, node, []) for node in nodes[1:]]
    assert read(*paths, until_us=at(30))[1].lost == {UNDATED: 1}
    assert read(*paths, until_us=at(70))[1].lost == {}


def test_a_stall_and_an_unanswered_request_are_as_long_as_they_were_then(tmp_path):
    still_open = {"end_time": None, "end_reason": "open", "last_activity": at(70)}
    stalled = dial(
        1, stall_side="client", stall_time=at(20), stall_us=50_000_000, stall_retries=8, **still_open
    )
    path = save(tmp_path, "a", [stalled, dial(2, unanswered_us=75_000_000, **still_open)])
    first, second = read(path, until_us=at(30))[0]
    assert (first["stall_us"], first["stall_retries"], second["unanswered_us"]) == (10_000_000, 5, 5_000_000)


@pytest.mark.parametrize("nodes", ["a", "ab"])
def test_a_window_that_reaches_past_the_trace_has_a_hole(tmp_path, nodes):
    paths = [save(tmp_path, node, [dial(second) for second in range(1, 100, 5)]) for node in nodes]
    info = read(*paths, since_us=at(-50), until_us=at(200))[1]
    assert {each.gaps for each in (info, *info.parts)} == {((at(-50), at(0)), (at(100), at(200)))}
    assert verdict(*paths, until_us=at(200)) == "inconclusive"
    assert verdict(*paths, since_us=at(-1), until_us=at(101)) == "healthy"


@pytest.mark.parametrize("nodes", ["a", "ab"])
@pytest.mark.parametrize("window", [{"since_us": at(500)}, {"since_us": at(9000)}, {"until_us": at(-500)}])
def test_a_window_with_no_traced_time_is_not_healthy(tmp_path, nodes, window):
    paths = [save(tmp_path, node, [dial(1, end_time=None, end_reason="open")]) for node in nodes]
    assert read(*paths, **window)[1].gaps
    assert verdict(*paths, **window) == "inconclusive"


def test_a_window_that_ends_in_a_recording_s_missing_segments_has_a_hole(tmp_path):
    with Run(tmp_path) as run:
        run.segments(range(1, 7))
    for segment in segments(tmp_path)[2:4]:
        os.unlink(segment.location)
    assert read(tmp_path)[1].gaps == ((at(20), at(40)),)
    assert read(tmp_path, until_us=at(35))[1].gaps == ((at(20), at(35)),)
    assert read(tmp_path, since_us=at(22), until_us=at(35))[1].gaps == ((at(22), at(35)),)


def test_a_recorder_that_stopped_long_before_the_others_leaves_a_hole_in_its_part(tmp_path):
    for node, count in (("down", 3), ("slow", 28), ("up", 30)):
        with Run(tmp_path / node, node=node) as run:
            run.segments(range(1, count + 1))
    gaps = {part.node: part.gaps for part in read(tmp_path)[1].parts}
    assert gaps == {"down": ((at(30), at(300)),), "slow": (), "up": ()}


def test_a_clock_set_back_between_two_runs_is_a_step(tmp_path):
    for start_s, numbers in ((0, [1, 2, 3]), (10, [2])):
        with Run(tmp_path, start_s) as run:
            run.segments(numbers)
    assert read(tmp_path)[1].clock_steps == ((at(10), -20_000_000),)


@pytest.mark.parametrize("nodes", ["a", "ab"])
def test_a_lost_event_marks_only_its_own_window(tmp_path, nodes):
    ticks = (
        tick([], source=Source.LIVE, start_us=at(0), clock_us=at(second), lost={"events": 3 * (second > 60)})
        for second in range(10, 101, 10)
    )
    *_, last = pipeline.prepare(ticks, Cluster())
    paths = [save(tmp_path, node, [dial(5)], lost=last.info.lost, lossy=last.info.lossy) for node in nodes]
    assert read(*paths, until_us=at(55))[1].lost == read(*paths, since_us=at(75))[1].lost == {}
    assert read(*paths, since_us=at(55))[1].lost == {"events": 3 * len(nodes)}


@pytest.mark.parametrize(
    ("span_s", "since", "until", "expected"),
    [
        ((0, 3 * DAY_S), "02:00", None, ("24 02:00", None)),
        ((0, 3 * DAY_S), "2:00", "02:30", ("24 02:00", "24 02:30")),
        ((0, 3 * DAY_S), "23:50", "00:10", ("23 23:50", "24 00:10")),
        ((0, 3 * DAY_S), "04:00+02:00", None, ("24 02:00", None)),
        ((0, 600), "14:00", None, ("21 14:00", None)),
        ((0, 600), None, "14:30", (None, "21 14:30")),
    ],
)
def test_a_time_of_day_is_its_latest_in_the_trace(tmp_path, span_s, since, until, expected):
    assert moment(at(0)) == datetime.datetime(2026, 9, 21, 14, 13, 20, tzinfo=datetime.UTC)
    resolved = inputs.resolve([save(tmp_path, "a", [dial(1)], span=span_s)])
    window = window_of(resolved, TIME(since), TIME(until))
    assert tuple(time_us and f"{moment(time_us):%d %H:%M}" for time_us in window) == expected
