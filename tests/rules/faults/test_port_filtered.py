import pytest

from dialtrace.cluster.model import Cluster, Node
from tests.rows import at, flow
from tests.rules.stories import (
    CLIENT,
    LIVE,
    PEER,
    SERVER,
    diagnose,
    every,
    faults,
    notes,
    older,
    stall,
    timed_out,
    unreachable,
    worked,
)


def test_connects_that_all_go_unanswered_are_counted_beside_the_peers_that_answer():
    nodes = Cluster(nodes=(Node("master-0", (CLIENT,)), Node("worker-3", (SERVER,))))
    kubelet = {"server_port": 10250, "comm": "kube-apiserver"}
    diagnosis = diagnose(
        every(4, timed_out, end=56, **kubelet),
        *(every(9, worked, server_ip=f"192.0.2.{host}", **kubelet) for host in range(31, 36)),
        cluster=nodes,
    )
    assert faults(diagnosis) == [("port-filtered", SERVER)]
    assert diagnosis.findings[0].summary == (
        "kube-apiserver on master-0 (192.0.2.10) cannot reach kubelet on worker-3 (192.0.2.20:10250): "
        "14 of 14 connects unanswered; 5 other kubelets answer"
    )


def test_a_server_that_goes_dark_is_a_fault_and_absorbs_its_stalled_connections():
    watch = older(0, **stall("client", 31))
    diagnosis = diagnose(every(3, worked, end=30), every(3, timed_out, start=30), watch)
    assert faults(diagnosis) == [("port-filtered", SERVER)]
    assert notes(diagnosis) == []


def test_an_unreachable_host_may_be_down():
    diagnosis = diagnose(every(5, unreachable))
    assert faults(diagnosis) == [("port-filtered", SERVER)]
    assert "may be down" in diagnosis.findings[0].summary


def test_connects_still_waiting_after_many_syns_count():
    waiting = {"handshake": "pending", "end_reason": "open", "end_time": None, "syn_retries": 5}
    rows = [flow(start_time=at(second), last_activity=at(second + 31), **waiting) for second in (0, 5, 10)]
    assert faults(diagnose(rows, until=50)) == [("port-filtered", SERVER)]


def test_a_lost_syn_ack_is_a_failure_even_at_the_server():
    unacknowledged = {"handshake": "connected", "handshake_acked": False}
    assert faults(diagnose(every(5, timed_out, **unacknowledged))) == [("port-filtered", SERVER)]


def test_syns_just_before_the_trace_ends_are_not_a_fault():
    waiting = {"handshake": "pending", "end_reason": "open", "end_time": None, "server_ip": PEER}
    late = [
        flow(start_time=at(58.5 + n / 10), last_activity=at(59.6), syn_retries=1, **waiting) for n in range(5)
    ]
    assert diagnose(every(2, worked), late, until=60).verdict == "healthy"


def test_happy_eyeballs_cancels_are_not_a_fault():
    cancelled = every(2, timed_out, handshake="abandoned", syn_retries=0, server_ip="2001:db8::20")
    assert diagnose(cancelled, every(2, worked, start=0.3)).findings == ()


def test_a_client_with_no_ipv6_route_that_uses_ipv4_is_not_a_fault():
    no_route = every(
        5, unreachable, icmp_error=None, errno="ENETUNREACH", server_ip="2001:db8::20", comm="crio"
    )
    assert diagnose(no_route, every(5, worked, start=0.001, comm="crio"), **LIVE).findings == ()


def test_connects_whose_end_was_lost_are_not_failures():
    lost = every(3, timed_out, handshake="pending", end_reason="lost")
    assert faults(diagnose(lost, every(9, worked, server_ip=PEER), **LIVE)) == []


def test_an_outage_that_is_over_is_a_note():
    diagnosis = diagnose(every(2, worked, end=10), every(2, timed_out, 10, 30), every(2, worked, 30))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["port-filtered"])


