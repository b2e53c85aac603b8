"""Who holds each address. An address with two claimants of equal standing names neither."""

import socket
from collections import defaultdict
from collections.abc import Iterable

from dialtrace.cluster.ip import in_subnet, is_on_every_node
from dialtrace.cluster.model import Cluster, Node, Pod, Service, Subnet, Vip

_FINISHED = ("Succeeded", "Failed")


class Owners:
    """VIPs, hosts, pods and Services by address. No address is in two of them."""

    def __init__(self, cluster: Cluster) -> None:
        # A finished pod keeps its address in its status long after another pod has been given it.
        self.running = [pod for pod in cluster.pods if pod.phase not in _FINISHED]
        services = _services(cluster.services)
        # kube-vip holds a Service's address just as it holds the API's.
        self.vips: dict[str, Vip] = {
            v.address: v for v in cluster.vips if v.declared or v.address not in services
        }
        claimed = _hosts(cluster, self.running)
        for vip in cluster.vips:
            claimed.pop(vip.address, None)
        self.hosts = {address: node for address, node in claimed.items() if node}
        taken = self.vips.keys() | claimed.keys()
        self.pods = {a: pod for a, pod in _pods(self.running, cluster.node).items() if a not in taken}
        self.services = {a: s for a, s in services.items() if a not in taken and a not in self.pods}
        behind = _unanimous(
            (e.address, e.node) for e in cluster.endpoints if e.node and e.address not in taken
        )
        self.nodes: dict[str, str] = {
            **{address: node for address, node in behind.items() if node},
            **{address: pod.node for address, pod in self.pods.items() if pod.node},
            **self.hosts,
        }
        self._nodeless = (taken - self.hosts.keys()) | self.services.keys()
        self._subnets = _Subnets(cluster, self.pods)
        self.has_subnets = bool(self._subnets)

    def node_of(self, address: str) -> str | None:
        if address in self._nodeless:
            return None
        return self.nodes.get(address) or self._subnets.node_of(address)


def is_ignored(cluster: Cluster, node: Node, subnet: Subnet) -> bool:
    """Whether this is a `podCIDR` that the network plugin does not use, as Calico and Cilium may not."""
    if not subnet.origin.startswith("spec."):
        return False
    # No plugin that uses it would give it to another machine, or its pods an address outside it.
    if any(in_subnet(ip, subnet.cidr) for n in cluster.nodes if n.name != node.name for ip in n.internal_ips):
        return True
    pods = (
        p for p in cluster.pods if p.node == node.name and not p.host_network and p.phase not in _FINISHED
    )
    family = [ip for pod in pods for ip in pod.ips if (":" in ip) == (":" in subnet.cidr)]
    return any(ip not in node.internal_ips and not in_subnet(ip, subnet.cidr) for ip in family)


def _unanimous(claims: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    owners: dict[str, str | None] = {}
    for key, owner in claims:
        owners[key] = owner if owners.get(key, owner) == owner else None
    return owners


def _hosts(cluster: Cluster, running: list[Pod]) -> dict[str, str | None]:
    by_pods = _unanimous(
        (address, pod.node)
        for pod in running
        if pod.node
        for address in (pod.host_ips + pod.ips if pod.host_network else pod.host_ips)
    )
    by_nodes = _unanimous(
        (a, node.name) for node in cluster.nodes for a in node.internal_ips + node.external_ips
    )
    # An IPVS node holds every Service's address on a dummy interface.
    held = (h.address for h in cluster.host_addresses if h.interface not in ("lo", "kube-ipvs0"))
    served = {address for service in cluster.services for address in service.ips}
    here = {a: cluster.node for a in held if cluster.node and a not in served and not is_on_every_node(a)}
    return {**here, **by_pods, **by_nodes}


def _pods(running: list[Pod], this_node: str | None) -> dict[str, Pod]:
    claims: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in running:
        if not pod.host_network:
            for address in pod.ips:
                claims[address].append(pod)
    owners = {}
    for address, pods in claims.items():
        if len(pods) > 1:
            pods = [pod for pod in pods if not pod.deleting]
        if len(pods) > 1:  # a hub and its guest may use the same pod network
            pods = [pod for pod in pods if this_node and pod.node == this_node]
        if len(pods) == 1:
            owners[address] = pods[0]
    return owners


def _services(services: tuple[Service, ...]) -> dict[str, Service]:
    sole = _unanimous((address, f"{s.namespace}/{s.name}") for s in services for address in s.ips)
    return {address: service for service in services for address in service.ips if sole[address]}


class _Subnets:
    """The node of a pod that the context does not list, from the nodes' pod subnets."""

    def __init__(self, cluster: Cluster, pods: dict[str, Pod]) -> None:
        # Calico and Cilium ignore podCIDRs, so those count only where the listed pods bear them out.
        self._index(cluster, with_pod_cidrs=True)
        if not any(s.origin.startswith("spec.") for node in cluster.nodes for s in node.pod_subnets):
            return
        checked = [found == pod.node for a, pod in pods.items() if (found := self.node_of(a))]
        if not (checked and all(checked)):
            self._index(cluster, with_pod_cidrs=False)

    def _index(self, cluster: Cluster, *, with_pod_cidrs: bool) -> None:
        owners = _unanimous(
            (subnet.cidr, node.name)
            for node in cluster.nodes
            for subnet in node.pod_subnets
            if with_pod_cidrs or not subnet.origin.startswith("spec.")
        )
        self._by_size: defaultdict[tuple[int, int], dict[int, str | None]] = defaultdict(dict)
        for cidr, owner in owners.items():
            network, _, prefix_length = cidr.partition("/")
            bits, number = _as_number(network)
            host_bits = bits - int(prefix_length)
            self._by_size[bits, host_bits][number >> host_bits] = owner

    def __bool__(self) -> bool:
        return bool(self._by_size)

    def node_of(self, address: str) -> str | None:
        bits, number = _as_number(address)
        for (subnet_bits, host_bits), owners in self._by_size.items():
            if subnet_bits == bits and (owner := owners.get(number >> host_bits)):
                return owner
        return None


def _as_number(address: str) -> tuple[int, int]:
    """Its width in bits and its value; no bits if it is not an address. `ipaddress` is ten times slower."""
    try:
        packed = socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return 0, 0
    return 8 * len(packed), int.from_bytes(packed)
