import re
from dataclasses import replace

import pytest

from dialtrace.cluster.model import Cluster, Node
from dialtrace.rules.diagnosis import Diagnosis, Party, Tunnels, Verdict
from tests.rows import at, flow, tick
from tests.tui.driving import demo, on_screen, opened
from tests.tui.incident import Incident

HEALTHY = Diagnosis(Verdict.HEALTHY, "Nothing is wrong.")
LARGE_CLUSTER = Incident("2001:db8::{}", workers=500, seconds=10)


def everyone_dials_kubelets(fails):
    masters, workers = LARGE_CLUSTER.masters, LARGE_CLUSTER.workers
    rows = [
        flow(client_ip=client, server_ip=server, server_port=port)
        | {"handshake": "timeout" if fails(client, server) else "connected"}
        for master in masters
        for worker in workers
        for client, server, port in ((master, worker, 10250), (worker, master, 6443))
    ]
    return [tick(rows)]


@on_screen
async def test_the_real_rules_put_the_fault_and_its_culprit_on_the_first_screen():
    incident = Incident()
    async with opened(incident.ticks, incident.cluster) as user:
        assert "FAULT" in user.lines[1]
        assert user.selected == "✗ port-filtered"
        assert "Culprit worker-3 (192.0.2.23)" in user.words


@on_screen
async def test_among_500_nodes_the_one_that_nobody_reaches_has_its_own_column():
    ticks = everyone_dials_kubelets(lambda _, server: server == LARGE_CLUSTER.workers[321])
    async with opened(ticks, LARGE_CLUSTER.cluster, diagnosis=HEALTHY) as user:
        column = user.line_with("499 others").index("worker-321")
        masters = [line for line in user.lines if re.match(r" \w* +master-\d  +·", line)]
        assert [line[column:79].split() for line in masters] == [["!", "1/1", "✓", "499"]] * 3
        assert "workers all 500 ✓" in user.words


@on_screen
async def test_among_500_nodes_the_one_that_reaches_nobody_has_its_own_row():
    ticks = everyone_dials_kubelets(lambda client, _: client == LARGE_CLUSTER.workers[77])
    async with opened(ticks, LARGE_CLUSTER.cluster, diagnosis=HEALTHY) as user:
        assert "workers worker-77 ! 1/1 ! 1/1 ! 1/1 · 499 others ✓ 499 ✓ 499 ✓ 499 ·" in user.words


@on_screen
async def test_a_scan_of_many_ports_still_fits_and_shows_the_failure():
    rows = [
        flow(server_port=port, handshake="refused" if port == 777 else "connected") for port in range(1, 900)
    ]
    async with opened([tick(rows)], diagnosis=HEALTHY) as user:
        assert "port 777" in user.line_with("other ")
        assert "! 1/1" in user.text
        assert "…" not in user.line_with("! 1/1")


@on_screen
async def test_a_cell_of_the_map_names_its_ends_and_opens_its_paths():
    incident = Incident()
    async with opened(incident.ticks, incident.cluster, diagnosis=incident.diagnosis) as user:
        await user.press("down", "right")
        assert user.selected == "✗ 7/12"
        assert "Server kubelet on worker-3 (192.0.2.23:10250)" in user.words
        await user.press("l", "enter")
        assert [line.split()[2] for line in user.lines if "✓" in line] == [
            f"worker-{n}:10250" for n in range(3)
        ]


@on_screen
async def test_tunnels_are_shown_out_of_n_with_the_short_agents_first():
    router = Party("192.0.2.5")
    tunnels = [Tunnels(Party(f"10.0.0.{n}"), router, 1 if n == 40 else 3, 3) for n in range(50)]
    async with opened([tick([flow()])], diagnosis=replace(HEALTHY, tunnels=tuple(tunnels))) as user:
        assert "1 of 50 agents short ! ●○○ 1 of 3 held 10.0.0.40 → 192.0.2.5 ✓ ●●● 3 of 3 held" in user.words
        assert "48 more agents" in user.words


