import socket
from contextlib import suppress

from tests.lab import Host
from tests.lab.daemons import endpoint, haproxy
from tests.lab.traffic import answer_requests, fetch, say_goodbye
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import KAS, SLL2, Setting, addresses
from tests.scenarios.truth import RESENT, RESET, Truth, sent_by, to

FIN = "tcp.flags.fin == 1"


def quiet_watch(stage, client: Host, address: str, busy_s: int) -> None:
    """Busy for so long and then silent, and redialled when the far side closes it."""
    with suppress(OSError):
        while stage.pause(0.2):
            with stage.dial(client, address, KAS) as watch:
                fetch(watch)
                for _ in range(busy_s):
                    stage.pause(1)
                    fetch(watch)
                with suppress(OSError):
                    while watch.recv(1024):
                        pass
                stage.pause(0.1)


@scenario("idle-timeout", Setting("10.83.1.0/24", 24, "ens3", 128), idle_s=10, on="worker-0")
@scenario("idle-timeout-balancer", Setting("fd83:1::/64", 45, "eno1", 128, SLL2), idle_s=15, on="balancer")
def haproxy_closes_quiet_watches(stage, idle_s, on):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer, vip = stage.machine("balancer", 6), stage.lan.ip(100)
    balancer.add_vip(vip)
    haproxy(
        balancer,
        "listen api",
        f"bind {endpoint(vip, KAS)}",
        f"timeout client {idle_s}s",
        f"timeout server {idle_s}s",
        f"server master-0 {endpoint(master.address, KAS)}",
    )
    with stage.recording(worker if on == "worker-0" else balancer):
        stage.watch(worker, vip, KAS, idle_s / 3)
        for busy_s in (0, 3, 7):
            stage.meanwhile(quiet_watch, stage, worker, vip, busy_s)
    return Truth(
        fault="idle-timeout",
        culprits=[vip],
        innocent=addresses([master, worker]),
        story=f"haproxy's timeouts are {idle_s} s. The capture is on {on}.",
        evidence=f"Watches of three ages each get a bare FIN {idle_s} s after their last payload. A "
        "busier one lives.",
        shows={f"{FIN} && {sent_by(vip, KAS)}": 4},
    )


@scenario("idle-timeout-firewall", Setting("10.84.1.0/24", 48, "ens3", 128), answer="drop")
@scenario("idle-timeout-reset", Setting("2001:db8:84::/64", 44, "bond0", 160), answer="reject with tcp reset")
def a_firewall_forgets_quiet_connections(stage, answer):
    firewall, far = stage.router("2001:db8:84:1::/64" if stage.ipv6 else "10.84.2.0/24")
    (master,) = stage.masters(1, network=far)
    (worker,) = stage.workers(1)
    firewall.filter(f"meta l4proto tcp ct state invalid {answer}", hook="forward")
    firewall.sysctl("net.netfilter.nf_conntrack_tcp_timeout_established", 12)
    firewall.sysctl("net.netfilter.nf_conntrack_tcp_loose", 0)

    def rest_too_long(busy_s: int, rest_s: int) -> None:
        connection = stage.dial(worker, master.address, KAS)
        for _ in range(busy_s):
            fetch(connection)
            stage.pause(1)
        stage.pause(rest_s)
        with suppress(OSError):
            fetch(connection)

    with stage.recording(worker):
        stage.watch(worker, master.address, KAS, 6)
        stage.poll(worker, master.address, KAS, 12)
        for busy_s, rest_s in ((1, 16), (5, 22), (11, 18)):
            stage.meanwhile(rest_too_long, busy_s, rest_s)
    dropped = answer == "drop"
    return Truth(
        fault="idle-timeout",
        culprits=[master.address],
        innocent=[worker.address],
        story="A stateful firewall forgets a connection after 12 s of silence.",
        evidence="Three connections' first write after a longer silence "
        + ("is never acknowledged." if dropped else "draws a reset.")
        + " One that is used every 6 s lives.",
        shows={
            f"{RESENT} && {to(master.address, KAS)}"
            if dropped
            else f"{RESET} && {sent_by(master.address)}": 3
        },
    )


@scenario("idle-timeout-healthy-fixed-age", Setting("10.85.1.0/24", 30, "ens3", 128))
def watches_end_on_time(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)

    def serve_a_watch(connection: socket.socket) -> None:
        connection.settimeout(11)
        with suppress(TimeoutError):
            answer_requests(connection)
        connection.sendall(b"0\r\n\r\n")
        say_goodbye(connection)

    stage.listen(master, KAS, handler=serve_a_watch)
    with stage.recording(worker):
        for busy_s in (0, 0, 3):
            stage.meanwhile(quiet_watch, stage, worker, master.address, busy_s)
    return Truth(
        innocent=addresses([master, worker]),
        story="The API server ends quiet watches itself.",
        evidence="A last chunk and a close alert come just before each FIN.",
        shows={f"{FIN} && {sent_by(master.address, KAS)}": 4},
    )


@scenario("idle-timeout-healthy-client-closes", Setting("fd85:1::/64", 36, "ens3", 128))
def the_client_empties_its_pool(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)

    def pool(busy_s: int, rest_s: int, reuse: bool) -> None:
        with stage.dial(worker, master.address, KAS) as connection:
            for _ in range(busy_s):
                stage.pause(1)
                fetch(connection)
            stage.at(busy_s + rest_s)
            if reuse:
                fetch(connection)

    with stage.recording(worker):
        for busy_s in (1, 4, 8):
            stage.meanwhile(pool, busy_s, 12, reuse=False)
        stage.meanwhile(pool, 1, 30, reuse=True)
    return Truth(
        innocent=addresses([master, worker]),
        story="A client closes pooled connections after 12 s idle. Another rests for 30 s and goes on.",
        evidence="The first FIN is always the client's.",
        shows={f"{FIN} && {to(master.address, KAS)}": 3},
    )
