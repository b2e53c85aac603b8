import threading
import time

import pytest

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.rules.diagnoser import Diagnoser
from dialtrace_tui.trace.feed import Feed
from tests.rows import at, flow, tick
from tests.tui.driving import PATIENCE_S, Source


def test_totals_stay_exact_when_rows_leave(monkeypatch):
    monkeypatch.setattr("dialtrace_tui.trace.feed.MAX_ROWS_ENDLESS", 200)
    feed = Feed((tick([flow()] * 100, start_us=at(0), clock_us=at(n + 1)) for n in range(10)), Cluster())
    feed.start()
    assert feed.finish().connections == 1000
    assert feed.snapshot.rows.num_rows <= 200
    assert feed.snapshot.paths["attempts"].to_pylist() == [feed.snapshot.connections] == [1000]
    assert feed.snapshot.rate_per_s == 100


def test_the_source_is_read_while_the_rules_are_busy(monkeypatch):
    judging, drained, judge = threading.Event(), threading.Event(), Diagnoser.diagnosis
    waits = []

    def slow_diagnosis(self):
        judging.set()
        waits.append(drained.wait(20))
        return judge(self)

    def source():
        yield tick([flow()])
        judging.wait(20)
        yield from (tick([flow()]) for _ in range(50))
        drained.set()

    monkeypatch.setattr(Diagnoser, "diagnosis", slow_diagnosis)
    feed = Feed(source(), Cluster())
    feed.start()
    assert feed.finish().connections == 51
    assert all(waits)


def test_a_failure_of_the_source_is_raised_at_the_end():
    def source():
        yield tick([flow()])
        raise DialtraceError("the disk is full")

    feed = Feed(source(), Cluster())
    feed.start()
    with pytest.raises(DialtraceError, match="disk is full"):
        feed.finish()


def test_a_failure_of_the_rules_does_not_cut_the_source_short(monkeypatch):
    failed, finished = threading.Event(), []

    def broken(self, tick):
        failed.set()
        raise ZeroDivisionError

    def source():
        yield tick([flow()])
        failed.wait(20)
        yield tick([flow()])
        finished.append(True)

    monkeypatch.setattr(Diagnoser, "add", broken)
    feed = Feed(source(), Cluster())
    feed.start()
    with pytest.raises(ZeroDivisionError):
        feed.finish()
    assert finished


def test_while_only_the_clock_moves_the_status_follows_it_and_the_pages_only_now_and_then():
    source = Source()
    feed = Feed(source, Cluster())
    feed.start()

    def at_second(second, rows=()):
        source.send(tick(rows, start_us=at(0), clock_us=at(second)))
        deadline = time.monotonic() + PATIENCE_S
        while not (feed.status.info and feed.status.info.clock_us == at(second)):
            assert time.monotonic() < deadline
            time.sleep(0.005)
        return feed.snapshot

    first = at_second(1, [flow()])
    assert at_second(2) is first
    assert at_second(3, [flow()]).connections == 2
    assert at_second(12).timeline.end_us == at(3)
    assert at_second(13).timeline.end_us == at(13)
    source.send(None)
    assert feed.finish().end_us == at(13)
