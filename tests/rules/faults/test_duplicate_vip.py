from dialtrace.cluster.model import Cluster, HostAddress, Node
from tests.rules.stories import (
    SERVER,
    VIP,
    diagnose,
    every,
    faults,
    unserved,
    worked,
)

A, B = "52:54:00:00:00:0a", "52:54:00:00:00:0b"


def answered(mac_at, **columns):
    return [
        worked(n, **{"server_ip": VIP, "server_mac": mac_at(n), "server_ttl": 64} | columns)
        for n in range(60)
    ]


def alternating(second):
    return (A, B)[second // 7 % 2]


def test_two_mac_addresses_that_keep_answering_are_a_fault_and_absorb_the_resets():
    diagnosis = diagnose(answered(alternating), every(7, unserved, 6.5, server_ip=VIP))
    assert faults(diagnosis) == [("duplicate-vip", VIP)]


def test_a_contest_seen_only_in_arp_is_a_fault():
    assert faults(diagnose(answered(lambda _: A, rival_mac=B))) == [("duplicate-vip", VIP)]


def test_one_failover_is_not_a_fault():
    assert diagnose(answered(lambda n: A if n < 30 else B)).findings == ()


def test_failing_over_and_back_is_not_a_fault():
    assert diagnose(answered(lambda n: B if 20 < n < 40 else A)).findings == ()


def test_a_routed_vip_behind_two_routers_is_not_a_fault():
    assert diagnose(answered(alternating, server_ttl=63)).findings == ()


def test_replies_from_backends_behind_nat_are_not_a_fault():
    assert diagnose(answered(alternating, backend_ip=SERVER)).findings == ()


def test_this_hosts_own_replies_on_two_interfaces_are_not_a_fault():
    assert diagnose(answered(alternating, direction="inbound")).findings == ()


def test_a_node_with_a_balancing_bond_is_not_a_fault():
    assert diagnose(answered(alternating), cluster=Cluster(nodes=(Node("worker-0", (VIP,)),))).findings == ()


def test_an_anycast_vip_that_two_routers_serve_themselves_is_not_a_fault():
    elsewhere = Cluster(host_addresses=(HostAddress("198.51.100.7", 24, "eth0"),))
    assert diagnose(answered(alternating), cluster=elsewhere).findings == ()
