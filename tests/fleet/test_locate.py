import pytest

from dialtrace.cluster.model import Cluster, Node, Subnet, Vip
from dialtrace.flows.tick import Capability, Source
from tests.fleet.traces import CLIENT, LIVE_CAPABILITIES, SERVER, VIP, arrival, dial, read, save, timed_out
from tests.rows import at

CAPTURE = {"source": Source.CAPTURE}
POD = "10.128.0.7"
DROPPED = {"drop_reason": "NETFILTER_DROP"}
ANSWERED = {"handshake": "connected", "connect_us": 20, "handshake_acked": False}


def locate(tmp_path, failed, *taken, healthy=None, client=(), server=(), direction=True, cluster=None):
    """The location of one failed connect among others that work, with the server's clock minutes off."""
    sent = [dial(second, **healthy or {}) for second in (5, 95)]
    ends = [*sent, failed], [*map(arrival, sent), *taken]
    if not direction:
        ends = [[row | {"direction": None} for row in rows] for rows in ends]
    paths = (
        save(tmp_path, "client", ends[0], **dict(client)),
        save(tmp_path, "server", ends[1], ahead_s=240, **dict(server)),
    )
    rows, _ = read(*paths, cluster=cluster)
    (row,) = (row for row in rows if row["id"] == failed["id"])
    assert (len(rows), row["handshake"]) == (3, failed["handshake"])
    return row["location"]


KINDS = pytest.mark.parametrize(
    "kind",
    [{}, {"client": CAPTURE, "server": CAPTURE}, {"client": CAPTURE, "server": CAPTURE, "direction": False}],
    ids=["live", "captures", "captures on ethernet"],
)


@KINDS
def test_a_syn_that_left_and_never_arrived_died_on_the_forward_path(tmp_path, kind):
    assert locate(tmp_path, timed_out(50), **kind) == "forward-path"


@KINDS
def test_a_syn_that_arrived_and_drew_no_answer_died_on_the_server(tmp_path, kind):
    failed = timed_out(50)
    assert locate(tmp_path, failed, arrival(failed, **({} if kind else DROPPED)), **kind) == "server-node"


@KINDS
@pytest.mark.parametrize("answer", [ANSWERED, {"handshake": "refused"}])
def test_an_answer_that_never_came_died_on_the_return_path(tmp_path, kind, answer):
    failed = timed_out(50)
    assert locate(tmp_path, failed, arrival(failed, **answer), **kind) == "return-path"


def test_an_answer_that_the_clients_kernel_dropped_is_still_the_return_path(tmp_path):
    failed = timed_out(50, **DROPPED)
    assert locate(tmp_path, failed, arrival(failed, **ANSWERED, drop_reason=None)) == "return-path"


def test_a_syn_that_its_own_kernel_dropped_died_on_the_client(tmp_path):
    assert locate(tmp_path, timed_out(50, **DROPPED)) == "client-node"


def test_a_neighbour_that_does_not_answer_is_not_the_clients_doing(tmp_path):
    failed = timed_out(50, handshake="unreachable", errno="EHOSTUNREACH", drop_reason="NEIGH_FAILED")
    assert locate(tmp_path, failed) == "forward-path"


@pytest.mark.parametrize(
    "subnets", [(), (Subnet("10.128.0.0/24", "spec.podCIDRs"),)], ids=["bare", "context"]
)
def test_a_pods_syn_that_its_node_never_sent_on_died_on_the_client(tmp_path, subnets):
    location = locate(
        tmp_path,
        timed_out(50, client_ip=POD, direction="inbound"),
        healthy={"client_ip": POD, "direction": "forwarded"},
        client=CAPTURE,
        server=CAPTURE,
        cluster=Cluster(nodes=(Node("client", (CLIENT,), pod_subnets=subnets),)),
    )
    assert location == "client-node"


def test_the_servers_reason_is_on_the_row_and_in_its_sighting(tmp_path):
    failed = timed_out(50)
    taken = arrival(failed, drop_reason="TCP_LISTEN_OVERFLOW", limit_hit="listen_queue")
    (row,), _ = read(save(tmp_path, "a", [failed]), save(tmp_path, "b", [taken]))
    assert (row["location"], row["drop_reason"], row["limit_hit"]) == (
        "server-node",
        "TCP_LISTEN_OVERFLOW",
        "listen_queue",
    )
    assert [sighting["drop_reason"] for sighting in row["sightings"]] == [None, "TCP_LISTEN_OVERFLOW"]


