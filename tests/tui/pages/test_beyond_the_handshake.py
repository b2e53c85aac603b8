"""Lookups, slowness, loss, stalls, zones, and rows that come from text."""

from dataclasses import replace

import pyarrow as pa

from dialtrace.cluster.model import Cluster, Node
from dialtrace.flows.lookups import LOOKUP_SCHEMA
from dialtrace.flows.tick import Source
from dialtrace.rules.diagnosis import Diagnosis, Verdict
from tests.rows import at, flow, table, tick
from tests.tui.driving import LARGE, on_screen, opened

UNSURE = Diagnosis(Verdict.INCONCLUSIVE, "Hm.")


def lookup(number, name, result, **columns):
    asked = {"client_ip": "192.0.2.10", "resolver_ip": "192.0.2.53", "type": "A", "start_time": at(number)}
    return asked | {"id": number, "name": name, "result": result, "latency_us": 900} | columns


@on_screen
async def test_lookups_are_summed_by_question_with_the_failing_first_and_can_be_filtered():
    rows = [lookup(n, "[b]api.example.com", "servfail") for n in range(3)]
    rows += [lookup(n, "registry.example.com", "answered", answers="192.0.2.7") for n in range(3, 9)]
    ticks = [replace(tick([flow()]), lookups=pa.Table.from_pylist(rows, LOOKUP_SCHEMA))]
    async with opened(ticks, diagnosis=UNSURE) as user:
        assert "! [b]api.example.com A 3/3 servfail" in user.words
        await user.press("4")
        assert user.selected.startswith("! [b]api.example.com") and "3/3 servfail" in user.selected
        assert "0/6 192.0.2.7" in user.words
        await user.press("enter")
        assert user.text.count("servfail") == 3
        await user.press("enter")
        assert "Resolver 192.0.2.53 Result servfail" in user.words
        await user.press("4")
        await user.filter("handshake:failed")
        assert "servfail" in user.text and "registry" not in user.text
        await user.filter("name:registry")
        assert "servfail" not in user.text and "registry" in user.text


@on_screen
async def test_a_slow_lossy_server_stands_beside_its_peers_on_a_small_screen():
    fine = {"client_segments": 90, "server_segments": 0, "retransmits": 0, "rtt_us": 2000}
    rows = [flow(server_ip=f"192.0.2.{host}", **fine) for host in (21, 22)]
    rows += [flow(server_ip="192.0.2.23", **fine | {"rtt_us": 420_000, "retransmits": 10})]
    async with opened([tick(rows)], diagnosis=UNSURE) as user:
        assert "✓ 1 2.0ms 0% ✓ 1 2.0ms 0% ✓ 1 420ms 10%" in user.words
        await user.press("2")
        assert "192.0.2.23:6443" in user.selected and "420 ms 10%" in user.selected
        assert "round trip 420 ms (peers 2.0 ms) · resent 10% (peers 0%)" in user.words


@on_screen
async def test_a_request_that_goes_unanswered_shows_while_its_connection_is_open():
    waiting = {"client_bytes": 300, "server_bytes": 0, "unanswered_us": 12_000_000, "unanswered_bytes": 300}
    hung = flow(end_reason="open", end_time=None, **waiting)
    async with opened([tick([], [hung])], diagnosis=UNSURE) as user:
        assert "! 1/1" in user.text
        await user.press("3", "f")
        assert "no answer 12 s" in user.selected
        await user.press("enter")
        assert "A request has had no answer for 12 s." in user.words and "still open" in user.words


@on_screen
async def test_the_map_groups_nodes_by_zone():
    nodes = tuple(Node(f"w-{n}", (f"192.0.2.{n}",), zone="ab"[n % 2]) for n in range(1, 5))
    rows = [flow(client_ip=node.internal_ips[0]) for node in nodes]
    async with opened([tick(rows)], Cluster(nodes), diagnosis=UNSURE) as user:
        assert "w-2" in user.line_with("workers in a") and "w-1" in user.line_with("workers in b")


@on_screen
async def test_a_log_line_with_no_client_address_or_time_works_on_every_page():
    unknown = dict.fromkeys(
        ("client_ip", "client_port", "server_ip", "start_time", "end_time", "last_activity")
    )
    logged = (
        flow(handshake="timeout", server_name="api.example.com", origin="k.log", origin_line=12) | unknown
    )
    empty = tick([], source=Source.TEXT)
    async with opened([replace(empty, final=table([logged]))], size=LARGE, diagnosis=UNSURE) as user:
        assert "! 1/1" in user.text
        await user.press("2", "s", "s", "+", "-")
        assert "unknown api.example.com:6443 kube-apiserver 1 1 timeout" in user.selected
        await user.press("enter", "c", "enter", "c")
        assert "Logged k.log:12" in user.words and "the log says: timeout" in user.words
        await user.press("3", *"ssssss")
        await user.filter("api.example")
        assert "k.log:12" in user.selected
