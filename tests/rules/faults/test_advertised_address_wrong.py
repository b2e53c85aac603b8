from dataclasses import replace

from dialtrace.cluster.model import Endpoint, HostAddress
from tests.rules.small_cluster import (
    API_SERVICE,
    CLUSTER,
    MASTER,
    OTHER_MASTER,
    SHOP_POD,
    TO_API,
    WORKER,
    changed,
)
from tests.rules.stories import diagnose, every, faults, held, older, refused, timed_out, worked

WRONG = "203.0.113.57"
FAULT = [("advertised-address-wrong", WRONG)]
MISREPORTED = replace(changed("nodes", "worker-0", internal_ips=(WRONG,)), pods=())
ON_THE_WORKER = (
    HostAddress("127.0.0.1", 8, "lo"),
    HostAddress(WORKER, 24, "eth0"),
    HostAddress("10.244.2.1", 24, "cni0"),
)
DIALS = {"server_ip": WRONG, "server_port": 10250}


def test_the_host_that_holds_the_nodes_pod_subnet_shows_where_it_is():
    diagnosis = diagnose(
        every(10, timed_out, **DIALS), cluster=replace(MISREPORTED, host_addresses=ON_THE_WORKER)
    )
    assert faults(diagnosis) == FAULT
    assert f"--node-ip={WORKER}" in diagnosis.findings[0].next_steps[0]


def test_a_ready_node_that_talks_from_another_address_is_inferred():
    (finding,) = diagnose(every(10, timed_out, **DIALS), held(0, **TO_API), cluster=MISREPORTED).findings
    assert (finding.id, finding.confidence) == ("advertised-address-wrong", "inferred")


def test_with_nothing_to_place_the_node_elsewhere_the_port_is_filtered():
    assert faults(diagnose(every(10, timed_out, **DIALS), cluster=MISREPORTED)) == [("port-filtered", WRONG)]


def test_an_address_on_no_nic_is_healthy_when_dials_to_it_work():
    cluster = replace(MISREPORTED, host_addresses=ON_THE_WORKER, node="worker-0")
    assert faults(diagnose(every(10, worked, **DIALS), cluster=cluster)) == []
    assert faults(diagnose(cluster=cluster)) == FAULT


def test_one_devices_addresses_show_nothing_to_be_absent():
    assert (
        faults(diagnose(cluster=replace(MISREPORTED, host_addresses=ON_THE_WORKER[1:2], node="worker-0")))
        == []
    )


def test_an_api_server_that_answers_at_its_nodes_address_advertises_a_wrong_one():
    endpoints = tuple(
        Endpoint("default", "kubernetes", address, (6443,)) for address in (WRONG, OTHER_MASTER)
    )
    through = {"client_ip": SHOP_POD, "server_ip": API_SERVICE, "server_port": 443, "backend_port": 6443}
    rows = [
        *every(6, timed_out, backend_ip=WRONG, **through),
        *every(6, worked, 3, backend_ip=OTHER_MASTER, **through),
    ]
    cluster = replace(CLUSTER, endpoints=endpoints, webhooks=())
    diagnosis = diagnose(rows, every(5, worked, **TO_API), cluster=cluster)
    assert faults(diagnosis) == FAULT
    assert f"--advertise-address={MASTER}" in diagnosis.findings[0].next_steps[0]


def test_an_endpoint_that_every_machine_has_sends_a_workers_pods_to_the_worker():
    nat = "10.0.2.15"
    cluster = replace(
        CLUSTER,
        endpoints=(Endpoint("default", "kubernetes", nat, (6443,)),),
        webhooks=(),
        host_addresses=(*ON_THE_WORKER, HostAddress(nat, 24, "eth1")),
        node="worker-0",
    )
    rows = every(
        6,
        refused,
        client_ip=SHOP_POD,
        server_ip=API_SERVICE,
        server_port=443,
        backend_ip=nat,
        backend_port=6443,
    )
    assert faults(diagnose(rows, held(0, **TO_API), cluster=cluster)) == [("advertised-address-wrong", nat)]


def test_of_two_strangers_the_one_with_a_kubelet_or_an_older_connection_is_the_node():
    laptop = held(0, client_ip="192.0.2.1", server_ip=MASTER)
    rows = [*every(10, timed_out, **DIALS), held(0, **TO_API), laptop]
    assert faults(diagnose(rows, cluster=MISREPORTED)) == [("port-filtered", WRONG)]
    assert faults(diagnose(rows, held(0, server_ip=WORKER, server_port=10250), cluster=MISREPORTED)) == FAULT
    assert faults(diagnose(rows, older(0, **TO_API), cluster=MISREPORTED)) == FAULT
