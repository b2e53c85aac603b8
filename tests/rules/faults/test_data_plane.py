"""service-not-translated, overlay-blocked and asymmetric-return."""

from tests.rows import at
from tests.rules.small_cluster import (
    API_SERVICE,
    CLUSTER,
    GONE_POD,
    HOOK_POD,
    MASTER,
    OTHER_MASTER,
    OTHER_SHOP_POD,
    OTHER_WORKER,
    SHOP_POD,
    SHOP_SERVICE,
    TO_API,
    TO_KUBELET,
    WORKER,
)
from tests.rules.stories import PEER, VIP, diagnose, every, faults, notes, timed_out, worked

WELL = every(2, worked, **TO_API)
POD_TO_API = {"client_ip": SHOP_POD, "server_ip": API_SERVICE, "server_port": 443, "direction": "forwarded"}


def test_a_syn_that_leaves_for_a_cluster_ip_blames_its_nodes_kube_proxy():
    diagnosis = diagnose(WELL, every(10, timed_out, left_as=API_SERVICE, **POD_TO_API), cluster=CLUSTER)
    assert faults(diagnosis) == [("service-not-translated", WORKER)]
    assert "kubectl -n kube-system logs kube-proxy-w0" in diagnosis.findings[0].next_steps[1]


def test_applications_alone_show_it_when_no_service_works():
    to_shop = POD_TO_API | {"server_ip": SHOP_SERVICE, "server_port": 80, "left_as": SHOP_SERVICE}
    assert faults(diagnose(WELL, every(10, timed_out, **to_shop), cluster=CLUSTER)) == [
        ("service-not-translated", WORKER)
    ]
    others = every(5, worked, backend_ip=MASTER, **POD_TO_API)
    assert diagnose(others, every(10, timed_out, **to_shop), cluster=CLUSTER).verdict == "healthy"


def test_a_copy_from_before_dnat_does_not_blame_kube_proxy():
    assert faults(diagnose(WELL, every(10, timed_out, **POD_TO_API), cluster=CLUSTER)) == [
        ("port-filtered", API_SERVICE)
    ]


def test_a_late_first_sync_is_a_note():
    early = every(2, timed_out, end=8, left_as=API_SERVICE, **POD_TO_API)
    diagnosis = diagnose(early, every(5, worked, 15, backend_ip=MASTER, **POD_TO_API), cluster=CLUSTER)
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["service-not-translated"])


def test_a_cluster_ip_that_bgp_advertises_answers():
    assert diagnose(every(5, worked, left_as=API_SERVICE, **POD_TO_API), cluster=CLUSTER).verdict == "healthy"


def tunnelled(make, pod, near=MASTER, far=WORKER, **span):
    ends = {"tunnel": "vxlan", "tunnel_from": near, "tunnel_to": far}
    return every(10, make, client_ip="10.244.0.0", server_ip=pod, server_port=9443, **ends | span)


def test_a_blocked_tunnel_blames_the_far_node_and_not_its_pods():
    rows = [*tunnelled(timed_out, HOOK_POD), *tunnelled(timed_out, SHOP_POD), *every(5, worked, **TO_KUBELET)]
    diagnosis = diagnose(rows, tunnelled(worked, OTHER_SHOP_POD, far=OTHER_WORKER), cluster=CLUSTER)
    assert faults(diagnosis) == [("overlay-blocked", WORKER)]
    assert "webhook-unreachable" in diagnosis.findings[0].absorbed


def test_on_the_blocked_node_itself_every_tunnel_is_down():
    far_pods = {MASTER: ("10.9.0.1", "10.9.0.2"), OTHER_MASTER: ("10.9.1.1", "10.9.1.2")}
    rows = [
        row
        for far, pods in far_pods.items()
        for pod in pods
        for row in tunnelled(timed_out, pod, WORKER, far)
    ]
    assert faults(diagnose(WELL, rows)) == [("overlay-blocked", WORKER)]


def test_deleted_pods_and_a_healed_gap_are_no_blocked_overlay():
    deleted = [*tunnelled(timed_out, GONE_POD), *tunnelled(timed_out, "10.244.2.98")]
    assert diagnose(WELL, deleted, cluster=CLUSTER).verdict == "healthy"
    gap = [*tunnelled(timed_out, HOOK_POD, end=20), *tunnelled(timed_out, SHOP_POD, end=20)]
    healed = diagnose(WELL, gap, tunnelled(worked, SHOP_POD, start=30), cluster=CLUSTER)
    assert (healed.verdict, notes(healed)) == ("healthy", ["overlay-blocked"])


def test_a_node_that_answers_nothing_is_not_a_blocked_overlay():
    rows = [
        *tunnelled(timed_out, "10.9.0.1"),
        *tunnelled(timed_out, "10.9.0.2"),
        *every(5, timed_out, **TO_KUBELET),
    ]
    assert {rule for rule, *_ in faults(diagnose(rows))} == {"port-filtered"}


def test_an_answer_from_another_address_blames_the_dialled_one():
    diagnosis = diagnose(every(10, timed_out, server_ip=VIP, reply_ip=PEER), every(5, worked, server_ip=PEER))
    assert faults(diagnosis) == [("asymmetric-return", VIP)]
    assert PEER in diagnosis.findings[0].summary


def test_one_backend_with_a_short_way_back_is_not_stale():
    short_way = every(6, timed_out, server_ip=VIP, backend_ip=PEER, reply_ip=PEER)
    diagnosis = diagnose(short_way, every(2, worked, 1, server_ip=VIP, backend_ip=MASTER))
    assert faults(diagnosis) == [("asymmetric-return", VIP)]


def test_direct_server_return_is_healthy():
    def answered(second, **columns):
        return worked(second, server_ip=VIP, server_mac=f"02:00:00:00:00:0{round(second) % 3}", **columns)

    assert diagnose(every(1, answered, next_hop_mac="02:00:00:00:00:99")).verdict == "healthy"
    watch = answered(0, end_time=None, end_reason="open", server_data_time=at(59))
    assert diagnose(watch, every(1, answered)).verdict == "healthy"
    assert faults(diagnose(every(1, answered))) == [("duplicate-vip", VIP)]
