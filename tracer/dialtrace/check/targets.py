"""What `check` dials. Only what the context shows to exist, since a wrong guess would read as a fault."""

import ipaddress
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dialtrace.cluster.model import Cluster, Pod, Role
from dialtrace.errors import DialtraceError
from dialtrace.flows import ports

_ETCD_CLIENTS = 2379


@dataclass(frozen=True)
class Target:
    address: str
    port: int


def named_targets(hosts_and_ports: Iterable[tuple[str, int]]) -> list[Target]:
    found = (Target(address, port) for host, port in hosts_and_ports for address in _addresses_of(host))
    return list(dict.fromkeys(found))


def _addresses_of(host: str) -> list[str]:
    if "%" in host:
        raise DialtraceError(f"cannot check {host}: it has a zone. Give a global address.")
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise DialtraceError(
            f"cannot resolve --target {host!r}: {getattr(error, 'strerror', error)}. Give its address."
        ) from error
    addresses = [ipaddress.ip_address(answer[4][0]) for answer in answers]
    addresses = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
    # Clients fall back from one family to the other, so a name that works need not work in both.
    return [str(address) for address in [each for each in addresses if each.version == 4] or addresses]


def context_targets(cluster: Cluster) -> list[Target]:
    api_port = _api_port(cluster)
    found = [
        *_api_servers(cluster, api_port),
        *_vips(cluster, api_port),
        *_etcd(cluster),
        *_kubelets(cluster),
    ]
    return list(dict.fromkeys(found))


def _api_endpoints(cluster: Cluster) -> list[Target]:
    return [
        Target(each.address, port)
        for each in cluster.endpoints
        if (each.namespace, each.service) == ("default", "kubernetes")
        for port in each.ports or (ports.API,)
    ]


def _api_port(cluster: Cluster) -> int:
    return next((target.port for target in _api_endpoints(cluster)), ports.API)


def _api_servers(cluster: Cluster, api_port: int) -> Iterator[Target]:
    yield from _api_endpoints(cluster)
    # An API server that is down has left the Endpoints, and is the one most worth dialling.
    for node in cluster.nodes:
        if node.control_plane:
            yield from (Target(address, api_port) for address in node.internal_ips[:1])
    for pod in _running(cluster, Role.KAS):
        yield Target(pod.ips[0], api_port if pod.host_network else ports.API)


def _vips(cluster: Cluster, api_port: int) -> Iterator[Target]:
    for vip in cluster.vips:
        if vip.declared:
            yield Target(vip.address, ports.HTTPS if vip.role is Role.INGRESS_VIP else api_port)


def _etcd(cluster: Cluster) -> Iterator[Target]:
    yield from (Target(pod.ips[0], _ETCD_CLIENTS) for pod in _running(cluster, Role.ETCD))
    yield from (
        Target(each.address, _ETCD_CLIENTS) for each in cluster.endpoints if _ETCD_CLIENTS in each.ports
    )


def _kubelets(cluster: Cluster) -> Iterator[Target]:
    """At the first InternalIP, which is the one that the API server dials."""
    for node in cluster.nodes:
        yield from (
            Target(address, node.kubelet_port) for address in (node.internal_ips or node.external_ips)[:1]
        )


def _running(cluster: Cluster, role: Role) -> Iterator[Pod]:
    for pod in cluster.pods:
        if role in pod.roles and pod.ips and pod.phase in (None, "Running") and not pod.deleting:
            yield pod
