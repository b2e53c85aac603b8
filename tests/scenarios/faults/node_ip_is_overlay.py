import json

from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import KAS, KUBELET, SLL, Setting, addresses, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to

OVERLAY_SUBNET = "k8s.ovn.org/hybrid-overlay-node-subnet"


@scenario("node-ip-is-overlay", Setting("172.31.248.0/24", 30, "ens192", 128), reports_overlay=True)
@scenario("node-ip-is-overlay-healthy", Setting("172.31.249.0/24", 20, "ens192"), reports_overlay=False)
def windows_node_with_a_hybrid_overlay(stage, reports_overlay):
    router, _ = stage.router("198.51.100.0/24")
    router.ip("route add blackhole 10.132.0.0/14")
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    for index, host in enumerate([master, *workers]):
        subnets = {"k8s.ovn.org/node-subnets": json.dumps({"default": [f"10.128.{2 * index}.0/23"]})}
        role = "control-plane" if host is master else "worker"
        stage.manifests.node(host.name, [host.address], role=role, annotations=subnets)
    windows = stage.node("winworker-0", 77)
    reported = "10.132.3.61" if reports_overlay else windows.address
    stage.manifests.node(
        windows.name, [reported], os="windows", annotations={OVERLAY_SUBNET: "10.132.3.0/24"}
    )
    stage.watch(windows, master.address, KAS, 5)
    stage.bustle(master)
    with stage.recording(master):
        for worker in workers:
            stage.poll(master, worker.address, KUBELET, 8)
        outcomes = stage.poll(master, reported, KUBELET, 2, timeout_s=5)
    expect(outcomes, **{"timeout" if reports_overlay else "ok": 3})
    if not reports_overlay:
        return Truth(
            innocent=addresses([master, windows, *workers]),
            story="A Windows node has a hybrid-overlay subnet, and reports its own address, which is "
            "outside it.",
            evidence="Its kubelet answers the API server at its InternalIP.",
            shows={f"{SYN_ACK} && {sent_by(windows.address, KUBELET)}": 3},
        )
    return Truth(
        fault="node-ip-is-overlay",
        culprits=[reported],
        innocent=addresses([master, router, *workers]),
        needs_context=True,
        story="A Windows node reports its hybrid-overlay address as InternalIP. It is Ready, but logs "
        "time out.",
        evidence="The InternalIP lies in the Node's own hybrid-overlay subnet, and no connect to it is "
        "answered.",
        shows={f"{SYN} && {to(reported, KUBELET)}": 9},
        lacks=[sent_by(reported)],
    )


@scenario("node-ip-is-overlay-pod-cidr", Setting("192.168.56.0/24", 15, "enp0s8", 96, SLL))
def kubelet_takes_the_pod_bridges_address(stage):
    (master,) = stage.masters(1)
    good, bad = stage.workers(2)
    bridge_address = "10.244.2.1"
    stage.pod(bad, "kube-system/coredns-5d78c", "10.244.2.4/24")
    stage.manifests.node(bad.name, [bridge_address])
    for index, node in enumerate([master, good, bad]):
        stage.manifests.pod_subnet(node.name, f"10.244.{index}.0/24")
    master.route("10.244.2.0/24", via=bad.address)
    with stage.recording(master):
        stage.poll(master, good.address, KUBELET, 5)
        outcomes = stage.poll(master, bridge_address, KUBELET, 4)
    expect(outcomes, ok=2)
    return Truth(
        fault="node-ip-is-overlay",
        culprits=[bridge_address],
        innocent=addresses([master, good]),
        needs_context=True,
        story="worker-1 reports the address of its pod bridge. That works only while the pod network does.",
        evidence="The InternalIP lies in the Node's own spec.podCIDRs. No connect fails.",
        shows={f"{SYN_ACK} && {sent_by(bridge_address, KUBELET)}": 2},
    )
