import socket

from tests.lab.traffic import answer_requests
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import ETCD, KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import RESET, Truth, sent_by

SLOW_ACK = "tcp.analysis.ack_rtt > 0.15"


def sink(stage, network=None) -> str:
    """Where the cross traffic goes, out of the capture's sight."""
    host = stage.machine("backup", 200, network)
    host.filter("udp dport 9 drop")
    return host.address


@scenario("slow-path", Setting("10.75.1.0/24", 16, "ens3", 128), dials="master")
@scenario("slow-path-client", Setting("fd75:1::/64", 20, "eno1", 128, SLL2), dials="workers")
def one_workers_uplink_is_congested(stage, dials):
    (master,) = stage.masters(1)
    *others, slow = stage.workers(3)
    slow.congest(sink(stage), 300)
    with stage.recording(master):
        for worker in [*others, slow]:
            path = (master, worker.address, KUBELET) if dials == "master" else (worker, master.address, KAS)
            outcomes = stage.poll(*path, 1.5 if worker is slow else 5)
    expect(outcomes, ok=4)
    return Truth(
        fault="slow-path",
        culprits=[slow.address],
        innocent=addresses([master, *others]),
        story=f"A backup fills worker-2's uplink. The capture is on master-0, and the {dials} dial.",
        evidence="worker-2 takes about 300 ms to acknowledge anything, the others under 1 ms. Nothing fails.",
        shows={f"{SLOW_ACK} && {sent_by(slow.address)}": 8},
    )


@scenario("slow-path-router", Setting("10.75.3.0/24", 25, snap_bytes=160, cooked=SLL))
def the_only_server_becomes_slow(stage):
    router, far = stage.router("10.75.4.0/24")
    (master,) = stage.masters(1, network=far)
    (worker,) = stage.workers(1)
    toward = sink(stage, far)
    with stage.recording(router):
        outcomes = stage.poll(worker, master.address, KAS, 1.8)
        stage.at(9)
        master.congest(toward, 400)
    expect(outcomes, ok=7)
    return Truth(
        fault="slow-path",
        culprits=[master.address],
        innocent=addresses([worker, router]),
        story="The only master's uplink fills after 9 s. The capture is on a router.",
        evidence="Its round trip goes from under 1 ms to about 400 ms, and stays there.",
        shows={f"{SLOW_ACK} && {sent_by(master.address)}": 8},
    )


@scenario("slow-path-lasting", Setting("2001:db8:75::/64", 24, "bond0", 128))
def only_older_connections_show_it(stage):
    master, near, slow = stage.masters(3)
    for member in (near, slow):
        stage.watch(master, member.address, ETCD, 1)
    slow.congest(sink(stage), 250)
    with stage.recording(master):
        pass
    return Truth(
        fault="slow-path",
        culprits=[slow.address],
        innocent=addresses([master, near]),
        story="master-2's uplink is full. The API server's connections to etcd are older than the capture.",
        evidence="There is no handshake to time. master-2's ACKs take about 250 ms, master-1's under 1 ms.",
        shows={f"{SLOW_ACK} && {sent_by(slow.address)}": 10},
        lacks=["tcp.flags.syn == 1", RESET],
    )


@scenario("slow-path-healthy-burst", Setting("10.76.1.0/24", 22, "ens3", 128), slowness="burst")
@scenario("slow-path-healthy-distant", Setting("fd76:1::/64", 16, "ens3", 128), slowness="distant")
@scenario("slow-path-healthy-delayed-acks", Setting("10.76.3.0/24", 16, "ens3", 128), slowness="acks")
def slowness_that_is_no_fault(stage, slowness):
    (master,) = stage.masters(1)
    workers = stage.workers(2)
    toward = sink(stage)

    def think(connection: socket.socket) -> None:
        def answer_slowly(head: bytes) -> int:
            stage.pause(0.4)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
            return 200

        answer_requests(connection, answer_slowly)

    if slowness == "distant":
        for worker in workers:
            worker.congest(toward, 40)
    elif slowness == "acks":
        stage.listen(workers[1], KUBELET, handler=think)
        stage.watch(master, workers[1].address, KUBELET, 0.3)
    with stage.recording(master):
        outcomes = [stage.poll(master, worker.address, KUBELET, 3) for worker in workers]
        if slowness == "burst":
            stage.at(5)
            with workers[1].congest(toward, 300):
                stage.pause(0.5)
                assert master.request(workers[1].address, KUBELET, tls=True) == "ok"
    expect(outcomes[1], ok=3)
    story, sign = {
        "burst": ("A burst on worker-1's uplink slows a connect or two.", SLOW_ACK),
        "distant": ("Every worker is 40 ms away.", "tcp.analysis.ack_rtt > 0.02"),
        "acks": (
            "worker-1's kubelet takes 400 ms to answer, so its ACKs are delayed.",
            "tcp.analysis.ack_rtt > 0.035",
        ),
    }[slowness]
    return Truth(
        innocent=addresses([master, *workers]),
        story=story,
        evidence="No path stays hundreds of milliseconds slower than the others.",
        shows={f"{sign} && {sent_by(workers[1].address)}": 2},
    )
