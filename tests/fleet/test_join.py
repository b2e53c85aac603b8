import random

import pytest

from dialtrace.fleet import merge
from dialtrace.flows.tick import Source
from tests.fleet.traces import CLIENT, SERVER, VIP, arrival, dial, older, read, save, shifted, timed_out
from tests.rows import at

PROXY = "192.0.2.7"
STAYS_OPEN = {"end_time": None, "end_reason": "open"}


def nodes_of(row):
    return [sighting["node"] for sighting in row["sightings"] or ()]


def test_a_connect_seen_from_both_ends_is_one_row_with_what_each_saw(tmp_path):
    sent = dial(10, pid=41, comm="kubelet")
    taken = arrival(sent, server_pid=7, server_comm="kube-apiserver")
    (row,), info = read(save(tmp_path, "worker", [sent]), save(tmp_path, "master", [taken]))
    assert (row["node"], row["id"], row["connect_us"]) == ("worker", sent["id"], 400)
    assert (row["comm"], row["server_pid"], row["server_comm"]) == ("kubelet", 7, "kube-apiserver")
    assert [(s["node"], s["id"], s["direction"]) for s in row["sightings"]] == [
        ("worker", sent["id"], "outbound"),
        ("master", taken["id"], "inbound"),
    ]
    assert (row["backend_ip"], row["snat_ip"], row["location"]) == (None, None, None)
    assert (info.source, info.node, [part.node for part in info.parts]) == (
        Source.MERGED,
        None,
        ["master", "worker"],
    )


def test_a_connect_that_one_node_saw_is_kept_as_it_is(tmp_path):
    rows, _ = read(save(tmp_path, "a", [dial(10)]), save(tmp_path, "b", [dial(11)]))
    assert [(row["node"], row["sightings"]) for row in rows] == [("a", None), ("b", None)]


def test_traces_with_no_rows_join_to_nothing(tmp_path):
    rows, info = read(save(tmp_path, "a", []), save(tmp_path, "b", []))
    assert (rows, info.start_us, info.clock_us) == ([], at(0), at(100))


def test_the_order_of_the_arguments_changes_nothing(tmp_path):
    sent = [dial(second) for second in range(5)]
    paths = save(tmp_path, "a", sent), save(tmp_path, "b", map(arrival, sent), ahead_s=77)
    assert read(*paths) == read(*reversed(paths))


def test_without_directions_the_longer_wait_is_the_clients_view(tmp_path):
    sent = dial(10, direction=None)
    paths = (
        save(tmp_path, "a-server", [arrival(sent, direction=None)], source=Source.CAPTURE),
        save(tmp_path, "z-client", [sent], source=Source.CAPTURE),
    )
    assert nodes_of(read(*paths)[0][0]) == ["z-client", "a-server"]


def test_dnat_that_no_trace_saw_gives_the_backend(tmp_path):
    sent = dial(10, server_ip=VIP, server_port=443)
    taken = arrival(sent, server_ip=SERVER, server_port=6443)
    (row,), _ = read(save(tmp_path, "a", [sent]), save(tmp_path, "b", [taken]))
    assert (row["server_ip"], row["backend_ip"], row["backend_port"], row["snat_ip"]) == (
        VIP,
        SERVER,
        6443,
        None,
    )


def test_nat_that_changes_both_addresses_and_both_ports_is_joined_by_the_isn(tmp_path):
    sent = dial(10, server_ip=VIP, server_port=443)
    taken = arrival(sent, client_ip=PROXY, client_port=2000, server_ip=SERVER, server_port=6443)
    (row,), _ = read(save(tmp_path, "a", [sent]), save(tmp_path, "b", [taken], ahead_s=200))
    assert (row["client_ip"], row["snat_ip"], row["snat_port"], row["backend_ip"]) == (
        CLIENT,
        PROXY,
        2000,
        SERVER,
    )


def test_a_server_that_saw_only_a_late_retry_is_joined(tmp_path):
    healthy, sent = dial(1), dial(10, syn_retries=6, connect_us=63_000_400, end_time=at(80))
    late = shifted(arrival(sent, syn_retries=0), 63_000_000)
    rows, _ = read(save(tmp_path, "a", [healthy, sent]), save(tmp_path, "b", [arrival(healthy), late]))
    assert [(row["syn_retries"], nodes_of(row)) for row in rows] == [(0, ["a", "b"]), (6, ["a", "b"])]


def passed_through():
    hello = {"tls_random": -(2**62) + 5, "tls_hello_time": at(10.0005), "end_time": at(20)}
    front = dial(10, server_ip=VIP, server_port=443, **hello)
    return front, dial(10.001, client_ip=PROXY, connect_us=900, **hello)


