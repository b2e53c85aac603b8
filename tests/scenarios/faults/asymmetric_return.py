from tests.scenarios.catalogue import scenario
from tests.scenarios.pod_network import PodNetwork, translation
from tests.scenarios.stage import ETCD, KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import RESET, SYN, SYN_ACK, Truth, sent_by, to


def cast(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer = stage.machine("balancer", 6)
    balancer.forward()
    for nic in ("all", balancer.nic):
        balancer.sysctl(f"net.ipv4.conf.{nic}.send_redirects", 0)
    return master, worker, balancer


@scenario("asymmetric-return", Setting("10.85.0.0/24", 16, "ens192"))
def balancer_on_the_clients_subnet_does_no_snat(stage):
    master, worker, balancer = cast(stage)
    vip = stage.lan.ip(100)
    balancer.add_vip(vip)
    balancer.nat(translation(vip, KAS, master.address, KAS))
    stage.manifests.kubeadm_config(f"{vip}:{KAS}")
    with stage.recording(worker):
        stage.poll(master, worker.address, KUBELET, 4)
        outcomes = stage.poll(worker, vip, KAS, 0.5, timeout_s=2.5)
    expect(outcomes, timeout=3)
    return Truth(
        fault="asymmetric-return",
        culprits=[vip],
        innocent=addresses([master, worker]),
        story="The API's balancer rewrites only the destination, and the master answers its neighbour "
        "directly.",
        evidence="Each SYN to the VIP is answered from the master's own address, and the worker resets that.",
        shows={f"{SYN_ACK} && {sent_by(master.address, KAS)}": 6, f"{RESET} && {to(master.address, KAS)}": 6},
        lacks=[sent_by(vip)],
    )


@scenario("asymmetric-return-healthy-direct-return", Setting("10.85.1.0/24", 10, "ens192"))
def backend_answers_directly_as_the_vip(stage):
    master, worker, balancer = cast(stage)
    vip = "198.51.100.100"
    master.ip(f"address add {vip}/32 dev lo")
    balancer.route(vip, via=master.address)
    worker.route(vip, via=balancer.address)
    stage.manifests.kubeadm_config(f"{vip}:{KAS}")
    with stage.recording(worker):
        outcomes = stage.poll(worker, vip, KAS, 1.5)
    expect(outcomes, ok=4)
    return Truth(
        innocent=[vip, *addresses([master, worker, balancer])],
        story="Direct server return: the master answers past the balancer, with the VIP as its source.",
        evidence="The answers come from another MAC address than the SYNs went to, and every connect works.",
        shows={f"{SYN_ACK} && {sent_by(vip, KAS)}": 4},
    )


@scenario("asymmetric-return-bridge", Setting("fd85:2::/64", 16, "eno1", 128, SLL2), undone=False)
@scenario("asymmetric-return-healthy", Setting("10.85.3.0/24", 10, "eth0", 96, SLL), undone=True)
def services_backend_is_on_the_clients_bridge(stage, undone):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    network = PodNetwork(stage, [master, worker])
    client = network.pod(worker, "clusters-a/kube-apiserver-5d9fk", 21)
    etcd = network.pod(worker, "clusters-a/etcd-0", 14, ETCD)
    service = network.service("clusters-a/etcd-client", 61, etcd.address, ETCD, port=ETCD)
    for table in ("iptables", "ip6tables"):
        worker.sysctl(f"net.bridge.bridge-nf-call-{table}", int(undone))
    stage.watch(worker, master.address, KAS, 4)
    with stage.recording(worker):
        outcomes = stage.poll(client, service.address, ETCD, 1.5 if undone else 0.5, timeout_s=2.5)
    expect(outcomes, **{"ok" if undone else "timeout": 3})
    innocent = addresses([master, worker, client])
    from_backend = {f"{SYN_ACK} && {sent_by(etcd.address, ETCD)}": 3}
    if undone:
        return Truth(
            innocent=[service.address, etcd.address, *innocent],
            story="A hosted API server dials its etcd's Service, whose pod is on the same bridge.",
            evidence="Each SYN-ACK shows twice: from the pod, and from the ClusterIP once NAT is undone.",
            shows={**from_backend, f"{SYN_ACK} && {sent_by(service.address, ETCD)}": 3},
        )
    return Truth(
        fault="asymmetric-return",
        culprits=[service.address],
        innocent=innocent,
        story="br_netfilter is off, so the replies of a Service's pod on the client's own bridge escape NAT.",
        evidence="Each SYN to the ClusterIP is answered from the pod's address, and the client resets that.",
        shows={**from_backend, f"{SYN} && {to(service.address, ETCD)}": 6},
        lacks=[f"{SYN_ACK} && {sent_by(service.address)}"],
    )
