import math
import random

import pytest

from dialtrace.flows import summary as summary_module
from dialtrace.flows.schema import Handshake
from dialtrace.flows.summary import OTHER, Summary
from tests.rows import at, flow, tick


def paths_of(*ticks):
    summary = Summary()
    for one in ticks:
        summary.add(one)
    return summary.paths().to_pylist()


def test_no_rows_give_no_paths():
    assert paths_of() == paths_of(tick([])) == []


def test_each_outcome_is_counted_across_ticks():
    rows = [flow(handshake=outcome.value) for count, outcome in enumerate(Handshake, 1) for _ in range(count)]
    (path,) = paths_of(tick(rows[::2]), tick(rows[1::2]))
    assert [path[outcome] for outcome in Handshake] == [1, 2, 3, 4, 5, 6, 7, 8]
    assert (path["attempts"], path["failed"]) == (36, 2 + 3 + 4 + 6)


def test_a_connect_that_the_rules_count_as_failed_is_failed_here_too():
    retried = {"syn_retries": 3, "last_activity": at(7), "end_reason": "open", "end_time": None}
    rows = [flow(handshake="pending", **retried), flow(handshake_acked=False, **retried), flow()]
    (path,) = paths_of(tick(rows))
    assert (path["failed"], path["unanswered"], path["connected"], path["pending"]) == (2, 2, 1, 0)


def test_a_connection_broke_if_its_request_drew_nothing_but_not_if_it_asked_nothing():
    silent = {"server_bytes": 0, "end_reason": "server_fin"}
    rows = [flow(client_bytes=300, **silent), flow(client_bytes=0, **silent), flow(server_bytes=9)]
    (path,) = paths_of(tick(rows))
    assert (path["failed"], path["broke"], path["served"]) == (0, 1, 1)


def test_failures_come_before_busier_healthy_paths():
    rows = [flow(server_port=1)] * 9 + [flow(server_port=2, handshake="pending")]
    rows.append(flow(server_port=3, handshake="refused"))
    assert [path["server_port"] for path in paths_of(tick(rows))] == [3, 2, 1]


def test_open_rows_replace_the_previous_snapshot():
    waiting = tick([], [flow(handshake="pending", connect_us=None)])
    assert [(p["attempts"], p["pending"]) for p in paths_of(waiting, waiting)] == [(1, 1)]
    (path,) = paths_of(waiting, tick([flow(handshake="timeout", connect_us=None)]))
    assert (path["attempts"], path["pending"], path["timeout"], path["p50_us"]) == (1, 0, 1, None)


def test_percentiles_are_within_a_step_of_the_exact_ones():
    chance = random.Random(1)
    samples = {port: [int(chance.lognormvariate(5 + port, 1)) for _ in range(10**port)] for port in range(4)}
    rows = [flow(server_port=port, connect_us=us) for port, values in samples.items() for us in values]
    chance.shuffle(rows)
    paths = paths_of(tick(rows[:500]), tick(rows[500:900], rows[900:]))
    assert len(paths) == 4
    for path in paths:
        ordered = sorted(samples[path["server_port"]])
        for percent in (50, 90, 99):
            exact = ordered[math.ceil(len(ordered) * percent / 100) - 1]
            assert exact <= path[f"p{percent}_us"] <= exact * 1.045


def test_latency_steps_widen_instead_of_growing_without_end(monkeypatch):
    monkeypatch.setattr(summary_module, "_MAX_LATENCY_CELLS", 20)
    (path,) = paths_of(tick(flow(connect_us=us) for us in range(1, 1001)))
    assert path["p50_us"] == pytest.approx(500, rel=0.42)
    assert path["p99_us"] == 1000


def test_past_the_bound_totals_stay_exact_and_failures_keep_their_rows(monkeypatch):
    monkeypatch.setattr(summary_module, "MAX_PATHS", 20)
    ticks = [tick(flow(server_port=100 * n + port) for port in range(1, 30)) for n in range(70)]
    paths = paths_of(tick([flow(server_port=9999, handshake="refused")]), *ticks)
    assert len(paths) <= 20
    assert sum(path["attempts"] for path in paths) == 1 + 29 * 70
    assert (paths[0]["server_port"], paths[1]["client_ip"]) == (9999, OTHER)


def test_an_address_before_dnat_is_not_put_on_its_backends_node():
    (path,) = paths_of(tick([flow(backend_ip="192.0.2.30", server_node="master-1")]))
    assert path["server_node"] is None


def test_a_path_shared_by_two_processes_is_named_for_neither():
    kubelet = flow(comm="kubelet", client_role="kubelet", client_node="worker-0")
    (alone,) = paths_of(tick([kubelet, flow(comm=None, client_role=None)]))
    (shared,) = paths_of(tick([kubelet]), tick([flow(comm="curl", client_role=None)]))
    assert (alone["comm"], alone["client_role"]) == ("kubelet", "kubelet")
    assert (shared["comm"], shared["client_role"], shared["client_node"]) == (None, None, "worker-0")
