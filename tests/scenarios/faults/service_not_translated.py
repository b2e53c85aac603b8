from tests.scenarios.catalogue import scenario
from tests.scenarios.pod_network import PodNetwork, translation
from tests.scenarios.stage import KAS, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import SYN, SYN_ACK, Truth, sent_by, to


def cast(stage):
    """worker-0 has a kube-proxy pod, and as yet no rules from it."""
    router, _ = stage.router("fd99::/64" if stage.ipv6 else "198.51.100.0/24")
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    network = PodNetwork(stage, [master, worker])
    pod = network.pod(worker, "kube-system/coredns-7db6d", 5)
    stage.manifests.pod(
        "kube-system/kube-proxy-x2m9c", worker.name, worker.address, host_network=True, owner="DaemonSet"
    )
    stage.watch(worker, master.address, KAS, 4)
    return router, master, worker, network, pod, translation(stage.service_ip, 443, master.address, KAS)


@scenario("service-not-translated", Setting("10.83.0.0/24", 16, "ens4", 96, SLL2), vantage="worker")
@scenario("service-not-translated-uplink", Setting("10.83.1.0/24", 16, "eth0", 96), vantage="worker")
@scenario("service-not-translated-router", Setting("fd83:2::/64", 16, "eno1", 160), vantage="router")
def kube_proxy_has_written_no_rules(stage, vantage):
    router, master, worker, network, pod, _ = cast(stage)
    silent = vantage == "worker"
    router.ip(f"route add {'blackhole' if silent else 'unreachable'} {network.service_range}")
    with stage.recording(worker if silent else router):
        stage.poll(worker, master.address, KAS, 4)
        outcomes = stage.poll(pod, stage.service_ip, 443, 0.5 if silent else 2, timeout_s=2.5)
    assert outcomes.total() >= 3 and not outcomes["ok"], outcomes
    return Truth(
        fault="service-not-translated",
        culprits=[worker.address],
        innocent=addresses([master, router, pod]),
        needs_context=True,
        story="worker-0 has none of kube-proxy's rules, so a pod's dials to the kubernetes Service go to the "
        "default gateway.",
        evidence="The SYNs leave worker-0 still addressed to the ClusterIP, and draw "
        + ("nothing." if silent else "the router's ICMP errors."),
        shows={f"{SYN} && {sent_by(worker.address)} && {to(stage.service_ip, 443)}": 4},
        lacks=[f"{SYN_ACK} && {sent_by(stage.service_ip)}"],
    )


@scenario("service-not-translated-healthy", Setting("10.83.3.0/24", 10, "ens4", 96, SLL), by="worker")
@scenario("service-not-translated-healthy-advertised", Setting("fd83:4::/64", 10, "eno1", 128), by="master")
def cluster_ip_is_translated_somewhere(stage, by):
    router, master, worker, network, pod, rule = cast(stage)
    if by == "worker":
        worker.nat(rule)
    else:
        worker.route(network.service_range, via=master.address)
        master.nat(rule)
    with stage.recording(worker):
        outcomes = stage.poll(pod, stage.service_ip, 443, 1.5)
    expect(outcomes, ok=4)
    return Truth(
        innocent=[stage.service_ip, *addresses([master, worker, router, pod])],
        story="A pod's dials to the kubernetes Service are translated "
        + ("on its node." if by == "worker" else "on a master, which advertises the Service range."),
        evidence="The capture has SYNs that are addressed to the ClusterIP, and each is answered.",
        shows={f"{SYN_ACK} && {sent_by(stage.service_ip, 443)}": 4},
    )


@scenario("service-not-translated-healthy-late-sync", Setting("10.83.5.0/24", 18, "ens4", 96, SLL2))
def pod_starts_before_kube_proxys_first_sync(stage):
    router, master, worker, network, pod, rule = cast(stage)
    router.ip(f"route add blackhole {network.service_range}")
    with stage.recording(worker):
        outcomes = stage.poll(pod, stage.service_ip, 443, 1, timeout_s=1.5)
        stage.at(8)
        worker.nat(rule)
    expect(outcomes, timeout=3, ok=4)
    return Truth(
        innocent=[stage.service_ip, *addresses([master, worker, router, pod])],
        story="On a new node a pod starts 8 s before kube-proxy has written its rules.",
        evidence="Its first SYNs leave untranslated. Every later connect is translated and answered.",
        shows={f"{SYN} && {sent_by(worker.address)} && {to(stage.service_ip, 443)}": 4},
    )
