"""Addresses that float: declared by the cluster, or recognisable on a NIC."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dialtrace.cluster import fields
from dialtrace.cluster.containers import Container
from dialtrace.cluster.fields import Object
from dialtrace.cluster.ip import canonical, in_subnet, is_on_every_node
from dialtrace.cluster.model import BRIEF, KEEPALIVED, ApiLocation, Cluster, HostAddress, Role, Vip

CONTROL_PLANE_ENDPOINT = "ClusterConfiguration controlPlaneEndpoint"

_PLATFORM_FIELDS = {
    "apiServerInternalIPs": Role.API_VIP,
    "apiServerInternalIP": Role.API_VIP,
    "ingressIPs": Role.INGRESS_VIP,
    "ingressIP": Role.INGRESS_VIP,
}
_CLOUD_FIELDS = {
    "apiIntLoadBalancerIPs": Role.API_VIP,
    "apiLoadBalancerIPs": Role.API_VIP,
    "ingressLoadBalancerIPs": Role.INGRESS_VIP,
}


def infrastructure_vips(name: str, infrastructure: Object) -> Iterator[Vip]:
    for part, key in (("status", "platformStatus"), ("spec", "platformSpec")):
        platforms = fields.section(fields.section(infrastructure, part), key)
        for platform in platforms:
            origin = f"Infrastructure {name} {part}.{key}.{platform}"
            settings = fields.section(platforms, platform)
            yield from _declared(settings, _PLATFORM_FIELDS, origin)
            hosted = fields.section(fields.section(settings, "cloudLoadBalancerConfig"), "clusterHosted")
            yield from _declared(hosted, _CLOUD_FIELDS, f"{origin}.cloudLoadBalancerConfig.clusterHosted")


def _declared(settings: Object, roles: dict[str, Role], origin: str) -> Iterator[Vip]:
    for key, role in roles.items():
        for value in fields.texts(settings, key):
            if address := canonical(value):
                yield Vip(address, role, f"{origin}.{key}")


def kube_vip_vips(pod: str, container: Container) -> Iterator[Vip]:
    settings = {
        "env address": container.variable("address"),
        "env vip_address": container.variable("vip_address"),
        "--address": container.flag("--address"),
        "--vip": container.flag("--vip"),
    }
    for setting, value in settings.items():
        # Dual stack is a comma-separated pair. A DNS name is allowed too, and tells us nothing.
        for part in (value or "").split(","):
            if address := canonical(part):
                yield Vip(address, Role.API_VIP, f"Pod {pod} {setting}")


def nic_vips(addresses: Sequence[HostAddress]) -> Iterator[Vip]:
    """keepalived and kube-vip add a lone address beside the host's own, and some mark it."""
    for held in addresses:
        # A DHCPv6 lease is a /128 too, and is deprecated as it runs out.
        if "dynamic" in held.flags or held.interface == "lo" or is_on_every_node(held.address):
            continue
        if sign := _sign_of_vip(held, addresses):
            yield Vip(
                held.address, None, f"a /{held.prefix_length} on {held.interface}, {sign}", declared=False
            )


def _sign_of_vip(held: HostAddress, addresses: Sequence[HostAddress]) -> str | None:
    if KEEPALIVED in held.flags:
        return "added by keepalived"
    if not _is_lone(held):
        return None
    if "vip" in (held.label or "").lower():
        return f"labelled {held.label}"
    if "deprecated" in held.flags:
        return "deprecated"
    if held.interface == "kube-ipvs0" or (BRIEF in held.flags and ":" in held.address):  # it may be a lease
        return None
    for other in addresses:
        if other.interface == held.interface and not _is_lone(other):
            own = f"{other.address}/{other.prefix_length}"
            if other.address != held.address and in_subnet(held.address, own):
                return f"inside the subnet of {own}"
    return None


def _is_lone(held: HostAddress) -> bool:
    return held.prefix_length == (128 if ":" in held.address else 32)


def with_found_vips(cluster: Cluster) -> Cluster:
    """Add the VIPs that nothing declares outright: kubeadm's endpoint, and those on this host's NICs."""
    on_nics = list(nic_vips(cluster.host_addresses))
    endpoints = (
        _endpoint_vip(cluster, place, {vip.address for vip in on_nics})
        for place in cluster.api_locations
        if place.origin == CONTROL_PLANE_ENDPOINT and canonical(place.host)
    )
    return replace(cluster, vips=distinct([*cluster.vips, *filter(None, endpoints), *on_nics]))


def _endpoint_vip(cluster: Cluster, place: ApiLocation, on_nics: set[str]) -> Vip | None:
    """Many clusters give the first master's own address as controlPlaneEndpoint, and that floats nowhere."""
    address, vip = place.host, Vip(place.host, Role.API_VIP, place.origin)
    if held := next((h for h in cluster.host_addresses if h.address == address), None):
        if address in on_nics or "secondary" in held.flags:
            return vip
        if held.interface != "lo":
            return None
    owners = {node.name for node in cluster.nodes if address in node.internal_ips + node.external_ips}
    owners |= {pod.node for pod in cluster.pods if pod.node and address in pod.host_ips}
    if owners:
        nearby = f"{address}/{64 if ':' in address else 24}"
        for pod in cluster.pods:
            own = pod.advertise_address
            if pod.node in owners and own and own != address and in_subnet(own, nearby):
                origin = f"{place.origin}, while {pod.name} gives its node's own address as {own}"
                return Vip(address, Role.API_VIP, origin, declared=False)
        return None
    servers = {e.address for e in cluster.endpoints if (e.namespace, e.service) == ("default", "kubernetes")}
    if address not in servers:
        return vip
    # One of several masters, where the others advertise the addresses that their Nodes report.
    masters = [node for node in cluster.nodes if node.control_plane]
    reported = {ip for node in masters for ip in node.internal_ips}
    return vip if len(masters) > 1 and servers - {address} <= reported else None


def can_tell_vips(cluster: Cluster, addresses: Iterable[str]) -> bool:
    """Whether the context could show one of these to be a VIP. A host's `ip addr` speaks only of its own."""
    if cluster.kinds.get("Infrastructure") or any(vip.declared for vip in cluster.vips):
        return True
    seen = {held.address for held in cluster.host_addresses if BRIEF not in held.flags}
    return bool(cluster.vips) or not seen.isdisjoint(addresses)


def distinct(vips: Iterable[Vip]) -> tuple[Vip, ...]:
    """One for each address: the first, which callers make the most authoritative."""
    first: dict[str, Vip] = {}
    for vip in vips:
        first.setdefault(vip.address, vip)
    return tuple(first.values())
