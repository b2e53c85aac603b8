"""Addresses that float: declared by the cluster, or recognisable on a NIC."""

from collections.abc import Iterable, Iterator

from dialtrace.cluster import fields
from dialtrace.cluster.containers import Container
from dialtrace.cluster.fields import Object
from dialtrace.cluster.ip import canonical, is_on_every_node
from dialtrace.cluster.model import HostAddress, Role, Vip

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


def nic_vips(addresses: Iterable[HostAddress]) -> Iterator[Vip]:
    """keepalived and kube-vip add a lone address and deprecate it, so that nothing dials from it."""
    for held in addresses:
        lone = held.prefix_length == (128 if ":" in held.address else 32)
        labelled = "vip" in (held.label or "").lower()
        # A DHCPv6 lease is a /128 too, and is deprecated as it runs out.
        if not lone or "dynamic" in held.flags or held.interface == "lo" or is_on_every_node(held.address):
            continue
        if labelled or "deprecated" in held.flags:
            sign = f"labelled {held.label}" if labelled else "deprecated"
            yield Vip(
                held.address, None, f"a /{held.prefix_length} on {held.interface}, {sign}", declared=False
            )


def distinct(vips: Iterable[Vip]) -> tuple[Vip, ...]:
    """One for each address: the first, which callers make the most authoritative."""
    first: dict[str, Vip] = {}
    for vip in vips:
        first.setdefault(vip.address, vip)
    return tuple(first.values())
