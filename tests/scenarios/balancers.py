"""The ways that one address fronts several API servers: haproxy, DNAT and keepalived."""

import subprocess
import threading
from functools import partial

from tests.lab import Host
from tests.lab.daemons import endpoint, haproxy, holds, keepalived, wait_until
from tests.lab.traffic import answer_requests
from tests.scenarios.stage import KAS, Stage

READYZ_CHECK = "check check-ssl verify none inter 4s fall 2 rise 1"
TCP_CHECK = "check inter 3s"


def api_balancer(stage: Stage, masters: list[Host], check: str = "") -> tuple[Host, str]:
    """An external haproxy, and the VIP that it listens on."""
    balancer, vip = stage.machine("balancer", 6), stage.lan.ip(100)
    balancer.add_vip(vip)
    haproxy(
        balancer,
        "listen api",
        f"bind {endpoint(vip, KAS)}",
        "balance roundrobin",
        "option httpchk GET /readyz" if check == READYZ_CHECK else "",
        *(f"server {master.name} {endpoint(master.address, KAS)} {check}" for master in masters),
    )
    return balancer, vip


def drainable_api(stage: Stage, master: Host) -> threading.Event:
    """Start kube-apiserver's stand-in. Once the event is set it fails /readyz, and serves all else."""
    draining = threading.Event()

    def status(head: bytes) -> int:
        return 500 if draining.is_set() and b"/readyz" in head else 200

    stage.listen(master, KAS, handler=partial(answer_requests, status=status))
    return draining


def round_robin(address: str, port: int, backends: list[str]) -> str:
    """An nftables rule that sends each new connection to the next backend's API server."""
    ip = "ip6" if ":" in address else "ip"
    turns = ", ".join(f"{turn} : {backend} . {KAS}" for turn, backend in enumerate(backends))
    choice = f"numgen inc mod {len(backends)} map {{ {turns} }}"
    return f"{ip} daddr {address} tcp dport {port} dnat {ip} addr . port to {choice}"


def take_vip(host: Host, vip: str, **vrrp) -> subprocess.Popen:
    """Start keepalived, and wait until it has won the VIP."""
    daemon = keepalived(host, vip, **vrrp)
    wait_until(lambda: holds(host, vip), f"{host.name} to take {vip}")
    return daemon
