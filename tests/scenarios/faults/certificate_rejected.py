import socket
import ssl
from contextlib import suppress

from tests.lab.tls import Certificate
from tests.lab.traffic import say_goodbye
from tests.scenarios.balancers import api_balancer
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import API_NAME, ETCD, KAS, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import Truth, sent_by, to

# One encrypted record of 19 bytes, alone or after a ChangeCipherSpec.
SHORT_RECORD = "(tcp.payload[0:5] == 17:03:03:00:13 || tcp.payload[6:5] == 17:03:03:00:13)"
CLEAR_ALERT = "tcp.payload[0] == 0x15 && tcp.len == 7"
TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


@scenario("certificate-rejected", Setting("10.68.1.0/24", 15, "ens3", 256), on="worker-0", version=TLS_1_3)
@scenario(
    "certificate-rejected-tls12", Setting("fd68:1::/64", 18, "eno1", 128), on="worker-0", version=TLS_1_2
)
@scenario(
    "certificate-rejected-balancer",
    Setting("10.68.3.0/24", 15, "ens5", 160, SLL2),
    on="balancer",
    version=TLS_1_3,
)
def the_kubelet_does_not_trust_the_apis_certificate(stage, on, version):
    masters = stage.masters(2)
    (worker,) = stage.workers(1)
    balancer, vip = api_balancer(stage, masters)
    old_authority = Certificate.create(stage.lab.directory, "old").trusting_context(version)
    with stage.recording(worker if on == "worker-0" else balancer):
        stage.poll(worker, masters[0].address, KAS, 8)
        outcomes = stage.poll(worker, vip, KAS, 3, tls=old_authority, sni=API_NAME)
    expect(outcomes, tls=4)
    return Truth(
        fault="certificate-rejected",
        culprits=[vip],
        innocent=addresses([*masters, worker]),
        story=f"The kubelet still trusts the cluster's old CA. The capture is on {on}.",
        evidence="On every connection to the VIP it answers the server's certificate with an alert.",
        shows={f"({SHORT_RECORD} || {CLEAR_ALERT}) && {to(vip, KAS)}": 4},
    )


@scenario("certificate-rejected-by-server", Setting("2001:db8:68::/64", 18, "bond0", 128, SLL))
def etcd_does_not_trust_the_api_servers_certificate(stage):
    master, *members = stage.masters(3)
    rotated = Certificate.create(stage.lab.directory, "rotated")
    stage.listen(members[0], ETCD, tls=stage.lab.certificate.demanding_context())
    stage.listen(members[1], ETCD, tls=rotated.demanding_context())
    client = stage.lab.certificate.presenting_context()
    with stage.recording(master):
        accepted = stage.poll(master, members[0].address, ETCD, 6, tls=client)
        outcomes = stage.poll(master, members[1].address, ETCD, 3, tls=client)
    expect(accepted, ok=2)
    assert outcomes.total() >= 4 and not outcomes["ok"], outcomes
    return Truth(
        fault="certificate-rejected",
        culprits=[members[1].address],
        innocent=addresses([master, members[0]]),
        story="etcd on master-2 has a new CA, and rejects the API server's client certificate.",
        evidence="Its only reply to the client's certificate is one 19-byte encrypted record.",
        shows={f"{SHORT_RECORD} && {sent_by(members[1].address, ETCD)}": 4},
    )


def answer_and_close(connection: socket.socket) -> None:
    if connection.recv(4096):
        connection.sendall(b"HTTP/1.1 200 \r\n\r\n")
    say_goodbye(connection)


@scenario("certificate-rejected-healthy-close", Setting("10.69.1.0/24", 15, "ens3", 256), asks=True)
@scenario("certificate-rejected-healthy-probe", Setting("fd69:1::/64", 15, "ens3", 128), asks=False)
def close_alerts_have_the_same_size(stage, asks):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)

    def shake_hands() -> str:
        with worker.dial(master.address, KAS, tls=True) as connection:
            connection.unwrap()
        return "ok"

    stage.listen(master, KAS, handler=answer_and_close)
    with stage.recording(worker):
        outcomes = stage.poll(worker, master.address, KAS, 2.5) if asks else stage.every(2.5, shake_hands)
    expect(outcomes, ok=4)
    return Truth(
        innocent=addresses([master, worker]),
        story="Each connection ends in a close_notify from the server, "
        + ("after its answer." if asks else "which answers that of a monitor that only shakes hands."),
        evidence="The 19-byte records follow an answer or the client's own close.",
        shows={f"{SHORT_RECORD} && {sent_by(master.address, KAS)}": 4},
    )


@scenario("certificate-rejected-healthy-spare", Setting("10.69.3.0/24", 16, "ens3", 256, SLL2))
def a_balancer_passes_on_a_last_flight_and_a_close_together(stage):
    master, balancer = stage.masters(2)
    client = stage.lab.certificate.presenting_context()

    def close_a_spare() -> str:
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = client.wrap_bio(incoming, outgoing)
        with balancer.dial(master.address, KAS) as connection:
            while not session.version():
                try:
                    session.do_handshake()
                except ssl.SSLWantReadError:
                    connection.sendall(outgoing.read())
                    incoming.write(connection.recv(4096))
            with suppress(ssl.SSLWantReadError):
                session.unwrap()
            connection.sendall(outgoing.read())
            return "closed" if len(connection.recv(4096)) == 24 else "other"

    stage.listen(master, KAS, tls=stage.lab.certificate.demanding_context(), handler=answer_and_close)
    with stage.recording(master):
        served = stage.poll(balancer, master.address, KAS, 2, tls=client)
        spares = stage.every(4, close_a_spare)
    expect(served, ok=6)
    expect(spares, closed=3)
    return Truth(
        innocent=addresses([master, balancer]),
        story="Now and then a client closes a spare connection as soon as it has shown its certificate.",
        evidence="The server's only reply, of 19 bytes, returns a close that is past the snap length.",
        shows={f"{SHORT_RECORD} && {sent_by(master.address, KAS)}": 9},
    )
