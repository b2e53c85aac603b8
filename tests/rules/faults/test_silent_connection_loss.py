import pytest

from dialtrace.cluster.model import Cluster, Subnet
from tests.rows import at
from tests.rules.sessions import CLUSTER
from tests.rules.stories import (
    CLIENT,
    OTHER_CLIENT,
    SERVER,
    VIP,
    diagnose,
    every,
    faults,
    held,
    notes,
    older,
    stall,
    timed_out,
    worked,
)


def test_a_write_that_is_never_acknowledged_while_new_connects_work_blames_the_far_end():
    assert faults(diagnose(older(0, **stall("client", 30)), every(5, worked))) == [
        ("silent-connection-loss", SERVER)
    ]


def test_at_the_server_the_far_end_is_the_client():
    assert faults(diagnose(held(0, **stall("server", 30)), every(5, worked))) == [
        ("silent-connection-loss", CLIENT)
    ]


def test_a_large_write_on_an_old_connection_is_not_taken_for_an_mtu_problem():
    lost = held(0, **stall("client", 30, size=1448, stall_acked_bytes=517))
    assert faults(diagnose(lost, every(5, worked))) == [("silent-connection-loss", SERVER)]


def test_an_idle_connection_is_not_a_fault():
    assert diagnose(older(0), every(5, worked, end=600)).findings == ()


def test_a_brief_loss_as_the_trace_ends_is_not_a_fault():
    assert diagnose(older(0, **stall("client", 57, lasted_s=1.4)), every(1, worked)).findings == ()


def test_a_peer_that_may_have_been_switched_off_is_a_note():
    diagnosis = diagnose(held(0, **stall("server", 30)), every(5, worked, client_ip=OTHER_CLIENT))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["silent-connection-loss"])


def test_where_both_ends_are_seen_resending_the_server_is_the_far_end():
    lost = held(0, **stall("server", 30, stall_heard_time=at(42)))
    assert faults(diagnose(lost, every(5, worked))) == [("silent-connection-loss", SERVER)]


def test_a_stall_that_a_failover_ends_with_a_reset_is_not_silent():
    moved = older(0, until=36.4, end_reason="server_reset", **stall("client", 30, lasted_s=6.4))
    assert faults(diagnose(moved, every(5, worked))) == []


def test_a_client_that_resets_its_stalled_connection_still_lost_it():
    lost = older(0, until=43, end_reason="client_reset", **stall("client", 30))
    assert faults(diagnose(lost, every(5, worked))) == [("silent-connection-loss", SERVER)]


def test_a_stall_in_an_outage_that_is_over_is_part_of_that_outage():
    connects = [*every(5, worked, end=30), *every(5, timed_out, 31, 51), *every(5, worked, 60, 90)]
    assert faults(diagnose(older(0, **stall("client", 30)), connects)) == []


def test_a_write_after_the_peers_close_loses_nothing():
    closed = older(0, until=29, end_reason="server_fin", **stall("client", 30))
    assert faults(diagnose(closed, every(5, worked))) == []


def test_a_sender_that_gives_up_after_a_few_seconds_has_lost_it():
    lost = older(0, until=35, end_reason="client_reset", **stall("client", 30, lasted_s=3.3))
    assert faults(diagnose(lost, every(5, worked))) == [("silent-connection-loss", SERVER)]


@pytest.mark.parametrize(
    ("side", "client", "end_reason"), [("server", CLIENT, "client_reset"), ("client", VIP, "server_reset")]
)
@pytest.mark.parametrize(("back_at", "found"), [(41, []), (33, ["silent-connection-loss"])])
def test_a_vips_holder_loses_nothing_silently_while_the_vip_is_away(side, client, end_reason, back_at, found):
    ends = {"client_ip": client, "server_ip": VIP}
    lost = older(0, until=41.8, end_reason=end_reason, **stall(side, 30, lasted_s=6.5), **ends)
    diagnosis = diagnose(lost, every(2, worked, start=back_at, **ends), cluster=CLUSTER)
    assert ([fault[0] for fault in faults(diagnosis)], diagnosis.unexplained) == (found, ())


def test_behind_a_cluster_ip_the_far_end_is_the_backend():
    cluster = Cluster(service_subnets=(Subnet("10.96.0.0/12", "serviceSubnet"),))
    dialled = {"server_ip": "10.96.0.1", "server_port": 443, "backend_ip": SERVER, "backend_port": 6443}
    found = diagnose(older(0, **stall("client", 30), **dialled), every(5, worked, **dialled), cluster=cluster)
    assert faults(found) == [("silent-connection-loss", SERVER)]
