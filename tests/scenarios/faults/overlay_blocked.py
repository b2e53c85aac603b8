from tests.scenarios.catalogue import scenario
from tests.scenarios.pod_network import VXLAN_PORT, PodNetwork
from tests.scenarios.stage import KAS, KUBELET, SLL2, Setting, addresses, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to

HOOK_PORT = 9443
BLOCK = f"udp dport {VXLAN_PORT} drop"


def cast(stage):
    """The API server calls two pods on worker-1, and one on worker-0."""
    (master,) = stage.masters(1)
    near, far = stage.workers(2)
    network = PodNetwork(stage, [master, near, far], vxlan=True)
    pods = []
    for number, node, name, port in (
        (6, near, "mesh/injector", HOOK_PORT),
        (7, far, "policy/gatekeeper", HOOK_PORT),
        (8, far, "kube-system/metrics-server", KUBELET),
    ):
        pods.append(network.pod(node, f"{name}-7c{number}dx", number, port))
        stage.manifests.service(name, network.cluster_ip(100 + number), 443, port)
        stage.manifests.endpoints(name, [pods[-1].address], port)
        (stage.manifests.metrics_api if port == KUBELET else stage.manifests.webhook)(name)
    stage.watch(far, master.address, KAS, 5)
    return master, near, far, pods


def call(stage, master, far, pods, period_s=1.0, timeout_s=2.5):
    stage.poll(master, far.address, KUBELET, 4)
    stage.poll(master, pods[0].address, HOOK_PORT, 5)
    return [
        stage.poll(master, pod.address, port, period_s, timeout_s=timeout_s)
        for pod, port in zip(pods[1:], (HOOK_PORT, KUBELET), strict=True)
    ]


@scenario("overlay-blocked", Setting("10.84.0.0/24", 16, "ens3", 160, SLL2), vantage="master")
@scenario("overlay-blocked-ipv6", Setting("fd84:1::/64", 16, "eno1", 192), vantage="master")
@scenario("overlay-blocked-far-node", Setting("10.84.2.0/24", 16, "ens3", 160), vantage="far")
def firewall_drops_vxlan_to_one_node(stage, vantage):
    master, near, far, pods = cast(stage)
    far.filter(BLOCK)
    with stage.recording(master if vantage == "master" else far):
        outcomes = call(stage, master, far, pods)
    for each in outcomes:
        expect(each, timeout=3)
    return Truth(
        fault="overlay-blocked",
        culprits=[far.address],
        innocent=addresses([master, near, *pods]),
        needs_context=True,
        story=f"worker-1's firewall does not let in UDP {VXLAN_PORT}.",
        evidence="No tunnelled connect to either of its pods is answered, while its kubelet answers plain "
        "TCP.",
        shows={
            f"udp.port == {VXLAN_PORT} && {to(far.address)}": 12,
            f"{SYN_ACK} && {sent_by(far.address, KUBELET)}": 2,
        },
        lacks=[f"udp.port == {VXLAN_PORT} && {sent_by(far.address)}"],
    )


@scenario("overlay-blocked-healthy-gap", Setting("10.84.3.0/24", 20, "ens3", 160))
def overlay_is_cut_and_mended(stage):
    master, near, far, pods = cast(stage)
    block = far.filter(BLOCK)
    with stage.recording(master):
        outcomes = call(stage, master, far, pods, 1.5, 1.3)
        stage.at(9)
        block.remove()
    for each in outcomes:
        expect(each, timeout=2, ok=3)
    return Truth(
        innocent=addresses([master, near, far, *pods]),
        story="worker-1 drops VXLAN for the first 9 s, while its firewall is reloaded.",
        evidence="After the gap both of its pods answer every connect.",
        shows={f"udp.port == {VXLAN_PORT} && {sent_by(far.address)}": 12},
    )


@scenario("overlay-blocked-healthy-deleted-pod", Setting("10.84.4.0/24", 14, "ens3", 160, SLL2))
def one_pod_is_gone(stage):
    master, near, far, pods = cast(stage)
    gone = pods[1].address.rpartition(".")[0] + ".40"
    far.filter(f"ip daddr {gone} drop", hook="forward")
    with stage.recording(master):
        call(stage, master, far, pods, 5)
        outcomes = stage.poll(master, gone, 8443, 0.5, timeout_s=2.5)
    expect(outcomes, timeout=3)
    return Truth(
        innocent=addresses([master, near, far, *pods]),
        needs_context=True,
        story="A scraper still dials a pod on worker-1 that has been deleted.",
        evidence="The other pods on worker-1 answer through the same tunnel.",
        shows={f"{SYN} && {to(gone)}": 6, f"{SYN_ACK} && {sent_by(pods[1].address)}": 2},
    )