@pytest.mark.parametrize(
    "server",
    [
        {"span": (0, 40)},
        {"span": (0, 51)},
        {"span": (51, 100)},
        {"gaps": ((at(240 + 52), at(240 + 60)),)},
        {"gaps": ((at(240 + 70), at(240 + 90)),)},  # where the row of a dropped SYN would have been written
        {"lost": {"events": 1}, "lossy": ((at(240 + 40), at(240 + 60)),)},
        {"ports": frozenset({2379})},
        {"capabilities": LIVE_CAPABILITIES - {Capability.DROPS}},
        {"capabilities": LIVE_CAPABILITIES - {Capability.INBOUND}},
        {"lost": {"events": 1}},
        CAPTURE | {"lost": {"dropped by the capture": 1}},
    ],
    ids=lambda server: "+".join(server),
)
def test_absence_proves_nothing_where_the_server_might_have_missed_it(tmp_path, server):
    assert locate(tmp_path, timed_out(50), server=server) is None


@pytest.mark.parametrize(
    "client", [{"capabilities": LIVE_CAPABILITIES - {Capability.DROPS}}, {"lost": {"events": 1}}]
)
def test_a_client_that_might_have_missed_its_own_drop_does_not_blame_the_path(tmp_path, client):
    assert locate(tmp_path, timed_out(50), client=client) is None


@pytest.mark.parametrize("elsewhere", [{"server_port": 10250}, {"client_ip": "192.0.2.11"}])
def test_a_capture_is_no_evidence_for_a_path_that_it_does_not_show(tmp_path, elsewhere):
    assert locate(tmp_path, timed_out(50, **elsewhere), client=CAPTURE, server=CAPTURE) is None


def test_a_live_trace_is_evidence_for_a_port_that_was_quiet(tmp_path):
    assert locate(tmp_path, timed_out(50, server_port=10250)) == "forward-path"


def test_a_server_that_is_not_traced_gives_no_location(tmp_path):
    assert locate(tmp_path, timed_out(50, server_ip="192.0.2.30")) is None


def test_a_vip_may_have_been_on_another_node(tmp_path):
    cluster = Cluster(vips=(Vip(VIP, None, "--vip"),))
    assert (
        locate(tmp_path, timed_out(50, server_ip=VIP), server={"addresses": (VIP,)}, cluster=cluster) is None
    )


def test_a_service_is_followed_to_its_backend(tmp_path):
    failed = timed_out(50, server_ip="172.30.0.1", server_port=443, backend_ip=SERVER, backend_port=6443)
    assert locate(tmp_path, failed, server={"ports": frozenset({6443})}) == "forward-path"


def test_a_capture_of_one_direction_cannot_show_that_no_answer_left(tmp_path):
    failed, healthy = timed_out(50), dial(5)
    taken = [arrival(healthy, one_way=True), arrival(failed)]
    rows, _ = read(save(tmp_path, "a", [healthy, failed], **CAPTURE), save(tmp_path, "b", taken, **CAPTURE))
    assert [row["location"] for row in rows] == [None, None]


def test_a_capture_from_another_time_is_no_witness_though_its_clock_says_so(tmp_path):
    ours, theirs = [dial(5), timed_out(50)], [arrival(dial(5)), arrival(dial(95))]
    rows, _ = read(save(tmp_path, "a", ours, **CAPTURE), save(tmp_path, "b", theirs, **CAPTURE))
    assert {row["location"] for row in rows} == {None}


def test_live_traces_that_share_nothing_are_taken_to_agree_on_the_time(tmp_path):
    (row,), _ = read(save(tmp_path, "a", [timed_out(50)]), save(tmp_path, "b", [], addresses=(SERVER,)))
    assert row["location"] == "forward-path"


def test_a_router_that_passed_the_syn_on_is_not_the_server(tmp_path):
    sent = [dial(5), timed_out(50)]
    passed = [arrival(row, direction="forwarded") for row in sent]
    rows, _ = read(save(tmp_path, "a", sent, **CAPTURE), save(tmp_path, "router", passed, **CAPTURE))
    assert [row["location"] for row in rows] == [None, None]


def test_a_router_that_dropped_the_syn_is_the_forward_path(tmp_path):
    failed = timed_out(50)
    stopped = arrival(failed, direction="forwarded", **DROPPED)
    (row,), _ = read(save(tmp_path, "a", [failed]), save(tmp_path, "router", [stopped]))
    assert (row["location"], row["drop_reason"]) == ("forward-path", "NETFILTER_DROP")


def test_a_refusal_died_nowhere(tmp_path):
    refused = dial(50, handshake="refused", connect_us=None)
    assert locate(tmp_path, refused, arrival(refused)) is None


@pytest.mark.parametrize(
    ("columns", "location"),
    [
        (DROPPED, "client-node"),
        ({"handshake": "local_error", "errno": "EADDRNOTAVAIL"}, "client-node"),
        ({"handshake": "unreachable", "errno": "ENETUNREACH"}, "client-node"),
        ({"handshake": "unreachable", "errno": "ENETUNREACH", "icmp_error": "net_unreachable"}, None),
        ({"handshake": "unreachable", "errno": "EHOSTUNREACH", "client_ip": "0.0.0.0"}, "client-node"),
        (DROPPED | {"direction": "inbound"}, "server-node"),
        ({"direction": "local", "limit_hit": "listen_queue"}, "server-node"),
        (DROPPED | {"handshake": "connected"}, None),
        ({"drop_reason": "NO_SOCKET"}, None),
        ({}, None),
    ],
)
def test_one_live_trace_knows_what_its_own_kernel_dropped(tmp_path, columns, location):
    (row,), _ = read(save(tmp_path, "a", [timed_out(50, **columns)]))
    assert row["location"] == location


