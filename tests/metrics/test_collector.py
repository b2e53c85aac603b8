import re
import socket
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Capability, Source
from dialtrace.metrics import collector
from dialtrace.metrics.collector import TraceMetrics
from dialtrace.metrics.connects import MOST_SERVERS
from dialtrace.metrics.server import MetricsServer
from tests.lab import tools
from tests.rows import at, flow, tick
from tests.store.recorded import Run, watch

KAS = {"role": "kas", "server": "192.0.2.20:6443"}


class Served:
    def __init__(self, server, metrics):
        self.address, self.metrics = server.server_address, metrics

    def tick(self, clock_s, rows=(), open_rows=(), **info):
        span = {"start_us": at(0), "clock_us": at(clock_s), "capabilities": frozenset({Capability.ERRNO})}
        self.metrics.add(tick(rows, open_rows, source=Source.LIVE, **span, **info))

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
def served(tmp_path):
    with Run(tmp_path) as run, MetricsServer("127.0.0.1", 0) as server:
        metrics = TraceMetrics(Cluster(), run.recorder)
        server.start(metrics)
        yield Served(server, metrics)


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
    served.tick(30, [flow(server_ip="192.0.2.21"), *refusals(range(30))])
    text = served.get("/metrics")
    tools.run("promtool", "check", "metrics", input=text)
    used = set(re.findall(r"dialtrace_\w+", (tools.REPOSITORY / "deploy/alerts.yaml").read_text()))
    assert used <= set(re.findall(r"dialtrace_\w+", text))


@pytest.mark.live
def test_promtool_accepts_the_alerts_and_they_fire_when_they_should():
    tools.run("promtool", "check", "rules", tools.REPOSITORY / "deploy/alerts.yaml")
    tools.run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))
