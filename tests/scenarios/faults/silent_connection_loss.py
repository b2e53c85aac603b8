import socket

from tests.lab import Host
from tests.lab.traffic import fetch
from tests.scenarios.balancers import api_balancer
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    API_NAME,
    KAS,
    SLL,
    SLL2,
    Setting,
    addresses,
    expect,
)
from tests.scenarios.truth import RESENT, Truth, after, sent_by, to


def forget(firewall: Host, connection: socket.socket):
    """Drop one connection both ways, as a stateful firewall does once its entry has expired."""
    port = connection.getsockname()[1]
    return firewall.filter(f"tcp sport {port} drop", f"tcp dport {port} drop", hook="forward")


@scenario("silent-connection-loss", Setting("10.77.1.0/24", 50, "ens3", 128), lost_s=None)
@scenario("silent-connection-loss-healthy-brief", Setting("10.78.1.0/24", 35, "ens3", 96, SLL2), lost_s=3)
def firewall_forgets_the_kubelets_connection(stage, lost_s):
    firewall, far = stage.router("10.99.0.0/24")
    (master,) = stage.masters(1, network=far)
    (worker,) = stage.workers(1)
    stage.bustle(worker)
    with stage.recording(worker):
        connection = stage.dial(worker, master.address, KAS, sni=API_NAME)
        port = connection.getsockname()[1]
        stage.keep_busy(connection, 2)
        outcomes = stage.poll(worker, master.address, KAS, 6, sni=API_NAME)
        stage.at(13)
        rule = forget(firewall, connection)
        if lost_s:
            stage.at(13 + lost_s)
            rule.remove()
    expect(outcomes, ok=4)
    resent, heard_late = f"{RESENT} && tcp.srcport == {port}", f"tcp.dstport == {port} && {after(22)}"
    if lost_s:
        return Truth(
            innocent=addresses([master, worker, firewall]),
            story="The path loses the kubelet's connection to the API server for 3 s, and recovers.",
            evidence="One write is resent a few times and then acknowledged. The connection works to "
            "the end.",
            shows={resent: 2, heard_late: 3},
        )
    return Truth(
        fault="silent-connection-loss",
        culprits=[master.address],
        innocent=[worker.address],
        story="A stateful firewall forgets the kubelet's connection to the API server, and drops it "
        "silently.",
        evidence="The connection works for 13 s. Its next write is resent to the end with no ACK or "
        "RST, while new connects to the same server succeed.",
        shows={resent: 6},
        lacks=[heard_late],
    )


@scenario("silent-connection-loss-server", Setting("fd77:0:0:1::/64", 45, "bond0", 96, SLL, pcapng=True))
def watch_events_go_unacknowledged(stage):
    firewall, far = stage.router("fd77:0:0:2::/64")
    (master,) = stage.masters(1)
    lost, other = stage.workers(2, network=far)

    def stream_events(connection: socket.socket) -> None:
        if not connection.recv(1024).startswith(b"WATCH"):
            return connection.sendall(b"HTTP/1.1 200 \r\n\r\n")
        while stage.pause(2.5):
            connection.sendall(bytes(300))

    stage.listen(master, KAS, handler=stream_events)
    watches = [stage.dial(worker, master.address, KAS) for worker in (lost, other)]
    port = watches[0].getsockname()[1]
    for watch in watches:
        watch.sendall(b"WATCH pods")
    stage.bustle(master)
    with stage.recording(master):
        outcomes = stage.poll(lost, master.address, KAS, 8)
        stage.at(10)
        forget(firewall, watches[0])
    expect(outcomes, ok=4)
    return Truth(
        fault="silent-connection-loss",
        culprits=[lost.address],
        innocent=addresses([master, other]),
        story="A firewall forgets worker-0's watch, which is older than the capture. This is the "
        "server's side.",
        evidence="After 10 s the API server resends one event to the end with no ACK or RST. "
        "worker-1's watch and worker-0's new connects work.",
        shows={f"{RESENT} && tcp.dstport == {port}": 6},
        lacks=[f"{sent_by(lost.address, port)} && {after(12)}"],
    )


@scenario("silent-connection-loss-balancer", Setting("10.80.1.0/24", 50, "ens192", 96))
def back_leg_of_haproxy_is_lost(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, [master])
    stage.keep_busy(stage.dial(worker, vip, KAS, sni=API_NAME), 2)
    (back_leg,) = balancer.run("ss", "-Htn", "dst", master.address).stdout.splitlines()
    port = int(back_leg.split()[3].rpartition(":")[2])
    with stage.recording(balancer):
        outcomes = stage.poll(worker, vip, KAS, 7, sni=API_NAME)
        stage.at(12)
        master.filter(f"tcp sport {port} drop")
    expect(outcomes, ok=5)
    return Truth(
        fault="silent-connection-loss",
        culprits=[master.address],
        innocent=[vip, *addresses([worker, balancer])],
        story="master-0's firewall forgets one of haproxy's connections. The capture is on the balancer.",
        evidence="haproxy acknowledges the kubelet's request, and resends it to master-0 to the end "
        "with no ACK or RST. New connects through the VIP work.",
        shows={f"{RESENT} && {sent_by(balancer.address, port)}": 6},
        lacks=[f"{to(balancer.address, port)} && {after(13)}"],
    )


@scenario("silent-connection-loss-healthy-idle", Setting("10.79.1.0/24", 75, "ens3", 128))
def idle_with_nothing_outstanding(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    stage.bustle(worker)
    with stage.recording(worker):
        connection = stage.dial(worker, master.address, KAS, sni=API_NAME)
        fetch(connection, 900)
        outcomes = stage.poll(worker, master.address, KAS, 12, sni=API_NAME)
    expect(outcomes, ok=4)
    return Truth(
        innocent=addresses([master, worker]),
        story="A watch gets its first reply, and then nothing changes for over a minute.",
        evidence="The connection is silent, but all that was sent on it has been acknowledged.",
        shows={f"tcp.port == {connection.getsockname()[1]}": 8},
        lacks=[f"tcp.port == {connection.getsockname()[1]} && {after(5)}"],
    )
