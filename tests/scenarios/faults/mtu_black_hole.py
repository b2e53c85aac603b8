import ssl

from tests.lab import Host
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    API_NAME,
    KAS,
    SLL2,
    Setting,
    Stage,
    addresses,
    expect,
)
from tests.scenarios.truth import RESENT, Truth, sent_by, to

PATH_MTU = 1400
TOO_BIG = "(icmp.type == 3 && icmp.code == 4 || icmpv6.type == 2)"


def narrow_path(stage: Stage, icmp_allowed: bool) -> tuple[Host, Host, Host]:
    """A master and a worker, with a tunnel between them that takes less than their NICs do."""
    router, far = stage.router("fd14:0:0:2::/64" if stage.ipv6 else "10.240.8.0/24")
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1, network=far)
    for network in (stage.lan, far):
        router.ip(
            f"route replace {network.cidr} dev {network.name} metric {int(stage.ipv6)} mtu lock {PATH_MTU}"
        )
    if not icmp_allowed:
        router.filter(
            "icmp type destination-unreachable drop", "icmpv6 type packet-too-big drop", hook="output"
        )
    for host in (master, worker):
        # With offload a veth hands over whole writes, and no segment would be of full size.
        host.run("ethtool", "-K", host.nic, "tso", "off", "gso", "off")
    return master, worker, router


@scenario("mtu-black-hole", Setting("10.140.0.0/24", 40, "ens3"), vantage="sender", icmp=False)
@scenario(
    "mtu-black-hole-receiver", Setting("10.141.0.0/24", 40, "eno1", 128, SLL2), vantage="receiver", icmp=False
)
@scenario(
    "mtu-black-hole-healthy-discovery", Setting("10.142.0.0/24", 25, "ens3", 128), vantage="sender", icmp=True
)
@scenario(
    "mtu-black-hole-healthy-receiver", Setting("fd14:0:0:3::/64", 25, "eno1"), vantage="receiver", icmp=True
)
def large_replies(stage, vantage, icmp):
    master, worker, router = narrow_path(stage, icmp)
    observer = master if vantage == "sender" else worker
    stage.watch(worker, master.address, KAS, 4)
    if vantage == "sender":
        stage.bustle(master)
    with stage.recording(observer):
        small = stage.poll(worker, master.address, KAS, 6, sni=API_NAME)
        large = stage.poll(worker, master.address, KAS, 4, sni=API_NAME, reply_bytes=3400, timeout_s=12)
    expect(small, ok=3)
    expect(large, **({"ok": 4} if icmp else {"timeout": 2}))
    full_size = f"{sent_by(master.address, KAS)} && tcp.len > {PATH_MTU} && !{TOO_BIG}"
    if icmp:
        return Truth(
            innocent=addresses([master, worker, router]),
            story=f"The path takes {PATH_MTU} bytes, and the router says so. This is the {vantage}'s side.",
            evidence="The first large reply draws an ICMP error and is resent in smaller segments, "
            "which arrive.",
            shows={f"{sent_by(master.address, KAS)} && tcp.len > 1300 && tcp.len < {PATH_MTU}": 8}
            | ({TOO_BIG: 1} if vantage == "sender" else {}),
        )
    seen = {
        "sender": "Full-size DF segments to worker-0 are resent and never acknowledged",
        "receiver": "Only the short tail of each large reply arrives, after a gap of two full segments",
    }
    return Truth(
        fault="mtu-black-hole",
        culprits=[worker.address],
        innocent=[master.address],
        story=f"The path takes {PATH_MTU} bytes, and its ICMP is filtered. Small API replies arrive; "
        "lists hang.",
        evidence=f"{seen[vantage]}. Small replies get through, and there is no ICMP.",
        shows={f"{full_size} && {RESENT}": 8} if vantage == "sender" else {"tcp.analysis.lost_segment": 2},
        lacks=[TOO_BIG] if vantage == "sender" else [TOO_BIG, full_size],
    )


@scenario("mtu-black-hole-client-hello", Setting("fd14:0:0:1::/64", 35, "enp6s0", 256))
def client_hello_of_two_segments(stage):
    master, worker, _ = narrow_path(stage, icmp_allowed=False)
    # Go's post-quantum key share makes a hello this long. A list of protocols stands in for it.
    long_hello = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    long_hello.check_hostname, long_hello.verify_mode = False, ssl.CERT_NONE
    long_hello.set_alpn_protocols(["h2", *(letter * 240 for letter in "abcdef")])
    with stage.recording(worker):
        short = stage.poll(worker, master.address, KAS, 7, sni=API_NAME)
        long = stage.poll(worker, master.address, KAS, 1, sni=API_NAME, tls=long_hello)
    expect(short, ok=3)
    expect(long, timeout=2)
    return Truth(
        fault="mtu-black-hole",
        culprits=[master.address],
        innocent=[worker.address],
        story="A newer client's ClientHello fills a segment, which the path drops: 'TLS handshake timeout'.",
        evidence="The hello's first segment is resent and never acknowledged, while its short second one is "
        "selectively acknowledged. Clients with a short hello succeed. There is no ICMP.",
        shows={f"{to(master.address, KAS)} && tcp.len > {PATH_MTU} && {RESENT}": 8},
        lacks=[TOO_BIG],
    )
