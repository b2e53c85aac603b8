import socket
from collections import Counter

from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, ETCD, ETCD_PEER, KAS, KUBELET, SLL2, Setting, addresses, expect
from tests.scenarios.truth import Truth


@scenario("firewall-reject", Setting("172.19.4.0/24", 25, "bond0", snap_bytes=128))
def firewalld_on_a_new_master(stage):
    master, peer, rejecting = masters = stage.masters()
    rejecting.filter(f"tcp dport {{ {ETCD}, {ETCD_PEER} }} reject with icmp type host-prohibited")
    stage.watch(master, peer.address, ETCD_PEER, 3)
    stage.bustle(master)
    with stage.recording(master):
        stage.poll(master, peer.address, ETCD, 5)
        stage.poll(master, rejecting.address, KAS, 8)
        stage.poll(master, rejecting.address, ETCD, 5)
        outcomes = stage.poll(master, rejecting.address, ETCD_PEER, 3)
    expect(outcomes, EHOSTUNREACH=5)
    return Truth(
        fault="firewall-reject",
        culprits=[rejecting.address],
        innocent=addresses(masters),
        story="master-2 was rebuilt with a firewall that rejects etcd's ports: 'no route to host'.",
        evidence="SYNs to master-2's 2379 and 2380 draw ICMP host prohibited. Its 6443 answers.",
        shows={"icmp.type == 3 && icmp.code == 10": 8},
    )


@scenario("firewall-reject-router", Setting("2001:db8:9c:1::/64", 25, "ens4", 0, SLL2))
def rejected_on_the_way(stage):
    router, far = stage.router("2001:db8:9c:2::/64")
    masters = stage.masters(2, network=far)
    (worker,) = stage.workers(1)
    pod = stage.pod(worker, "monitoring/prometheus-0", "fd01:0:0:5::1c/64", owner="StatefulSet")
    router.filter(
        f"ip6 daddr {masters[1].address} tcp dport {KAS} reject with icmpv6 type admin-prohibited",
        hook="forward",
    )
    with stage.recording(worker):
        stage.poll(pod, masters[0].address, KAS, 7, sni=API_NAME)
        outcomes = stage.poll(pod, masters[1].address, KAS, 4, sni=API_NAME)
    expect(outcomes, EACCES=4)
    return Truth(
        fault="firewall-reject",
        culprits=[masters[1].address],
        innocent=addresses([masters[0], worker, pod, router]),
        story="A firewall between the subnets rejects a pod's connects to master-1's API server.",
        evidence="The router answers each SYN to master-1 with ICMPv6 administratively prohibited, which the "
        "node passes back through its NAT.",
        shows={"icmpv6.type == 1 && icmpv6.code == 1": 4},
    )


@scenario("firewall-reject-server", Setting("10.202.0.0/24", 20, "eno1"))
def seen_from_the_rejecting_node(stage):
    masters = stage.masters(2)
    (worker,) = stage.workers(1)
    worker.filter(f"tcp dport {KUBELET} reject with icmp type admin-prohibited")
    stage.watch(worker, masters[0].address, KAS, 4)
    with stage.recording(worker):
        outcomes = [stage.poll(master, worker.address, KUBELET, 4) for master in masters]
    expect(sum(outcomes, Counter()), EHOSTUNREACH=7)
    return Truth(
        fault="firewall-reject",
        culprits=[worker.address],
        innocent=addresses(masters),
        story="worker-0's firewall rejects the kubelet's port. The capture is on worker-0.",
        evidence="It answers each SYN with ICMP administratively prohibited. The snap length cuts the "
        "quoted TCP header short.",
        shows={"icmp.type == 3 && icmp.code == 13": 7},
    )


@scenario("firewall-reject-healthy-traceroute", Setting("10.201.3.0/24", 22, "eth1", snap_bytes=128))
def udp_traceroute(stage):
    router, far = stage.router("10.201.9.0/24")
    (master,) = stage.masters(1, network=far)
    (worker,) = stage.workers(1)
    master.filter("meta l4proto udp reject with icmp type admin-prohibited")
    stage.bustle(worker)

    def traceroute() -> None:
        with worker.entered(), socket.socket(type=socket.SOCK_DGRAM) as probe:
            for ttl, port in ((1, 33434), (2, 33435), (2, KAS)):
                probe.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ttl)
                probe.sendto(bytes(32), (master.address, port))

    with stage.recording(worker):
        stage.every(4, traceroute)
        outcomes = stage.poll(worker, master.address, KAS, 3)
    expect(outcomes, ok=5)
    return Truth(
        innocent=addresses([master, worker, router]),
        story="Someone runs a UDP traceroute to master-0, whose firewall rejects UDP. The API server "
        "is fine.",
        evidence="Every ICMP error quotes a UDP datagram, some to port 6443. Every TCP connect succeeds.",
        shows={"icmp.type == 3 && icmp.code == 13 && udp": 4, "icmp.type == 11": 3},
        lacks=["icmp && tcp"],
    )
