import socket
from contextlib import suppress

from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import KAS, SLL2, Setting, addresses
from tests.scenarios.truth import RESENT, Truth, sent_by, to


def one_in(count: int) -> str:
    return f"numgen random mod {count} 0 drop"


@scenario("packet-loss", Setting("10.81.1.0/24", 20, "ens3", 96), way="to")
@scenario("packet-loss-return", Setting("10.81.5.0/24", 26, "ens3", 80), way="from")
def a_bad_link_to_one_api_server(stage, way):
    near, lossy = stage.masters(2)
    (worker,) = stage.workers(1)
    for master in (near, lossy):
        stage.watch(worker, master.address, KAS, 0.2)
    with stage.recording(worker):
        if way == "to":
            lossy.filter(f"tcp dport {KAS} {one_in(6)}")
        else:
            stage.lab.switch.nft(
                "add table bridge wire\n"
                "add chain bridge wire loss { type filter hook forward priority 0; }\n"
                f"add rule bridge wire loss ip saddr {lossy.address} {one_in(4)}"
            )
    return Truth(
        fault="packet-loss",
        culprits=[lossy.address],
        innocent=addresses([near, worker]),
        story=f"Some of the packets {way} master-1 are lost at random.",
        evidence="That connection resends all through the capture, and works. The one to master-0 is clean.",
        shows={f"{RESENT} && {to(lossy.address, KAS)}": 6},
        lacks=[f"{RESENT} && {to(near.address, KAS)}"],
    )


@scenario("packet-loss-client", Setting("fd81:1::/64", 22, "eno1", 96), on="master-0")
@scenario("packet-loss-router", Setting("10.81.3.0/24", 22, snap_bytes=80, cooked=SLL2), on="the router")
def a_bad_link_to_one_worker(stage, on):
    router, far = stage.router("fd81:2::/64" if stage.ipv6 else "10.81.4.0/24")
    (master,) = stage.masters(1)
    near, lossy = stage.workers(2, network=far)

    def stream_events(connection: socket.socket) -> None:
        connection.recv(1024)
        while stage.pause(0.2):
            connection.sendall(bytes(120))

    def read_events(watch: socket.socket) -> None:
        watch.sendall(b"WATCH pods")
        with suppress(OSError):
            while watch.recv(4096):
                pass

    stage.listen(master, KAS, handler=stream_events)
    with stage.recording(master if on == "master-0" else router):
        for worker in (near, lossy):
            stage.meanwhile(read_events, stage.dial(worker, master.address, KAS))
        lossy.filter(f"tcp sport {KAS} {one_in(6)}")
    return Truth(
        fault="packet-loss",
        culprits=[lossy.address],
        innocent=addresses([master, near, router]),
        story=f"A sixth of the watch events for worker-1 are lost at random. The capture is on {on}.",
        evidence="The API server keeps resending to worker-1, and never to worker-0.",
        shows={f"({RESENT} || tcp.analysis.out_of_order) && {to(lossy.address)}": 8},
    )


@scenario("packet-loss-healthy-light", Setting("10.82.1.0/24", 20, "ens3", 80), outage=False)
@scenario("packet-loss-healthy-outage", Setting("fd82:1::/64", 20, "ens3", 96), outage=True)
def a_few_resends(stage, outage):
    masters = stage.masters(2)
    (worker,) = stage.workers(1)
    for master in masters:
        stage.watch(worker, master.address, KAS, 0.8 if outage else 0.2)
    with stage.recording(worker):
        stage.at(3)
        if outage:
            with masters[1].filter(f"tcp dport {KAS} drop"):
                stage.at(8)
        else:
            masters[1].filter(f"tcp dport {KAS} tcp flags & psh != 0 numgen inc mod 500 20 drop")
    return Truth(
        innocent=addresses([*masters, worker]),
        story="The path to master-1 is cut for 5 s." if outage else "One packet in 500 to master-1 is lost.",
        evidence="One segment is resent until it arrives, and no other.",
        shows={f"{RESENT} && {to(masters[1].address, KAS)}": 4 if outage else 1},
    )


@scenario("packet-loss-healthy-copies", Setting("10.82.3.0/24", 12, "ens3", 80, SLL2))
def every_packet_shows_three_times(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    pod = stage.pod(worker, "kube-system/coredns-7b9f4", "10.128.2.7/24")
    stage.watch(pod, master.address, KAS, 0.3)
    with stage.recording(worker):
        stage.poll(worker, master.address, KAS, 5)
    return Truth(
        innocent=addresses([master, worker, pod]),
        story="tcpdump -i any shows a pod's packets on its veth, the bridge and the NIC.",
        evidence="What Wireshark calls retransmissions are those copies.",
        shows={f"{RESENT} && {sent_by(pod.address)}": 20},
    )
