import re
from dataclasses import replace

from dialtrace.rules.finding import Diagnosis, Party, Tunnels, Verdict
from tests.rows import flow, tick
from tests.tui.driving import on_screen, opened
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
