from tests.scenarios.catalogue import scenario
from tests.scenarios.pod_network import PodNetwork, matching
from tests.scenarios.stage import KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to

PORT_UNREACHABLE = "(icmp.type == 3 && icmp.code == 3) || (icmpv6.type == 1 && icmpv6.code == 4)"


def cast(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    stage.watch(worker, master.address, KAS, 4)
    return master, worker, PodNetwork(stage, [master, worker])


def empty_service(stage, node, name, address, port=443):
    """kube-proxy turns away the dials to a Service that has no ready endpoint."""
    stage.manifests.service(name, address, port, 8443)
    stage.manifests.endpoints(name, [], 8443)
    node.sysctl("net.ipv4.icmp_ratemask", 0)
    for hook in ("output", "forward"):
        node.filter(f"{matching(address, port)} reject with icmpx port-unreachable", hook=hook)


@scenario("service-no-endpoints", Setting("10.82.0.0/24", 14, "ens3", 128, SLL2))
@scenario("service-no-endpoints-ipv6", Setting("fd82:1::/64", 14, "eno1", 160, SLL))
def webhooks_only_pod_is_not_ready(stage):
    master, worker, network = cast(stage)
    name, address = "cert-manager/webhook", network.cluster_ip(77)
    pod = network.pod(worker, "cert-manager/webhook-5f8kq", 9)
    empty_service(stage, master, name, address)
    stage.manifests.pod_status("cert-manager/webhook-5f8kq", ready=False)
    stage.manifests.endpoints(name, [pod.address], 8443, ready=False)
    stage.manifests.webhook(name)
    with stage.recording(master):
        stage.poll(master, worker.address, KUBELET, 4)
        outcomes = stage.poll(master, address, 443, 1.2)
    expect(outcomes, ECONNREFUSED=4)
    return Truth(
        fault="service-no-endpoints",
        culprits=[address],
        innocent=addresses([master, worker, pod]),
        needs_context=True,
        story="A webhook's only pod is not ready, so kube-proxy rejects the API server's dials to its "
        "Service.",
        evidence="No SYN reaches an interface. The ICMP port-unreachable errors on lo quote them.",
        shows={PORT_UNREACHABLE: 4},
        lacks=[f"{SYN} && {to(address)} && !icmp && !icmpv6"],
    )


@scenario("service-no-endpoints-aggregator", Setting("10.82.2.0/24", 10, "ens3"))
def metrics_server_is_scaled_to_nothing(stage):
    master, worker, network = cast(stage)
    name, address = "kube-system/metrics-server", network.cluster_ip(44)
    empty_service(stage, master, name, address)
    stage.manifests.metrics_api(name, "MissingEndpoints")
    with stage.recording(master):
        stage.poll(master, worker.address, KUBELET, 3)
    return Truth(
        fault="service-no-endpoints",
        culprits=[address],
        innocent=addresses([master, worker]),
        needs_context=True,
        story="metrics-server has no pod, so the aggregator does not dial its Service at all.",
        evidence="No connect fails. The APIService says MissingEndpoints, and the Endpoints are empty.",
        shows={f"{SYN_ACK} && {sent_by(worker.address, KUBELET)}": 2},
        lacks=[to(address)],
    )


@scenario("service-no-endpoints-healthy", Setting("10.82.3.0/24", 14, "ens3", 128, SLL2))
def application_dials_its_own_empty_service(stage):
    master, worker, network = cast(stage)
    pod, address = network.pod(worker, "shop/checkout-7b6zz", 21), network.cluster_ip(90)
    empty_service(stage, worker, "shop/payments", address)
    with stage.recording(worker):
        stage.poll(master, worker.address, KUBELET, 4)
        outcomes = stage.poll(pod, address, 443, 1.2)
    expect(outcomes, ECONNREFUSED=4)
    return Truth(
        innocent=[address, *addresses([master, worker, pod])],
        needs_context=True,
        story="An application dials its own Service, which is scaled to nothing.",
        evidence="Its dials draw port-unreachable, but no webhook or APIService names that Service.",
        shows={PORT_UNREACHABLE: 4},
    )