STILL_WAITING = {"handshake": "pending", "end_time": None, "end_reason": "open", "last_activity": at(53)}


def test_a_connect_that_is_still_retrying_has_a_location(tmp_path):
    waiting = timed_out(50) | STILL_WAITING
    assert locate(tmp_path, waiting) == "forward-path"
    assert locate(tmp_path, waiting, arrival(waiting, **ANSWERED)) == "return-path"


def test_an_answer_to_the_last_syn_before_the_trace_ended_is_not_lost(tmp_path):
    waiting = timed_out(50) | STILL_WAITING
    assert locate(tmp_path, waiting, arrival(waiting, **ANSWERED, start_time=at(53.0002))) is None


def test_a_capture_of_only_the_pods_leg_blames_neither_node(tmp_path):
    leg = {"client_ip": POD, "direction": "inbound"}
    assert locate(tmp_path, timed_out(50, **leg), healthy=leg, client=CAPTURE, server=CAPTURE) is None


def test_a_node_that_could_not_find_its_neighbour_did_not_drop_its_pods_syn(tmp_path):
    failed = timed_out(
        50, client_ip=POD, direction="inbound", handshake="unreachable", icmp_error="host_unreachable"
    )
    healthy = {"client_ip": POD, "direction": "forwarded"}
    assert locate(tmp_path, failed, healthy=healthy, client=CAPTURE, server=CAPTURE) is None


def test_two_hosts_with_one_name_are_still_two(tmp_path):
    healthy, failed = dial(5), timed_out(50)
    rows, _ = read(
        save(tmp_path, "localhost", [healthy, failed], addresses=(CLIENT,)),
        save(tmp_path, "localhost", [arrival(healthy)], addresses=(SERVER,), ahead_s=300),
    )
    assert [row["location"] for row in rows] == [None, "forward-path"]


@pytest.mark.parametrize("end", ["client", "server"])
def test_a_loss_at_another_time_takes_nothing_from_the_evidence(tmp_path, end):
    ahead_s = 240 * (end == "server")
    earlier = {"lost": {"events": 1}, "lossy": ((at(ahead_s), at(ahead_s + 30)),)}
    assert locate(tmp_path, timed_out(50), **{end: earlier}) == "forward-path"


def locations(tmp_path, sent, arrived, cluster=None, labels=("a", "b")):
    """Of the failed connects, from two captures that do not say which way a packet went."""
    ends = ([row | {"direction": None} for row in rows] for rows in (sent, arrived))
    paths = [save(tmp_path, label, rows, **CAPTURE) for label, rows in zip(labels, ends, strict=True)]
    rows, info = read(*paths, cluster=cluster)
    return [row["location"] for row in rows if row["handshake"] == "timeout"], info.warnings


def test_a_capture_that_lacks_working_connects_too_was_paused_just_then(tmp_path):
    worked = {second: dial(second) for second in range(5, 100, 10)}
    arrived = [arrival(row) for second, row in worked.items() if not 40 < second < 60]
    sent = [*worked.values(), timed_out(20), timed_out(50), timed_out(80)]
    assert locations(tmp_path, sent, arrived)[0] == ["forward-path", None, "forward-path"]


def test_a_capture_that_lacks_a_ports_working_connects_left_that_port_out(tmp_path):
    shown = [dial(second, server_port=port) for second in (5, 95) for port in (22, 2379)]
    sent = [*shown, dial(10, server_port=10250), timed_out(50, server_port=10250), timed_out(60)]
    assert locations(tmp_path, sent, map(arrival, shown))[0] == [None, "forward-path"]


@pytest.mark.parametrize(("arriving", "location"), [(5, "server-node"), (4, "forward-path")])
def test_snat_that_no_capture_saw_hides_no_location(tmp_path, arriving, location):
    sent = [*(dial(second) for second in (5, 10, 15, 95)), timed_out(50)]
    arrived = [arrival(row, client_ip="198.51.100.1", client_port=2000 + n) for n, row in enumerate(sent)]
    assert locations(tmp_path, sent, arrived[:arriving])[0] == [location]


@pytest.mark.parametrize(("labels", "location"), [("ab", "forward-path"), ("ba", None)])
def test_swapped_labels_draw_a_warning_and_not_a_wrong_location(tmp_path, labels, location):
    worked, cluster = [dial(5), dial(95)], Cluster(nodes=(Node("a", (CLIENT,)), Node("b", (SERVER,))))
    found, warnings = locations(tmp_path, [*worked, timed_out(50)], map(arrival, worked), cluster, labels)
    assert (found, any("NODE=" in warning for warning in warnings)) == ([location], location is None)
