"""Three real etcd members. Their heartbeat is slowed, which keeps the recordings small."""

import subprocess

from tests.lab.daemons import endpoint, wait_until
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import ETCD, ETCD_PEER, KUBELET, SLL2, Setting, addresses
from tests.scenarios.truth import REFUSAL, SYN, SYN_ACK, Truth, after, sent_by, to


def cut(stage, member):
    """In the network, as a security group does it, so that neither end's kernel knows."""
    ip = "ip6" if stage.ipv6 else "ip"
    rules = (
        f"{ip} {end} {member.address} tcp {port} {ETCD_PEER} drop;"
        for end in ("saddr", "daddr")
        for port in ("sport", "dport")
    )
    stage.lab.switch.nft(
        f"table inet cut {{ chain cut {{ type filter hook forward priority 0; {' '.join(rules)} }}; }}"
    )


def start_member(stage, member, masters):
    def peer_url(host):
        return f"https://{endpoint(host.address, ETCD_PEER)}"

    client_url = f"http://{endpoint(member.address, ETCD)}"
    process = member.spawn(
        "etcd",
        f"--name={member.name}",
        f"--data-dir={stage.lab.directory / f'etcd-{member.name}'}",
        f"--initial-cluster={','.join(f'{host.name}={peer_url(host)}' for host in masters)}",
        f"--listen-peer-urls={peer_url(member)}",
        f"--initial-advertise-peer-urls={peer_url(member)}",
        f"--listen-client-urls={client_url}",
        f"--advertise-client-urls={client_url}",
        *("--peer-auto-tls", "--heartbeat-interval=800", "--election-timeout=4000", "--unsafe-no-fsync"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    stage.lab.cleanup.callback(process.kill)  # a graceful stop waits for its peers
    return process


def cast(stage):
    masters = stage.masters()
    for master in masters:
        for port in (ETCD, ETCD_PEER):
            stage.stop_listening(master, port)
        name = f"kube-system/etcd-{master.name}"
        stage.manifests.pod(name, master.name, master.address, host_network=True, owner="Node", name="etcd")
    processes = [start_member(stage, master, masters) for master in masters]
    health = (
        "etcdctl",
        "endpoint",
        "health",
        "--endpoints",
        ",".join(endpoint(m.address, ETCD) for m in masters),
    )
    wait_until(lambda: masters[0].run(*health, check=False).returncode == 0, "etcd to elect a leader")
    return masters, processes


def dial_kubelets(stage, master, masters):
    for other in masters:
        if other is not master:
            stage.poll(master, other.address, KUBELET, 5)


@scenario("etcd-partition", Setting("10.86.0.0/24", 24, "ens5"), vantage=0)
@scenario("etcd-partition-cut-off-member", Setting("fd86:1::/64", 24, "eno1", 112, SLL2), vantage=2)
def firewall_cuts_one_members_peer_port(stage, vantage):
    masters, _ = cast(stage)
    cut_off = masters[2]
    with stage.recording(masters[vantage]):
        dial_kubelets(stage, masters[vantage], masters)
        stage.at(3)
        cut(stage, cut_off)
    far = cut_off if vantage == 0 else masters[0]
    return Truth(
        fault="etcd-partition",
        culprits=[cut_off.address],
        innocent=addresses(masters),
        story=f"3 s in, a firewall starts to drop port {ETCD_PEER} to and from master-2.",
        evidence="The peer streams with master-2 stall and no redial is answered, while kubelets answer "
        "across the cut.",
        shows={
            f"{SYN} && {to(far.address, ETCD_PEER)} && {after(6)}": 4,
            f"{SYN_ACK} && {sent_by(far.address, KUBELET)} && {after(6)}": 2,
        },
        lacks=[f"{SYN_ACK} && {sent_by(far.address, ETCD_PEER)} && {after(8)}"],
    )


@scenario("etcd-partition-healthy-restart", Setting("10.86.2.0/24", 16, "ens5"))
def member_restarts(stage):
    masters, processes = cast(stage)
    with stage.recording(masters[0]):
        dial_kubelets(stage, masters[0], masters)
        stage.at(3)
        processes[2].kill()
        stage.at(4)
        start_member(stage, masters[2], masters)
    return Truth(
        innocent=addresses(masters),
        story="master-2's etcd is killed, and is started again a second later.",
        evidence="It refuses its peers' redials for a moment, and then the streams are back.",
        shows={
            f"{REFUSAL} && {sent_by(masters[2].address, ETCD_PEER)}": 3,
            f"{SYN_ACK} && {sent_by(masters[2].address, ETCD_PEER)} && {after(4)}": 2,
        },
    )


@scenario("etcd-partition-healthy-healed", Setting("10.86.3.0/24", 28, "ens5"))
def cut_is_mended(stage):
    masters, _ = cast(stage)
    with stage.recording(masters[0]):
        dial_kubelets(stage, masters[0], masters)
        stage.at(2)
        cut(stage, masters[2])
        stage.at(15)
        stage.lab.switch.nft("delete table inet cut")
    return Truth(
        innocent=addresses(masters),
        story=f"Port {ETCD_PEER} is dropped to and from master-2 for 13 s.",
        evidence="Redials go unanswered during the cut. After it they are answered, and the streams last.",
        shows={f"{SYN_ACK} && {sent_by(masters[2].address, ETCD_PEER)} && {after(14)}": 2},
    )
