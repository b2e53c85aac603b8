"""What the cluster context says has gone, so that nobody waits for it to work again."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from dialtrace.cluster.model import Pod
from dialtrace.flows import ports
from dialtrace.rules.case import Case, grouped, is_loopback, once_per_case
from dialtrace.rules.rollups import Rollup


class _Networks:
    """Many subnets, any of which may hold an address."""

    def __init__(self, cidrs: set[str]) -> None:
        self._all: set[IPv4Network | IPv6Network] = {ip_network(cidr, strict=False) for cidr in cidrs}
        self._sizes = {(each.version, each.prefixlen) for each in self._all}

    def __contains__(self, address: str) -> bool:
        if not self._sizes:
            return False
        ip = ip_address(address)
        return any(
            ip_network((ip, size), strict=False) in self._all for v, size in self._sizes if v == ip.version
        )


def around(address: str) -> str:
    """The subnet that it is most likely in."""
    return (
        str(ip_network(f"{address}/64", strict=False))
        if ":" in address
        else f"{address.rpartition('.')[0]}.0/24"
    )


@once_per_case
def _pod_networks(case: Case) -> _Networks:
    cluster = case.cluster
    declared = (*cluster.pod_subnets, *(subnet for node in cluster.nodes for subnet in node.pod_subnets))
    # Some CNIs ignore what is declared, and some give pods addresses on the machines' own network.
    near_pods = {around(ip) for pod in cluster.pods if not pod.host_network for ip in pod.ips}
    near_nodes = {around(ip) for node in cluster.nodes for ip in node.internal_ips}
    return _Networks({subnet.cidr for subnet in declared} | (near_pods - near_nodes if near_nodes else set()))


@once_per_case
def is_pod_address(case: Case, address: str) -> bool:
    return case.names.pod_at(address) is not None or (
        not case.names.of(address) and address in _pod_networks(case)
    )


@once_per_case
def _service_networks(case: Case) -> _Networks:
    return _Networks({subnet.cidr for subnet in case.cluster.service_subnets})


@once_per_case
def is_cluster_ip(case: Case, address: str) -> bool:
    if service := case.names.service_at(address):
        return address in service.cluster_ips
    return not case.names.of(address) and address in _service_networks(case)


@once_per_case
def _listed_endpoints(case: Case) -> set[str]:
    return {e.address for e in case.cluster.endpoints if not e.terminating}


@once_per_case
def _lists_pods(case: Case) -> bool:
    return any(not pod.host_network for pod in case.cluster.pods)


@once_per_case
def _pods_by_name(case: Case) -> dict[tuple[str | None, str | None], list[Pod]]:
    return grouped(case.cluster.pods, lambda pod: (pod.namespace, pod.name))


def is_gone(case: Case, address: str) -> bool:
    """Whether it was a pod's, and that pod has finished, is terminating or is no longer listed."""
    if pod := case.names.pod_at(address):
        return pod.deleting
    return _lists_pods(case) and is_pod_address(case, address) and address not in _listed_endpoints(case)


def client_is_gone(case: Case, rollup: Rollup) -> bool:
    if rollup.pod and (same := _pods_by_name(case).get((rollup.namespace, rollup.pod))):
        return all(pod.deleting or pod.phase in ("Succeeded", "Failed") for pod in same)
    # A live trace may name a pod that is newer than the context.
    return rollup.pid is None and is_gone(case, rollup.client_ip)


def has_exited(case: Case, rollup: Rollup) -> bool:
    return rollup.pid in case.view(rollup).exited_pids or client_is_gone(case, rollup)


def server_is_gone(case: Case, rollups: Sequence[Rollup]) -> bool:
    """Whether all were sent to a pod that is gone, or to a kubelet or etcd whose Node was removed."""

    def removed(s: Rollup) -> bool:
        on_a_node = s.server_port == ports.KUBELET or s.server_port == max(ports.ETCD)
        listed = case.names.of(s.server_ip) or is_loopback(s.server_ip)
        return on_a_node and len(case.cluster.nodes) > 1 and not listed

    return all(is_gone(case, s.backend_ip or s.server_ip) or removed(s) for s in rollups)
