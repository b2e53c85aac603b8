from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import RESENT, SYN, SYN_ACK, Truth, sent_by, to


@scenario("port-filtered", Setting("10.14.6.0/24", 40, "ens192", snap_bytes=128))
def kubelet_port_dropped(stage):
    (master,) = stage.masters(1)
    *others, filtered = stage.workers(4)
    filtered.filter(f"tcp dport {KUBELET} drop")
    stage.watch(filtered, master.address, KAS)
    stage.bustle(master)
    with stage.recording(master):
        for worker in others:
            stage.poll(master, worker.address, KUBELET, 9)
        outcomes = stage.poll(master, filtered.address, KUBELET, 1.5, timeout_s=5)
    expect(outcomes, timeout=4)
    return Truth(
        fault="port-filtered",
        culprits=[filtered.address],
        innocent=addresses([master, *others]),
        story="A firewall on worker-3 drops port 10250, so logs and exec time out there.",
        evidence="No SYN to worker-3's kubelet is answered. Three other kubelets answer, and worker-3's own "
        "connection to the API server works throughout.",
        shows={f"{SYN} && {to(filtered.address, KUBELET)}": 12},
        lacks=[sent_by(filtered.address, KUBELET)],
    )


@scenario("port-filtered-node-down", Setting("fd41:7:0:a::/64", 40, "eno1", 256, SLL2, pcapng=True))
def node_down_beyond_a_router(stage):
    router, far = stage.router("fd41:7:0:b::/64")
    (master,) = stage.masters(1)
    workers = stage.workers(2, network=far)
    down = far.ip(0x77)
    stage.manifests.node("worker-2", [down], ready=False)
    stage.bustle(master)
    with stage.recording(master):
        for worker in workers:
            stage.poll(master, worker.address, KUBELET, 11)
        outcomes = stage.poll(master, down, KUBELET, 3)
    expect(outcomes, EHOSTUNREACH=3)
    return Truth(
        fault="port-filtered",
        culprits=[down],
        innocent=addresses([master, router, *workers]),
        story="worker-2 is switched off. The router before it finds no neighbour at its address.",
        evidence="After about 3 s each connect to worker-2 draws ICMPv6 address unreachable from the router.",
        shows={"icmpv6.type == 1 && icmpv6.code == 3": 3},
    )


@scenario("port-filtered-neighbour-down", Setting("10.15.6.0/24", 30, "ens3", 160, SLL))
def node_down_on_the_same_subnet(stage):
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    down = stage.lan.ip(33)
    stage.manifests.node("worker-2", [down], ready=False)
    with stage.recording(master):
        for worker in workers:
            stage.poll(master, worker.address, KUBELET, 8)
        outcomes = stage.poll(master, down, KUBELET, 2)
    expect(outcomes, EHOSTUNREACH=4)
    return Truth(
        fault="port-filtered",
        culprits=[down],
        innocent=addresses([master, *workers]),
        story="worker-2, on the API server's own subnet, is switched off.",
        evidence="ARP goes unanswered, so no SYN is ever on the wire. The only trace of each connect "
        "is the ICMP host unreachable that master-0 sends itself on the loopback.",
        shows={f"icmp.type == 3 && icmp.code == 1 && {to(down, KUBELET)}": 4},
        lacks=[f"!icmp && {to(down)}"],
    )


@scenario("port-filtered-healthy-trace-ends", Setting("192.168.77.0/24", 20, "enp3s0"))
def syns_just_before_the_end(stage):
    (master,) = stage.masters(1)
    *others, slow = stage.workers(3)
    stage.bustle(master)
    slow.filter(f"tcp dport {KUBELET} drop")
    with stage.recording(master):
        for worker in others:
            stage.poll(master, worker.address, KUBELET, 4)
        for before_end_s in (0.7, 0.5, 0.3):
            stage.at(stage.setting.duration_s - before_end_s)
            stage.meanwhile(master.request, slow.address, KUBELET)
    return Truth(
        innocent=addresses([master, *others, slow]),
        story="The API server first dials worker-2 in the capture's last second, and those SYNs are lost.",
        evidence="Three SYNs are unanswered, but the capture ends before their first retry is due.",
        shows={f"{SYN} && {to(slow.address)}": 3},
        lacks=[f"{RESENT} && {to(slow.address)}"],
    )


@scenario("port-filtered-healthy-happy-eyeballs", Setting("10.52.0.0/24", 30, "ens5", 128, SLL))
def happy_eyeballs(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    for host, address in ((master, "2001:db8:52::11/64"), (worker, "2001:db8:52::31/64")):
        host.bring_up(host.nic, [address])
    stage.manifests.node(master.name, master.addresses, role="control-plane")
    stage.manifests.node(worker.name, worker.addresses)
    master.filter(f"meta nfproto ipv6 tcp dport {KAS} drop")
    stage.bustle(worker)

    def race() -> tuple[str, str]:
        first = worker.request(master.addresses[1], KAS, sni=API_NAME, timeout_s=0.3)
        return first, worker.request(master.address, KAS, sni=API_NAME)

    with stage.recording(worker):
        outcomes = stage.every(2.5, race)
    assert set(outcomes) == {("timeout", "ok")}
    return Truth(
        innocent=[*master.addresses, *worker.addresses],
        story="A dual-stack client tries IPv6 first, cancels after 300 ms, and is served over IPv4.",
        evidence="Each lone IPv6 SYN is never retried, and an IPv4 connect succeeds 300 ms after it.",
        shows={f"{SYN} && ipv6": 7, f"{SYN_ACK} && {sent_by(master.address, KAS)}": 7},
        lacks=[f"{RESENT} && ipv6"],
    )
