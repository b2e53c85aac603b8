import signal
import socket
import subprocess
from contextlib import suppress

from tests.lab import Host
from tests.lab.daemons import endpoint, haproxy
from tests.lab.traffic import answer_requests, fetch
from tests.scenarios.balancers import api_balancer
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import ETCD, KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import RESENT, SYN_ACK, Truth, after, sent_by


def stoppable(stage, host: Host, port: int) -> subprocess.Popen:
    """A TLS server in a process of its own, for SIGSTOP."""
    stage.stop_listening(host, port)
    certificate, both = stage.lab.certificate, stage.lab.directory / "both.pem"
    both.write_text(certificate.certificate.read_text() + certificate.key.read_text())
    process = haproxy(
        host,
        "frontend server",
        "mode http",
        f"bind {endpoint(host.address, port)} ssl crt {both} no-tls-tickets",
        "http-request return status 200 content-type text/plain string ok",
    )
    stage.lab.cleanup.callback(process.send_signal, signal.SIGCONT)
    return process


@scenario("server-hung", Setting("10.70.1.0/24", 24, "ens3", 128), stop_s=4, pause_s=None)
@scenario("server-hung-healthy-pause", Setting("fd70:1::/64", 32, "ens3", 128), stop_s=4, pause_s=14)
def the_api_server_is_stopped(stage, stop_s, pause_s):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    process = stoppable(stage, master, KAS)
    stage.watch(worker, master.address, KAS, 2)
    with stage.recording(worker):
        outcomes = stage.poll(worker, master.address, KAS, 1.5, timeout_s=4)
        stage.at(stop_s)
        process.send_signal(signal.SIGSTOP)
        if pause_s:
            stage.at(stop_s + pause_s)
            process.send_signal(signal.SIGCONT)
    expect(outcomes, ok=1, timeout=2)
    answered_late = f"{sent_by(master.address, KAS)} && tcp.len > 0 && {after(stop_s + 2)}"
    if pause_s:
        return Truth(
            innocent=addresses([master, worker]),
            story=f"The API server stops for {pause_s} s, and goes on.",
            evidence="It answers what it had acknowledged, and everything after that.",
            shows={answered_late: 8},
        )
    return Truth(
        fault="server-hung",
        culprits=[master.address],
        innocent=[worker.address],
        story=f"The API server gets SIGSTOP after {stop_s} s.",
        evidence="Its kernel acknowledges a request and every ClientHello. No payload comes back.",
        shows={f"{SYN_ACK} && {after(stop_s + 1)}": 2},
        lacks=[answered_late, RESENT],
    )


@scenario("server-hung-kubelet", Setting("2001:db8:70::/64", 28, "eno1", 160, SLL))
def a_kubelet_was_stopped_before_the_capture(stage):
    (master,) = stage.masters(1)
    other, hung = stage.workers(2)
    stoppable(stage, hung, KUBELET).send_signal(signal.SIGSTOP)
    with stage.recording(master):
        stage.poll(master, other.address, KUBELET, 8)
        outcomes = stage.poll(master, hung.address, KUBELET, 1, timeout_s=5)
    expect(outcomes, timeout=3)
    return Truth(
        fault="server-hung",
        culprits=[hung.address],
        innocent=addresses([master, other]),
        story="worker-1's kubelet was stopped before the capture began.",
        evidence="Its kernel acknowledges each ClientHello and each FIN. It sends neither payload nor a FIN.",
        shows={f"{SYN_ACK} && {sent_by(hung.address, KUBELET)}": 3},
        lacks=[f"{sent_by(hung.address, KUBELET)} && (tcp.len > 0 || tcp.flags.fin == 1)"],
    )


@scenario("server-hung-etcd", Setting("10.71.1.0/24", 24, "ens5", 128, SLL2))
def etcd_hangs_and_the_api_server_behind_it(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    member = stage.machine("etcd-0", 21)
    process = stoppable(stage, member, ETCD)
    balancer, vip = api_balancer(stage, [master])

    def serve_from_etcd(connection: socket.socket) -> None:
        with master.dial(member.address, ETCD, tls=True, timeout_s=None) as storage:
            answer_requests(connection, status=lambda head: fetch(storage) or 200)

    stage.listen(master, KAS, handler=serve_from_etcd)
    stage.watch(worker, vip, KAS, 2)
    with stage.recording(master):
        outcomes = stage.poll(worker, vip, KAS, 1.5, timeout_s=4)
        stage.at(4)
        process.send_signal(signal.SIGSTOP)
    expect(outcomes, ok=1, timeout=2)
    return Truth(
        fault="server-hung",
        culprits=[member.address],
        innocent=[vip, *addresses([master, worker, balancer])],
        story="The only etcd gets SIGSTOP after 4 s. The capture is on the API server's node.",
        evidence="etcd answers nothing more. The API server still finishes TLS, and then leaves "
        "requests waiting.",
        lacks=[f"{sent_by(member.address, ETCD)} && tcp.len > 0 && {after(6)}"],
    )


@scenario("server-hung-balancer", Setting("fd71:1::/64", 30, "ens192", 200))
def one_backend_is_stopped(stage):
    healthy, hung = stage.masters(2)
    (worker,) = stage.workers(1)
    process = stoppable(stage, hung, KAS)
    balancer, vip = api_balancer(stage, [healthy, hung])
    for _ in range(2):
        stage.watch(worker, vip, KAS, 5)
    with stage.recording(balancer):
        outcomes = stage.poll(worker, vip, KAS, 2, timeout_s=4)
        stage.at(5)
        process.send_signal(signal.SIGSTOP)
    expect(outcomes, ok=2, timeout=2)
    return Truth(
        fault="server-hung",
        culprits=[hung.address],
        innocent=[vip, *addresses([healthy, worker, balancer])],
        story="master-1's API server gets SIGSTOP, and haproxy has no health check. The capture is on "
        "the balancer.",
        evidence="The VIP leaves a client waiting only when it has passed it to master-1.",
        lacks=[f"{sent_by(hung.address, KAS)} && tcp.len > 0 && {after(7)}"],
    )


@scenario("server-hung-healthy-quiet", Setting("10.72.1.0/24", 32, "ens3", 128))
def idle_watches_and_one_slow_answer(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)

    def list_slowly(head: bytes) -> int:
        if b"GET /900 " in head:
            stage.pause(12)
        return 200

    stage.listen(master, KAS, handler=lambda connection: answer_requests(connection, list_slowly))
    with stage.recording(worker):
        idle, lister = (stage.dial(worker, master.address, KAS) for _ in range(2))
        fetch(idle)
        # Like an HTTP/2 WINDOW_UPDATE, this expects no answer.
        idle.sendall(bytes(13))
        stage.watch(worker, master.address, KAS, 5)
        fetch(lister, 900)
        stage.at(23)
        lister.settimeout(8)
        with suppress(TimeoutError):
            fetch(lister, 900)
    return Truth(
        innocent=addresses([master, worker]),
        story="One watch is idle after a last small write. One list takes 12 s, and another is under "
        "way at the end.",
        evidence="The server renews a lease at once all the while.",
        shows={f"{sent_by(master.address, KAS)} && tcp.len > 0 && {after(24)}": 1},
    )
