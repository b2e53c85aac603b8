import socket
import ssl
from collections import Counter

from tests.lab.tls import client_context
from tests.lab.traffic import reset, say_goodbye
from tests.scenarios.balancers import TCP_CHECK, api_balancer
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import RESET, SYN_ACK, Truth, sent_by, to

CLIENT_HELLO = "tcp.payload[0] == 0x16 && tcp.payload[5] == 0x01"
ALERT = "tcp.payload[0] == 0x15"
TLS_1_2 = ssl.TLSVersion.TLSv1_2


def reset_after_the_hello(connection: socket.socket) -> None:
    connection.recv(4096)
    reset(connection)


def never_answer(connection: socket.socket) -> None:
    while connection.recv(4096):
        pass


@scenario("tls-handshake-failure", Setting("10.58.20.0/24", 25, "ens3", snap_bytes=0), answer="alert")
@scenario("tls-handshake-failure-reset", Setting("2001:db8:58::/64", 25, "eno1", 128, SLL2), answer="reset")
@scenario("tls-handshake-failure-silence", Setting("172.16.58.0/24", 45, "ens224"), answer="silence")
def one_kubelet_fails_the_hello(stage, answer):
    (master,) = stage.masters(1)
    *others, broken = stage.workers(3)
    client = True
    if answer == "alert":
        only_new = stage.lab.certificate.server_context()
        only_new.minimum_version = ssl.TLSVersion.TLSv1_3
        stage.listen(broken, KUBELET, tls=only_new)
        client = client_context(newest=TLS_1_2)
    else:
        handler = reset_after_the_hello if answer == "reset" else never_answer
        stage.listen(broken, KUBELET, tls=False, handler=handler)
    stage.bustle(master)
    with stage.recording(master):
        for worker in others:
            stage.poll(master, worker.address, KUBELET, 10, tls=client)
        outcomes = stage.poll(master, broken.address, KUBELET, 2.5, tls=client)
    outcome, story, sign = {
        "alert": (
            "tls",
            "accepts only TLS 1.3, and the API server offers 1.2",
            f"{ALERT} && tcp.payload[5] == 2",
        ),
        "reset": ("ECONNRESET", "is behind an inspecting proxy that resets TLS", RESET),
        "silence": ("timeout", "is hung: its kernel accepts connections, and it never replies", SYN_ACK),
    }[answer]
    expect(outcomes, **{outcome: 3})
    return Truth(
        fault="tls-handshake-failure",
        culprits=[broken.address],
        innocent=addresses([master, *others]),
        story=f"worker-2's kubelet {story}.",
        evidence=f"TCP connects every time, and each ClientHello meets {answer}. Two other kubelets "
        "finish TLS.",
        shows={
            f"{CLIENT_HELLO} && {to(broken.address, KUBELET)}": 3,
            f"{sign} && {sent_by(broken.address)}": 3,
        },
        lacks=[f"{sent_by(broken.address, KUBELET)} && tcp.len > 7"],
    )


@scenario("tls-handshake-failure-server", Setting("192.168.58.0/24", 20, "enp1s0", 96, SLL))
def kubelet_with_no_serving_certificate(stage):
    masters = stage.masters(2)
    (worker,) = stage.workers(1)
    stage.listen(worker, KUBELET, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    stage.watch(worker, masters[0].address, KAS, 4)
    stage.bustle(worker)
    with stage.recording(worker):
        outcomes = [stage.poll(master, worker.address, KUBELET, 4) for master in masters]
    expect(sum(outcomes, Counter()), tls=7)
    return Truth(
        fault="tls-handshake-failure",
        culprits=[worker.address],
        innocent=addresses(masters),
        story="worker-0's kubelet has no serving certificate yet. The capture is on worker-0.",
        evidence="It answers every ClientHello, from both API servers, with a fatal alert.",
        shows={f"{ALERT} && tcp.payload[5] == 2 && {sent_by(worker.address, KUBELET)}": 7},
    )


@scenario("tls-handshake-failure-healthy-checks", Setting("10.59.20.0/24", 30, "ens3", snap_bytes=128))
def health_checks_with_no_payload(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, [master], TCP_CHECK)
    with stage.recording(master):
        stage.every(3, lambda: worker.dial(master.address, KAS).close())
        outcomes = stage.poll(worker, vip, KAS, 7, sni=API_NAME)
    expect(outcomes, ok=3)
    return Truth(
        innocent=[vip, *addresses([master, worker, balancer])],
        story="haproxy checks the API server's port and resets; a monitor connects and closes.",
        evidence="Neither sends a ClientHello. Every connection that does finishes TLS.",
        shows={
            f"{RESET} && {sent_by(balancer.address)} && tcp.seq == 1": 7,
            "tcp.flags.fin == 1 && tcp.seq == 1": 7,
        },
    )


@scenario("tls-handshake-failure-healthy-close-alert", Setting("fd59:20::/64", 20, "eno1", snap_bytes=0))
def normal_close_alerts(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)

    def answer_once(connection: socket.socket) -> None:
        if connection.recv(4096):
            connection.sendall(b"HTTP/1.1 200 \r\n\r\n")
        say_goodbye(connection)

    stage.listen(worker, KUBELET, handler=answer_once)
    client = client_context(newest=TLS_1_2)
    with stage.recording(master):
        outcomes = stage.poll(master, worker.address, KUBELET, 3.5, tls=client)
        stage.every(5, lambda: say_goodbye(master.dial(worker.address, KUBELET, tls=client)))
    expect(outcomes, ok=4)
    return Truth(
        innocent=addresses([master, worker]),
        story="TLS 1.2 connections end with close_notify, some of them straight after the handshake.",
        evidence="TLS 1.2 shows that a record is an alert. These are all encrypted, and follow a whole "
        "handshake.",
        shows={ALERT: 8},
        lacks=[f"{ALERT} && tcp.len == 7"],
    )
