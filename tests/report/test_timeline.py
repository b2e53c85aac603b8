from dataclasses import replace

from dialtrace.flows.summary import path_key, with_results
from dialtrace.report import timeline as timeline_module
from dialtrace.report.strips import marks
from dialtrace.report.timeline import Timeline
from tests.rows import at, flow
from tests.rows import table as plain_table


def table(rows):
    return with_results(plain_table(rows))


def test_connects_fall_in_the_step_of_their_time():
    rows = [
        flow(start_time=at(1), connect_us=900),
        flow(start_time=at(2)),
        flow(start_time=at(3), handshake="unseen"),
    ]
    rows += [flow(start_time=at(60), handshake="refused"), flow(start_time=at(99), handshake="pending")]
    series = Timeline().adding(table(rows), at(0), at(100)).total(4)
    assert (series.connected, series.failed, series.waiting) == ([2, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1])
    assert series.slowest_us == [900, 0, 0, 0]


def test_it_fits_a_window_though_connections_began_before_it():
    rows = [flow(start_time=at(-9000)), flow(start_time=at(-5), handshake="timeout"), flow(start_time=at(70))]
    series = Timeline().adding(table(rows), at(0), at(100)).total(2)
    assert (series.start_us, series.end_us) == (at(0), at(100))
    assert (series.connected, series.failed) == ([0, 1], [1, 0])


def test_time_that_was_not_traced_is_not_drawn_as_silence():
    timeline = Timeline().adding(table([flow(start_time=at(1))]), at(0), at(100))
    series = replace(timeline, gaps=((at(50), at(75)),)).total(4)
    assert "".join(mark for mark, _ in marks(series)) == "▅·░·"


def test_an_old_connection_that_stalls_shows_when_it_stalled():
    row = flow(handshake="unseen", start_time=at(0), stall_side="client", stall_time=at(80))
    series = Timeline().adding(table([row]), at(0), at(100)).total(2)
    assert (series.connected, series.broke) == ([0, 0], [0, 1])


def test_a_year_of_ticks_keeps_exact_counts_and_the_times_of_its_failures():
    timeline = Timeline()
    for power in range(26):
        timeline = timeline.adding(table([flow(start_time=at(2**power), handshake="timeout")]))
    assert sum(timeline.total(50).failed) == 26
    assert timeline.failures_us() == (at(1), at(2**25))
    assert timeline.cells.num_rows < 26


def test_each_path_has_its_own_series():
    rows = [flow(server_port=1, start_time=at(0)), flow(server_port=2, start_time=at(10))]
    by_path = Timeline().adding(table(rows)).by_path(2)
    series = [by_path.of(path_key("192.0.2.10", "192.0.2.20", port)).connected for port in (1, 2, 3)]
    assert series == [[1, 0], [0, 1], [0, 0]]


def test_a_scan_cannot_grow_it_without_end(monkeypatch):
    monkeypatch.setattr(timeline_module, "_MAX_CELLS", 50)
    timeline = Timeline().adding(table(flow(server_port=n, start_time=at(n)) for n in range(1, 400)))
    assert 0 < timeline.cells.num_rows <= 50