def test_tls_passthrough_is_joined_by_the_client_random(tmp_path):
    front, back = passed_through()
    (row,), _ = read(save(tmp_path, "z", [front]), save(tmp_path, "a", [arrival(back)], ahead_s=-120))
    assert (row["server_ip"], row["backend_ip"], row["snat_ip"]) == (VIP, SERVER, None)
    assert (nodes_of(row), row["client_node"], row["server_node"]) == (["z", "a"], "z", "a")


def test_a_traced_proxys_own_connect_keeps_its_row(tmp_path):
    front, back = passed_through()
    rows, _ = read(
        save(tmp_path, "client", [front]),
        save(tmp_path, "balancer", [arrival(front), back]),
        save(tmp_path, "server", [arrival(back)], ahead_s=-120),
    )
    assert [nodes_of(row) for row in rows] == [["client", "balancer"], ["balancer", "server"]]


def test_a_hello_that_is_sent_again_and_again_joins_nothing(tmp_path):
    hello = {"tls_random": 77, "tls_hello_time": at(1), "end_time": at(50)}
    ours = [dial(second, **hello) for second in range(3)]
    theirs = [dial(1, client_ip="192.0.2.11", **hello)]
    assert len(read(save(tmp_path, "a", ours), save(tmp_path, "b", theirs))[0]) == 4


def test_a_connection_older_than_both_traces_is_joined_by_its_4_tuple(tmp_path):
    watch = dial(-500, **STAYS_OPEN)
    paths = (
        save(tmp_path, "a", [older(watch, 3)], addresses=(SERVER,), ahead_s=300),
        save(tmp_path, "b", [older(watch, 1)], addresses=(CLIENT,)),
    )
    (row,), _ = read(*paths)
    assert (row["handshake"], nodes_of(row)) == ("unseen", ["b", "a"])


def test_an_old_connection_is_joined_through_the_nat_that_its_node_saw(tmp_path):
    watch = dial(-500, server_ip=VIP, backend_ip=SERVER, backend_port=6443, **STAYS_OPEN)
    there = older(watch, 3) | {"server_ip": SERVER, "backend_ip": None, "backend_port": None}
    (row,), _ = read(
        save(tmp_path, "a", [older(watch, 1)], addresses=(CLIENT,)), save(tmp_path, "b", [there])
    )
    assert (row["server_ip"], row["backend_ip"]) == (VIP, SERVER)


def test_a_client_that_began_tracing_late_borrows_the_handshake(tmp_path):
    watch = dial(5, pid=3, **STAYS_OPEN)
    late = save(tmp_path, "client", [older(watch, 50)], addresses=(CLIENT,), span=(50, 100))
    (row,), _ = read(late, save(tmp_path, "server", [arrival(watch)]))
    assert (row["node"], row["pid"], row["handshake"], row["start_time"]) == (
        "client",
        3,
        "connected",
        at(5.00019),
    )


def test_a_port_used_again_is_another_connection(tmp_path):
    first = dial(5, end_time=at(6))
    again = dial(90, client_port=first["client_port"])
    between = older(first | STAYS_OPEN, 40) | {"end_time": at(41), "last_activity": at(41)}
    assert len(read(save(tmp_path, "a", [first, again]), save(tmp_path, "b", [between]))[0]) == 3


def test_a_capture_and_a_live_trace_of_one_node_fill_each_other_in(tmp_path):
    sent = dial(10)
    live, captured = sent | {"pid": 5, "comm": "etcd"}, sent | {"sni": "etcd.example", "id": 1}
    (row,), _ = read(save(tmp_path, "a", [live]), save(tmp_path, "a", [captured], source=Source.CAPTURE))
    assert (row["comm"], row["sni"]) == ("etcd", "etcd.example")


def test_a_stall_that_only_the_server_saw_comes_whole(tmp_path):
    sent = dial(10, **STAYS_OPEN)
    stall = {"stall_side": "server", "stall_time": at(11), "stall_bytes": 1448, "stall_retries": 5}
    (row,), _ = read(save(tmp_path, "a", [sent]), save(tmp_path, "b", [arrival(sent) | stall], ahead_s=60))
    assert {name: row[name] for name in stall} == stall


def test_hand_built_traces_with_one_isn_throughout_are_joined_by_their_ports(tmp_path):
    sent = [dial(number / 100, isn=1000) for number in range(200)]
    rows, _ = read(save(tmp_path, "a", sent), save(tmp_path, "b", map(arrival, sent), ahead_s=9))
    assert [(row["id"], nodes_of(row)) for row in rows] == [(row["id"], ["a", "b"]) for row in sent]


