from tests.scenarios.catalogue import scenario
from tests.scenarios.pod_network import PodNetwork, translation
from tests.scenarios.stage import KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to

FAR_NETWORK, PUBLIC = "203.0.113.0/24", "203.0.113.57"


def cast(stage):
    router, _ = stage.router("fd99::/64" if stage.ipv6 else "198.51.100.0/24")
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    network = PodNetwork(stage, [master, *workers])
    for worker in workers:
        stage.watch(worker, master.address, KAS, 5)
    return router, master, workers, network


def report(stage, network, node, internal_ip, **more):
    stage.manifests.node(node.name, [internal_ip], **more)
    stage.manifests.pod_subnet(node.name, str(network.subnets[node]))


@scenario("advertised-address-wrong", Setting("10.87.0.0/24", 16, "ens4", 96, SLL2), vantage="itself")
@scenario("advertised-address-wrong-master", Setting("10.87.1.0/24", 16, "ens4"), vantage="master")
def node_reports_an_address_that_it_does_not_have(stage, vantage):
    router, master, (good, bad), network = cast(stage)
    router.ip(f"route add blackhole {FAR_NETWORK}")
    scraper = network.pod(bad, "kube-system/metrics-server-6d94b", 8)
    report(stage, network, bad, PUBLIC)
    client = scraper if vantage == "itself" else master
    with stage.recording(bad if vantage == "itself" else master):
        stage.poll(client, good.address, KUBELET, 4)
        outcomes = stage.poll(client, PUBLIC, KUBELET, 0.5, timeout_s=2.5)
    expect(outcomes, timeout=3)
    return Truth(
        fault="advertised-address-wrong",
        culprits=[PUBLIC],
        innocent=addresses([master, good, bad, router]),
        needs_context=True,
        story="worker-1's Node gives a NAT address, which is on no NIC, as its InternalIP.",
        evidence="No dial to that address is answered. Its pod's hostIP is the address from which its own "
        "connection to the API works.",
        shows={f"{SYN} && {to(PUBLIC, KUBELET)}": 6},
        lacks=[sent_by(PUBLIC)],
    )


@scenario("advertised-address-wrong-endpoint", Setting("fd87:2::/64", 16, "eno1", 128, SLL))
def api_server_advertises_its_provisioning_address(stage):
    router, master, (worker, other), network = cast(stage)
    wrong = "fd00:1101::3"
    router.ip("route add blackhole fd00:1101::/64")
    pod = network.pod(worker, "kube-system/coredns-7db6d", 5)
    stage.manifests.endpoints("default/kubernetes", [wrong], KAS)
    worker.nat(translation(stage.service_ip, 443, wrong, KAS))
    with stage.recording(worker):
        stage.poll(worker, master.address, KAS, 4)
        outcomes = stage.poll(pod, stage.service_ip, 443, 0.5, timeout_s=2.5)
    expect(outcomes, timeout=3)
    return Truth(
        fault="advertised-address-wrong",
        culprits=[wrong],
        innocent=addresses([master, worker, other, pod, router]),
        needs_context=True,
        story="The only API server advertises its address on a network that the workers cannot reach.",
        evidence="Dials to the kubernetes Service are sent there and go unanswered, while the same API "
        "server answers at its Node's InternalIP.",
        shows={f"{SYN} && {to(wrong, KAS)}": 6, f"{SYN_ACK} && {sent_by(master.address, KAS)}": 2},
        lacks=[sent_by(wrong)],
    )


@scenario("advertised-address-wrong-healthy", Setting("10.87.3.0/24", 10, "ens4", 96, SLL2))
def node_has_an_external_ip_that_a_router_translates(stage):
    router, master, (other, worker), network = cast(stage)
    router.nat(translation(PUBLIC, KUBELET, worker.address, KUBELET))
    router.nat(f"tcp dport {KUBELET} masquerade", hook="postrouting")
    report(stage, network, worker, worker.address, external_ips=[PUBLIC])
    scraper = network.pod(worker, "kube-system/metrics-server-6d94b", 8)
    with stage.recording(worker):
        outcomes = stage.poll(scraper, PUBLIC, KUBELET, 2)
    expect(outcomes, ok=3)
    return Truth(
        innocent=[PUBLIC, *addresses([master, other, worker, router])],
        story="worker-1's ExternalIP is on no NIC: the router translates it.",
        evidence="Dials to its kubelet at that address work.",
        shows={f"{SYN_ACK} && {sent_by(PUBLIC, KUBELET)}": 3},
    )
