from dialtrace.cluster.model import Cluster, Endpoint, Node, Role, Subnet, Vip
from tests.rules.stories import (
    CLIENT,
    SERVER,
    VIP,
    diagnose,
    every,
    faults,
    timed_out,
)

VIPS = (Vip(VIP, Role.API_VIP, "Infrastructure cluster"),)
MASTER = Node("master-0", (CLIENT,), control_plane=True)
OVERLAY = (Subnet("10.132.0.0/24", "k8s.ovn.org/hybrid-overlay-node-subnet"),)


def kubernetes(*addresses):
    return tuple(Endpoint("default", "kubernetes", address) for address in addresses)


def test_a_node_that_reports_a_vip_is_found_without_packets():
    cluster = Cluster(nodes=(MASTER, Node("master-1", (VIP,))), vips=VIPS)
    assert faults(diagnose(cluster=cluster)) == [("node-ip-is-vip", VIP)]


def test_a_node_that_holds_a_vip_and_reports_its_own_address_is_healthy():
    assert diagnose(cluster=Cluster(nodes=(MASTER,), vips=VIPS)).verdict == "healthy"


def test_an_endpoint_that_is_a_vip_is_found_without_packets():
    cluster = Cluster(nodes=(MASTER,), vips=VIPS, endpoints=kubernetes(CLIENT, VIP))
    assert faults(diagnose(cluster=cluster)) == [("endpoint-is-vip", VIP)]


def test_a_node_and_its_api_server_that_took_the_same_vip_are_one_fault():
    cluster = Cluster(nodes=(MASTER, Node("master-1", (VIP,))), vips=VIPS, endpoints=kubernetes(CLIENT, VIP))
    assert faults(diagnose(cluster=cluster)) == [("node-ip-is-vip", VIP)]


def test_hypershifts_node_local_address_is_healthy():
    cluster = Cluster(vips=(Vip("172.20.0.1", None, "--vip"),), endpoints=kubernetes("172.20.0.1"))
    assert diagnose(cluster=cluster).verdict == "healthy"


def test_a_hosted_control_plane_that_publishes_its_balancer_is_healthy():
    cluster = Cluster(nodes=(Node("worker-0", (CLIENT,)),), vips=VIPS, endpoints=kubernetes(VIP))
    assert diagnose(cluster=cluster).verdict == "healthy"


def test_an_overlay_address_absorbs_the_failed_connects_to_it():
    cluster = Cluster(nodes=(MASTER, Node("windows-0", ("10.132.0.153",), pod_subnets=OVERLAY)))
    diagnosis = diagnose(every(5, timed_out, server_ip="10.132.0.153", server_port=10250), cluster=cluster)
    assert faults(diagnosis) == [("node-ip-is-overlay", "10.132.0.153")]
    assert "12 of 12 connects from master-0 (192.0.2.10) unanswered" in diagnosis.findings[0].summary


def test_an_address_outside_the_nodes_overlay_subnet_is_healthy():
    assert (
        diagnose(cluster=Cluster(nodes=(Node("windows-0", (SERVER,), pod_subnets=OVERLAY),))).verdict
        == "healthy"
    )


def test_an_unused_pod_cidr_that_overlaps_the_node_network_is_healthy():
    node = Node("worker-0", (SERVER,), pod_subnets=(Subnet("192.0.2.0/24", "spec.podCIDR"),))
    assert diagnose(cluster=Cluster(nodes=(MASTER, node))).verdict == "healthy"