def busy_pair(count, seconds):
    sent = [dial(number * seconds / count) for number in range(count)]
    return sent, [arrival(row) for row in sent]


@pytest.mark.parametrize(
    "stranger",
    [
        {"direction": "outbound"},
        {"direction": "inbound", "start_time": at(70)},
        {"direction": "inbound", "tls_random": 2},
    ],
    ids=["two clients", "another time", "another hello"],
)
def test_strangers_that_share_an_isn_stay_apart(tmp_path, stranger):
    sent, taken = busy_pair(10, 100)
    ours = dial(50, server_ip=VIP, tls_random=1)
    theirs = dial(50, isn=ours["isn"], client_ip="192.0.2.99") | stranger
    assert len(read(save(tmp_path, "a", [*sent, ours]), save(tmp_path, "b", [*taken, theirs]))[0]) == 12


def test_among_many_rows_an_isn_and_a_moment_are_not_enough_but_a_habit_is(tmp_path):
    sent, taken = busy_pair(2000, 100)
    ours = dial(50, server_ip="192.0.2.77")
    stranger = arrival(dial(50, isn=ours["isn"], client_ip="192.0.2.99"))
    balanced = [dial(second, server_ip=VIP) for second in (20, 30, 40)]
    taken += [arrival(row, client_ip=PROXY, client_port=row["id"], server_ip=SERVER) for row in balanced]
    rows, _ = read(save(tmp_path, "a", [*sent, ours, *balanced]), save(tmp_path, "b", [*taken, stranger]))
    assert len(rows) == 2000 + 2 + 3
    assert [row["backend_ip"] for row in rows if row["server_ip"] == VIP] == [SERVER] * 3


def test_partitions_give_the_rows_that_one_piece_does(tmp_path, monkeypatch):
    chance = random.Random(1)
    sent, taken = busy_pair(3000, 7200)
    lost = [timed_out(chance.uniform(0, 7000)) for _ in range(100)]
    watches = [dial(chance.uniform(0, 3000), **STAYS_OPEN) for _ in range(20)]
    ancient = [dial(-9, **STAYS_OPEN) for _ in range(5)]
    ours = [*sent, *lost, *watches, *(older(row, 0) for row in ancient)]
    theirs = [*taken, *(older(row, 4000) for row in watches + ancient)]
    chance.shuffle(theirs)
    paths = (
        save(tmp_path, "a", ours, span=(0, 7300)),
        save(tmp_path, "b", theirs, span=(0, 7300), ahead_s=-400),
    )
    whole, _ = read(*paths)
    monkeypatch.setattr(merge, "PARTITION_ROWS", 300)
    assert read(*paths)[0] == whole
    assert sorted(row["id"] for row in whole) == sorted(row["id"] for row in ours)
    assert sum(len(nodes_of(row)) == 2 for row in whole) == 3025


def test_ports_are_chosen_after_the_join_so_that_nat_loses_no_view(tmp_path):
    sent, other = dial(10, server_ip=VIP, server_port=443), dial(11, server_port=2379)
    paths = save(tmp_path, "a", [sent, other]), save(tmp_path, "b", [arrival(sent, server_port=6443)])
    (row,), info = read(*paths, ports=frozenset({443}))
    assert (nodes_of(row), info.ports) == (["a", "b"], {443})


def test_a_window_is_on_the_common_clock(tmp_path):
    sent, taken = busy_pair(10, 100)
    paths = save(tmp_path, "a", sent), save(tmp_path, "b", taken, ahead_s=500)
    rows, info = read(*paths, since_us=at(25), until_us=at(55))
    assert [(row["start_time"], nodes_of(row)) for row in rows] == [(at(s), ["a", "b"]) for s in (30, 40, 50)]
    assert {(each.start_us, each.clock_us) for each in (info, *info.parts)} == {(at(25), at(55))}


@pytest.mark.parametrize(
    ("at_client", "at_server"),
    [
        ({"retransmits": 6}, {"retransmits": 182}),
        ({"retransmits": 6, "client_retransmits": 6}, {"retransmits": 182, "server_retransmits": 182}),
    ],
)
def test_both_ends_retransmits_are_kept(tmp_path, at_client, at_server):
    row = dial(1)
    paths = save(tmp_path, "a", [row | at_client]), save(tmp_path, "b", [arrival(row, **at_server)])
    (joined,), _ = read(*paths)
    assert (joined["client_retransmits"], joined["server_retransmits"], joined["retransmits"]) == (
        6,
        182,
        188,
    )