@on_screen
async def test_loss_and_warnings_are_on_the_first_screen():
    ticks = [
        tick(
            [flow()], lost={"events": 12}, warnings=("a.pcap is cut off",), inputs=("x" * 90,), node="n" * 90
        )
    ]
    async with opened(ticks) as user:
        assert "LOST 12" in user.lines[-2]
        assert "! a.pcap is cut off" in user.words


@pytest.mark.parametrize(
    "name", ["port-filtered", "lb-hairpin", "intermittent-timeouts", "node-ip-is-overlay", "firewall-reject"]
)
@on_screen
async def test_the_map_adds_up_to_the_finding_above_it(name):
    async with demo(name) as user:
        told = re.search(r"(\d+) of (\d+) connects", user.words).groups()
        cells = re.findall(r"✗ (\d+)/(\d+)", user.words)
        assert [sum(map(int, counts)) for counts in zip(*cells, strict=True)] == list(map(int, told))


@pytest.mark.parametrize("chosen", ["", "port:10250"])
@on_screen
async def test_a_connect_that_keeps_retrying_counts_as_failed_and_a_new_one_does_not_count(chosen):
    waiting = {"server_port": 10250, "handshake": "pending", "end_reason": "open", "end_time": None}
    rows = [
        flow(server_port=10250, handshake="timeout", start_time=at(0), last_activity=at(7)),
        flow(**waiting, start_time=at(10), last_activity=at(17), syn_retries=3),
        flow(**waiting, start_time=at(20), last_activity=at(20), syn_retries=0),
    ]
    async with opened([tick(rows)], diagnosis=HEALTHY) as user:
        await user.filter(chosen)
        assert "! 2/2" in user.text
        assert re.search(r"X·+X·+\?", user.text)
        await user.press("2")
        assert "3 2 mixed" in user.words
        assert "1 timeout · 1 unanswered · 1 pending" in user.words
        await user.press("enter")
        assert re.search("Failed 2 of 2 .*; 1 just begun", user.words)


@pytest.mark.parametrize(
    ("name", "cell", "proof"),
    [
        ("mtu-black-hole", "✗ 3/11", "server stalled"),
        ("tls-handshake-failure", "✗ 10/10", "TLS protocol_version"),
        ("konnectivity-partial-mesh", "✗ 33 seen", "connected  server closed"),
    ],
)
@on_screen
async def test_a_fault_after_the_connect_is_not_shown_as_every_connect_failing(name, cell, proof):
    async with demo(name) as user:
        assert cell in user.text
        await user.press("enter")
        assert proof in user.line_with("Proof")


@on_screen
async def test_two_addresses_of_one_node_both_keep_its_name():
    cluster = Cluster((Node("worker-0", ("192.0.2.20", "10.128.2.1")),))
    rows = [flow(client_ip=address) for address in cluster.nodes[0].internal_ips]
    async with opened([tick(rows)], cluster, diagnosis=HEALTHY) as user:
        assert "worker-0 10.128.2.1 ✓ 1 300us worker-0 192.0.2.20 ✓ 1" in user.words


@on_screen
async def test_a_saved_pod_is_not_taken_for_its_node_when_there_is_no_cluster_context():
    rows = [flow(client_ip="10.128.2.9", client_node="worker-0", namespace="dns", pod="dns-x7")]
    async with opened([tick(rows)], diagnosis=HEALTHY) as user:
        assert "pods dns-x7 ✓ 1" in user.words
        assert "Client dns/dns-x7 (10.128.2.9)" in user.words


@on_screen
async def test_a_balanced_path_lists_each_connections_backend_at_80_columns():
    async with demo("stale-backend") as user:
        await user.press("enter", "j", "enter")
        assert "timeout" in user.line_with("10.70.2.13")
        assert re.search(r"Latency +p50 .* p99 \d+ us", user.text)
