"""What `check` dials. Only what the context shows to exist, since a wrong guess would read as a fault."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from dialtrace.cluster.ip import canonical
from dialtrace.cluster.model import Cluster, Pod, Role
from dialtrace.errors import DialtraceError
from dialtrace.flows import ports

_ETCD_CLIENTS = 2379
# 443 and konnectivity's ports are left out: too much else listens there.
_ROLES = {
    **dict.fromkeys((ports.API, *ports.API_BALANCERS), Role.KAS),
    **dict.fromkeys(ports.ETCD, Role.ETCD),
    ports.KUBELET: Role.KUBELET,
    9345: Role.SUPERVISOR,
    10257: Role.CONTROLLER_MANAGER,
    10259: Role.SCHEDULER,
    22623: Role.MACHINE_CONFIG_SERVER,
}
_HEALTH_PATHS = {
    **dict.fromkeys((Role.KAS, Role.API_VIP, Role.ETCD), "/readyz"),
    **dict.fromkeys((Role.KUBELET, Role.CONTROLLER_MANAGER, Role.SCHEDULER), "/healthz"),
}


@dataclass(frozen=True)
class Target:
    address: str  # or a name, until it is resolved
    port: int
    role: Role | None = None  # with none, only the connect is tried
    name: str | None = None  # the one that gave the address

    @property
    def is_name(self) -> bool:
        return canonical(self.address) is None

    @property
    def speaks_tls(self) -> bool:
        # A router shows no certificate until it is asked for a route.
        return self.role not in (None, Role.INGRESS_VIP)

    @property
    def health_path(self) -> str | None:
        return _HEALTH_PATHS.get(self.role) if self.role else None


def named_targets(hosts_and_ports: Iterable[tuple[str, int]], cluster: Cluster) -> list[Target]:
    """Each has the role that the context gives that address, or else its port's."""
    known = {(each.address, each.port): each for each in [*_api_service(cluster), *context_targets(cluster)]}
    found = []
    for host, port in hosts_and_ports:
        if "%" in host:
            raise DialtraceError(f"cannot check {host}: it has a zone. Give a global address.")
        if not host:
            raise DialtraceError(f"--target :{port} has no host. Write it as 192.0.2.10:{port}.")
        place = canonical(host) or host.lower(), port
        found.append(known.get(place) or Target(*place, _ROLES.get(port)))
    return list(dict.fromkeys(found))


def resolved(target: Target, addresses: Iterable[str]) -> list[Target]:
    return [replace(target, address=address, name=target.address) for address in addresses]


def context_targets(cluster: Cluster) -> list[Target]:
    api_port = _api_port(cluster)
    found = [
        *_api_servers(cluster, api_port),
        *_vips(cluster, api_port),
        *(Target(place.host, place.port, Role.KAS) for place in cluster.api_locations),
        *_etcd(cluster),
        *_kubelets(cluster),
    ]
    first: dict[tuple[str, int], Target] = {}
    for target in found:
        first.setdefault((target.address, target.port), target)
    return list(first.values())


def _api_service(cluster: Cluster) -> Iterator[Target]:
    for service in cluster.services:
        if (service.namespace, service.name) == ("default", "kubernetes"):
            yield from (Target(address, port, Role.KAS) for address in service.ips for port in service.ports)


def _api_endpoints(cluster: Cluster) -> list[Target]:
    return [
        Target(each.address, port, Role.KAS)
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
            yield from (Target(address, api_port, Role.KAS) for address in node.internal_ips[:1])
    for pod in _running(cluster, Role.KAS):
        yield Target(pod.ips[0], api_port if pod.host_network else ports.API, Role.KAS)


def _vips(cluster: Cluster, api_port: int) -> Iterator[Target]:
    told = {place.host: place.port for place in cluster.api_locations}
    for vip in cluster.vips:
        if vip.declared and vip.role is Role.INGRESS_VIP:
            yield Target(vip.address, ports.HTTPS, vip.role)
        elif vip.declared:
            yield Target(vip.address, told.get(vip.address, api_port), Role.API_VIP)


def _etcd(cluster: Cluster) -> Iterator[Target]:
    yield from (Target(pod.ips[0], _ETCD_CLIENTS, Role.ETCD) for pod in _running(cluster, Role.ETCD))
    yield from (
        Target(each.address, _ETCD_CLIENTS, Role.ETCD)
        for each in cluster.endpoints
        if _ETCD_CLIENTS in each.ports
    )


def _kubelets(cluster: Cluster) -> Iterator[Target]:
    """At the first InternalIP, which is the one that the API server dials."""
    for node in cluster.nodes:
        yield from (
            Target(address, node.kubelet_port, Role.KUBELET)
            for address in (node.internal_ips or node.external_ips)[:1]
        )


def _running(cluster: Cluster, role: Role) -> Iterator[Pod]:
    for pod in cluster.pods:
        if role in pod.roles and pod.ips and pod.phase in (None, "Running") and not pod.deleting:
            yield pod
