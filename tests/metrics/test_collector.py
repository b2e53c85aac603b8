import re
import socket
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.flows.lookups import LOOKUP_SCHEMA
from dialtrace.flows.tick import Capability, Source
from dialtrace.metrics import collector
from dialtrace.metrics.collector import TraceMetrics
from dialtrace.metrics.findings import RecentFindings, diagnosis_families
from dialtrace.metrics.lookups import MOST_RESOLVERS
from dialtrace.metrics.series import MOST_SERVERS
from dialtrace.metrics.server import MetricsServer
from dialtrace.rules.diagnosis import Confidence, Diagnosis, Finding, Party, Severity, Verdict
from tests.lab import tools
from tests.rows import at, flow, tick
from tests.store.recorded import Run, lookup, watch

KAS = {"role": "kas", "server": "192.0.2.20:6443"}


class Served:
    def __init__(self, server, metrics):
        self.address, self.metrics = server.server_address, metrics

    def tick(self, clock_s, rows=(), open_rows=(), lookups=(), **info):
        span = {"start_us": at(0), "clock_us": at(clock_s), "capabilities": frozenset({Capability.ERRNO})}
        asked = pa.Table.from_pylist(list(lookups), LOOKUP_SCHEMA)
        self.metrics.add(replace(tick(rows, open_rows, source=Source.LIVE, **span, **info), lookups=asked))

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.address[1]}{path}", timeout=30) as response:
            return response.read().decode()

    def samples(self, name, **labels):
        found = (
            each for family in text_string_to_metric_families(self.get("/metrics")) for each in family.samples
        )
        return [
            each
            for each in found
            if each.name == f"dialtrace_{name}" and labels.items() <= each.labels.items()
        ]

    def total(self, name, **labels):
        samples = self.samples(name, **labels)
        assert samples
        return sum(each.value for each in samples)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Scrapes wait for the rules, which do not rest, so that each sees every tick before it."""
    monkeypatch.setattr(collector, "SCRAPE_WAIT_S", 60)
    monkeypatch.setattr(collector, "REST_FACTOR", 0)
    cluster = Cluster()
    with (
        Run(tmp_path) as run,
        MetricsServer("127.0.0.1", 0) as server,
        TraceMetrics(lambda: cluster, run.recorder, run.warnings.append) as metrics,
    ):
        server.start(metrics)
        yield Served(server, metrics)
    assert run.warnings == []


def refusals(seconds):
    refused = {"handshake": "refused", "end_reason": "server_reset", "errno": "ECONNREFUSED"}
    return [flow(start_time=at(second), server_role="kas", **refused) for second in seconds]


def test_connects_are_counted_by_role_server_and_outcome(served):
    served.tick(
        5, [flow(server_role="kas"), *refusals([1, 2]), flow(server_ip="2001:db8::1", server_port=80)]
    )
    assert served.total("connects_total", **KAS, outcome="connected") == 1
    assert served.total("connects_total", **KAS, outcome="refused") == 2
    assert served.total("connects_total", **KAS, outcome="timeout") == 0
    assert served.total("connects_total", role="unknown", server="[2001:db8::1]:80") == 1


def test_a_long_lived_connection_counts_once_and_as_soon_as_it_connects(served):
    tunnel, older = watch(), watch(handshake="unseen")
    served.tick(1, [flow()], [tunnel | {"handshake": "pending"}, older])
    assert served.total("connects_total") == 1
    for second in (2, 3):
        served.tick(second, open_rows=[tunnel, older])
        assert served.total("connects_total") == 2
    served.tick(4, [tunnel | {"end_time": at(4), "end_reason": "client_fin"}])
    assert served.total("connects_total") == 2


def test_the_histogram_holds_the_connects_dialled_here(served):
    times_us = [200, 1000, 1_020_000]
    served.tick(5, [*(flow(connect_us=us) for us in times_us), flow(direction="inbound"), *refusals([1])])
    buckets = {each.labels["le"]: each.value for each in served.samples("connect_duration_seconds_bucket")}
    assert [buckets[le] for le in ("0.00025", "0.001", "1.0", "2.5", "+Inf")] == [1, 2, 2, 3, 3]
    assert served.total("connect_duration_seconds_sum") == pytest.approx(1.0212)


def test_a_scan_of_many_servers_is_counted_whole_in_few_series_that_later_expire(served):
    served.tick(5, [flow(server_port=port) for port in range(1, 3001)])
    assert len({each.labels["server"] for each in served.samples("connects_total")}) == MOST_SERVERS + 1
    assert served.total("connects_total") == 3000
    served.tick(4000, [flow(server_role="kas", start_time=at(3999))])
    assert served.total("connects_total", **KAS) == 1


def test_a_finding_names_its_culprit_and_clears_when_the_server_is_back(served):
    served.tick(30, refusals(range(30)))
    assert served.total("findings") == served.total("findings", id="listener-down", culprit="192.0.2.20") == 1
    served.tick(60, [flow(start_time=at(second)) for second in range(31, 60)])
    assert served.total("findings") == 0


def test_a_finding_clears_once_its_evidence_is_old(served):
    lost = {"handshake": "timeout", "end_reason": "client_gave_up"}
    for minute in range(22):
        seconds = range(minute * 60, minute * 60 + 60, 2)
        rows = [
            flow(start_time=at(second), **lost if second < 60 and second % 6 == 2 else {})
            for second in seconds
        ]
        served.tick(minute * 60 + 60, rows)
        if minute == 0:
            assert served.total("findings", id="intermittent-timeouts") == 1
    assert served.total("findings") == 0


def test_a_lasting_fault_stays_active_as_the_window_moves(served):
    for minute in range(22):
        served.tick(minute * 60 + 60, refusals(range(minute * 60, minute * 60 + 60, 10)))
        if minute % 5 == 1:
            assert served.total("findings", id="listener-down") == 1


def test_a_connect_that_is_still_retrying_counts_as_the_rules_count_it(served):
    waiting = watch(
        handshake="pending", connect_us=None, start_time=at(1), syn_retries=3, last_activity=at(8)
    )
    served.tick(9, open_rows=[waiting])
    served.tick(20, [waiting | {"handshake": "timeout", "end_time": at(11), "end_reason": "client_gave_up"}])
    assert served.total("connects_total") == served.total("connects_total", outcome="timeout") == 1


def test_lookups_are_counted_by_resolver_and_result_in_few_series(served):
    failing = [lookup(1, resolver_ip=f"10.1.0.{n}", result="unanswered", latency_us=None) for n in range(200)]
    served.tick(5, lookups=[lookup(1, latency_us=700), lookup(2, latency_us=80_000), *failing])
    assert served.total("lookups_total", resolver="192.0.2.53", result="answered") == 2
    assert served.total("lookups_total", result="unanswered") == 200
    assert len({each.labels["resolver"] for each in served.samples("lookups_total")}) == MOST_RESOLVERS + 1
    assert served.total("lookup_duration_seconds_bucket", le="0.001") == 1
    assert "api-int" not in served.get("/metrics")


def test_a_round_trip_is_shown_while_it_is_recent(served):
    trips = [
        flow(server_role="kas", rtt_us=us, start_time=at(1), last_activity=at(2)) for us in (420_000, 460_000)
    ]
    served.tick(5, trips)
    assert served.total("round_trip_seconds", **KAS) == 0.42
    served.tick(400)
    assert served.samples("round_trip_seconds") == []


def test_an_unanswered_request_counts_once_and_a_window_update_does_not(served):
    hung = watch(server_role="kas", unanswered_us=6_000_000, unanswered_bytes=300)
    idle = watch(server_role="kas", unanswered_us=90_000_000, unanswered_bytes=35)
    served.tick(10, open_rows=[hung, idle])
    served.tick(30, [hung | {"end_time": at(20), "end_reason": "client_fin"}], [idle])
    assert served.total("unanswered_requests_total", **KAS) == 1


def test_trouble_that_no_rule_explains_shows_and_is_not_healthy(served):
    no_buffers = {"handshake": "local_error", "end_reason": "error", "errno": "ENOBUFS", "connect_us": None}
    served.tick(60, [flow(start_time=at(second), server_role="kas", **no_buffers) for second in range(60)])
    assert served.total("unexplained") == 1
    assert served.total("verdict") == served.total("verdict", verdict="inconclusive") == 1


def test_an_absorbed_fault_keeps_its_series():
    vip = (Party("192.0.2.5"),)
    found = Finding("lb-hairpin", Severity.FAULT, Confidence.OBSERVED, "", vip, absorbed=("port-filtered",))
    family = next(diagnosis_families(Diagnosis(Verdict.FAULT, "", (found,))))
    active = {
        (each.labels["id"], each.labels["culprit"]): each.value for each in family.samples if each.value
    }
    assert active == {("lb-hairpin", "192.0.2.5"): 1, ("port-filtered", "192.0.2.5"): 1}


def test_ticks_and_scrapes_go_on_while_the_rules_are_busy(served, monkeypatch):
    busy, release = threading.Event(), threading.Event()
    monkeypatch.setattr(RecentFindings, "diagnosis", lambda self: busy.set() or (release.wait(60) and None))
    monkeypatch.setattr(collector, "SCRAPE_WAIT_S", 0)
    try:
        served.tick(5, refusals(range(5)))
        served.get("/metrics")
        assert busy.wait(60)
        served.tick(6, refusals([5]))
        assert served.total("connects_total", outcome="refused") == 5
        assert served.get("/healthz") == "ok\n"
    finally:
        release.set()


def test_lost_events_start_at_zero_and_add_up(served):
    assert served.total("lost_events_total") == 0
    served.tick(1, lost={"events": 4, "evicted": 1})
    assert served.total("lost_events_total") == 5


def test_healthz_fails_once_the_tracer_stops_ticking(served, monkeypatch):
    assert served.get("/healthz") == "ok\n"
    monkeypatch.setattr(collector, "STUCK_AFTER_S", 0)
    with pytest.raises(urllib.error.HTTPError, match="503"):
        served.get("/healthz")


def test_clients_that_say_nothing_do_not_hold_up_a_scrape(served):
    with ExitStack() as idle:
        for _ in range(5):
            idle.enter_context(socket.create_connection(served.address))
        assert served.get("/healthz") == "ok\n"


def test_a_port_in_use_is_a_clear_error(served):
    with pytest.raises(DialtraceError, match=r"cannot serve metrics on 127\.0\.0\.1:.*already in use"):
        MetricsServer(*served.address)


@pytest.mark.live
def test_promtool_accepts_the_metrics_and_the_alerts_use_only_those(served):
    served.tick(30, [flow(server_ip="192.0.2.21", rtt_us=300), *refusals(range(30))], lookups=[lookup(1)])
    text = served.get("/metrics")
    tools.run("promtool", "check", "metrics", input=text)
    used = set(re.findall(r"dialtrace_\w+", (tools.REPOSITORY / "deploy/alerts.yaml").read_text()))
    assert used <= set(re.findall(r"dialtrace_\w+", text))


@pytest.mark.live
def test_promtool_accepts_the_alerts_and_they_fire_when_they_should():
    tools.run("promtool", "check", "rules", tools.REPOSITORY / "deploy/alerts.yaml")
    tools.run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))