def test_an_address_that_nobody_has_dialled_for_a_long_time_is_still_broken():
    diagnosis = diagnose(every(2, timed_out, end=20), every(30, worked, end=3600, server_ip=PEER))
    assert faults(diagnosis) == [("port-filtered", SERVER)]
    assert "none tried in the last 59 min" in diagnosis.findings[0].summary


def mesh(broken):
    hosts = [f"192.0.2.{number}" for number in range(1, 6)]
    return diagnose(
        *(
            every(5, timed_out if broken(client, server) else worked, client_ip=client, server_ip=server)
            for client in hosts
            for server in hosts
            if client != server
        )
    )


def test_one_node_that_reaches_nobody_is_the_culprit():
    diagnosis = mesh(lambda client, server: client == "192.0.2.2")
    assert faults(diagnosis) == [("port-filtered", "192.0.2.2")]
    assert diagnosis.findings[0].scope == "client"


def test_one_node_that_nobody_reaches_is_one_finding():
    diagnosis = mesh(lambda client, server: server == "192.0.2.2")
    assert faults(diagnosis) == [("port-filtered", "192.0.2.2")]
    assert diagnosis.findings[0].scope == "server"


def test_one_pair_is_told_from_a_bad_node():
    diagnosis = mesh(lambda client, server: (client, server) == ("192.0.2.1", "192.0.2.2"))
    assert faults(diagnosis) == [("port-filtered", "192.0.2.2")]
    assert diagnosis.findings[0].scope == "pair"


def test_a_node_cut_off_in_both_directions_is_one_finding():
    assert faults(mesh(lambda *ends: "192.0.2.2" in ends)) == [("port-filtered", "192.0.2.2")]


def test_the_finding_takes_its_location_from_the_rows_that_have_one():
    diagnosis = diagnose(every(3, timed_out, end=30), every(3, timed_out, 30, location="return-path"))
    assert diagnosis.findings[0].location == "return-path"
    [step] = diagnosis.findings[0].next_steps
    assert f"from {SERVER} back to {CLIENT}" in step


def test_with_no_location_the_finding_says_where_to_capture():
    finding = diagnose(every(3, timed_out)).findings[0]
    assert finding.location is None
    assert f"capture on {CLIENT} and {SERVER}" in finding.next_steps[-1]


def test_probes_that_never_wait_a_second_and_are_never_answered_are_unexplained():
    diagnosis = diagnose(
        every(10, timed_out, handshake="abandoned", syn_retries=0), every(10, worked, server_ip=PEER)
    )
    assert (diagnosis.verdict, len(diagnosis.unexplained)) == ("inconclusive", 1)


def test_a_missing_route_is_told_without_the_unspecified_address():
    diagnosis = diagnose(every(5, unreachable, client_ip="0.0.0.0", errno="ENETUNREACH", node="worker-0"))
    (finding,) = diagnosis.findings
    assert finding.summary.startswith("worker-0 has no route to ")
    assert "0.0.0.0" not in repr((finding.summary, finding.affected, finding.evidence, finding.next_steps))


BARRED = {"handshake": "local_error", "icmp_error": None, "node": "worker-0", "comm": "crio"}


@pytest.mark.parametrize(
    ("errno", "rule", "told"),
    [
        ("EINVAL", "port-filtered", "has no route to"),
        ("EACCES", "firewall-reject", "forbids its own connects"),
    ],
)
def test_a_blackhole_or_prohibit_route_is_the_clients_own(errno, rule, told):
    (finding,) = diagnose(every(5, unreachable, **BARRED, client_ip="0.0.0.0", errno=errno), **LIVE).findings
    assert (finding.id, finding.severity, finding.affected) == (rule, "fault", ())
    assert finding.summary.startswith(f"worker-0 {told} ")


@pytest.mark.parametrize("errno", ["EINVAL", "EACCES"])
def test_barring_ipv6_by_a_route_is_no_fault_where_ipv4_is_used(errno):
    barred = every(5, unreachable, **BARRED, client_ip="::", server_ip="2001:db8::20", errno=errno)
    instead = every(5, worked, start=0.001, node="worker-0", comm="crio")
    assert diagnose(barred, instead, **LIVE).findings == ()
