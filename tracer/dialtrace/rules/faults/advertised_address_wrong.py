"""A Node or an API server advertises an address that is not its machine's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from dialtrace.cluster.ip import NODE_LOCAL_API, in_subnet, is_on_every_node
from dialtrace.cluster.model import Node, Pod, Role
from dialtrace.flows import ports
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wrong_address
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case, final_destination, grouped, once_per_case
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import Confidence, Evidence, Party
from dialtrace.rules.evidence import inferred
from dialtrace.rules.history import enough_answers, enough_silence
from dialtrace.rules.presence import around, is_pod_address
from dialtrace.rules.rollups import Rollup
from dialtrace.text import printable

ID = "advertised-address-wrong"
OVERRIDES = wrong_address.CAUSES


@dataclass(frozen=True)
class _Elsewhere:
    """Where a machine really is, and what shows it."""

    address: str
    evidence: Evidence


def needs(case: Case) -> str | None:
    if not case.cluster.nodes:
        return "--cluster with Node objects"
    return None if case.has_connects or _own(case) else "a trace, or --addresses from one of the nodes"


def _same_family(address: str, other: str) -> bool:
    return (":" in address) == (":" in other)


@once_per_case
def _own(case: Case) -> list[str]:
    """The addresses that `ip addr` gives the machine itself. One device's list shows nothing to be absent."""
    held = case.cluster.host_addresses
    if len({one.interface for one in held}) < 2:
        return []
    vips = wrong_address.vips(case)
    fixed = (
        one.address for one in held if one.interface not in ("lo", "kube-ipvs0") and one.address not in vips
    )
    return [
        a for a in fixed if not is_on_every_node(a) and (case.names.host_at(a) or not is_pod_address(case, a))
    ]


@once_per_case
def _pods_on(case: Case) -> dict[str | None, list[Pod]]:
    return grouped(case.cluster.pods, lambda pod: pod.node)


@once_per_case
def _sent_to(case: Case) -> dict[str, list[Rollup]]:
    return grouped(case.rollups, lambda s: final_destination(s)[0])


def _failing(case: Case, address: str) -> bool | None:
    """Whether dials to it keep failing; None if there were too few to tell."""
    dials = _sent_to(case).get(address, [])
    bad = [s for s in dials if s.outcome >= Outcome.REFUSED]
    since_us = bad[0].first_us if bad else 0
    if any(s.outcome == Outcome.CONNECTED and s.last_us > since_us and not case.unserved(s) for s in dials):
        return False
    if any(
        s.outcome <= Outcome.OLDER and s.active_us > since_us and not s.stall_side
        for s in case.by_client.get(address, [])
    ):
        return False
    return True if case.unclaimed(bad) and (enough_silence(bad) or enough_answers(bad)) else None


def _refuses_the_api(case: Case, address: str) -> bool:
    dials = [s for s in _sent_to(case).get(address, []) if final_destination(s)[1] == ports.API]
    return bool(dials) and all(s.outcome >= Outcome.REFUSED for s in dials) and enough_answers(dials)


def _by_ip_addr(case: Case, node: Node, address: str, *, by_subnet: bool) -> _Elsewhere | None:
    held = [one.address for one in case.cluster.host_addresses]
    own = [one for one in _own(case) if _same_family(one, address)]
    if address in held or not own:
        return None
    hosts_its_pods = any(ip in own for pod in _pods_on(case).get(node.name, []) for ip in pod.host_ips)
    has_its_subnet = by_subnet and any(
        in_subnet(ip, subnet.cidr) for ip in held for subnet in node.pod_subnets
    )
    if not (case.cluster.node == node.name or hosts_its_pods or has_its_subnet):
        return None
    return _Elsewhere(
        own[0], Evidence(f"`ip addr` on {printable(node.name)} has {own[0]}, and not {address}.")
    )


def _by_its_pods(case: Case, node: Node, address: str) -> _Elsewhere | None:
    for pod in _pods_on(case).get(node.name, []):
        for other in pod.host_ips if pod.phase not in ("Succeeded", "Failed") else ():
            if other not in node.internal_ips + node.external_ips and _same_family(other, address):
                return _Elsewhere(
                    other, Evidence(printable(f"Pod {pod.namespace}/{pod.name} on it has hostIP {other}."))
                )
    return None


@once_per_case
def _outer_addresses(case: Case) -> dict[str | None, str]:
    """For each node, an address that no object names and that its pods' working traffic travels by."""
    working = (s for s in case.rollups if s.outcome <= Outcome.OLDER)
    ends = (
        end
        for s in working
        for end in ((s.client_node, s.tunnel_from or s.snat_ip), (s.server_node, s.tunnel_to))
    )
    return {node: ip for node, ip in ends if ip and not case.names.of(ip) and not is_pod_address(case, ip)}


@once_per_case
def _node_networks(case: Case) -> Counter[str]:
    return Counter(around(ip) for node in case.cluster.nodes for ip in node.internal_ips)


@once_per_case
def _strangers(case: Case) -> list[str]:
    """Hosts among the nodes that no Node reports, and that run a kubelet or stay connected to the API."""

    def unreported(addresses: set[str]) -> list[str]:
        return [ip for ip in addresses if around(ip) in _node_networks(case) and not case.names.of(ip)]

    working = [s for s in case.rollups if s.outcome <= Outcome.OLDER]
    kubelets = {s.server_ip for s in working if s.server_port == ports.KUBELET}
    calls = [s for s in working if s.is_open and ports.API in (s.server_port, s.backend_port)]
    callers = {s.client_ip for s in calls}
    # A node was connected before anyone came to look; a user's kubectl was not.
    began_us = case.info.start_us or 0
    settled = {s.client_ip for s in calls if s.outcome == Outcome.OLDER or s.first_us < began_us}
    return unreported(kubelets & callers) or unreported(settled) or unreported(callers)


def _by_traffic(case: Case, node: Node, address: str) -> _Elsewhere | None:
    if outer := _outer_addresses(case).get(node.name):
        return _Elsewhere(outer, Evidence(f"Its pods' traffic travels from and to {outer}."))
    # A Ready node talks to the API. If it is never heard from, one stranger among its peers may be it.
    strangers = [ip for ip in _strangers(case)[:2] if around(ip) != around(address)]
    if (
        node.ready
        and _node_networks(case)[around(address)] == 1
        and len(strangers) == len(_strangers(case)) == 1
    ):
        text = f"It is Ready, and {strangers[0]}, which no Node reports, stays connected to the API."
        return _Elsewhere(strangers[0], inferred(text))
    return None


def _of_node(case: Case, node: Node, address: str) -> Claim | None:
    failing = _failing(case, address)
    if failing is False:
        return None
    real = _by_ip_addr(case, node, address, by_subnet=bool(failing))
    if failing:
        real = real or _by_its_pods(case, node, address) or _by_traffic(case, node, address)
    if real is None:
        return None
    name = printable(node.name)
    return wrong_address.wrongly_advertised(
        case,
        ID,
        Party(address, name),
        f"{name} reports {address} as its InternalIP, where logs, exec and metrics are sent, but it is at "
        f"{real.address}",
        [Evidence(f"Node {name}: status.addresses has InternalIP {address}."), real.evidence],
        [
            f"Give the kubelet on {name} --node-ip={real.address} and restart it.",
            f"Check with: kubectl get node {quoted(node.name)} -o wide",
        ],
        sure=bool(failing) and real.evidence.confidence is Confidence.OBSERVED,
    )


def _master_behind(case: Case, address: str, listed: set[str]) -> tuple[Node, _Elsewhere] | None:
    """The master that should be among the endpoints and is not, where something shows that it is up."""
    servers = [pod for pod in case.cluster.pods if Role.KAS in pod.roles and pod.host_network]
    advertisers = {pod.node: pod for pod in servers if pod.advertise_address == address}
    masters = [
        node for node in case.cluster.nodes if node.control_plane or any(p.node == node.name for p in servers)
    ]
    missing = [node for node in masters if listed.isdisjoint(node.internal_ips)]
    for node in [node for node in missing if node.name in advertisers] or missing:
        if real := _by_ip_addr(case, node, address, by_subnet=True):
            return node, real
        for own in node.internal_ips:
            if any(
                s.outcome <= Outcome.OLDER and s.server_port == ports.API for s in _sent_to(case).get(own, [])
            ):
                return node, _Elsewhere(
                    own, Evidence(f"Its API server answers at {own}, which is no endpoint.")
                )
            if pod := advertisers.get(node.name):
                return node, _Elsewhere(
                    own, Evidence(printable(f"Pod {pod.name}, on {own}, has --advertise-address={address}."))
                )
    return None


def _of_endpoint(case: Case, address: str, origin: str, listed: set[str]) -> Claim | None:
    held = any(one.address == address for one in case.cluster.host_addresses)
    # Where every machine has the same NAT address, a worker's pods are sent to the worker itself.
    misled = held and any(
        node.name == case.cluster.node and not node.control_plane for node in case.cluster.nodes
    )
    failing = _refuses_the_api(case, address) if misled else not held and _failing(case, address)
    if not failing or not (found := _master_behind(case, address, listed)):
        return None
    name, real = printable(found[0].name), found[1]
    return wrong_address.wrongly_advertised(
        case,
        ID,
        Party(address, name),
        f"The kubernetes Service sends pods to {address}, but the API server on {name} is at {real.address}",
        [Evidence(f"{printable(origin or 'Endpoints default/kubernetes')} has {address}."), real.evidence],
        [
            f"Set --advertise-address={real.address} for kube-apiserver on {name}.",
            "Check with: kubectl get endpoints kubernetes",
        ],
    )


def claims(case: Case) -> Iterator[Claim]:
    nodes, vips = case.cluster.nodes, wrong_address.vips(case)
    # A VIP and an address in the overlay have rules of their own.
    for node in nodes:
        for address in node.internal_ips:
            if (
                (case.failing or _own(case))
                and address not in vips
                and not wrong_address.overlay_of(case, node, address)
            ):
                yield from filter(None, [_of_node(case, node, address)])
    endpoints = wrong_address.api_endpoints(case)
    known = {*vips, *NODE_LOCAL_API, *(address for node in nodes for address in node.internal_ips)}
    listed = {endpoint.address for endpoint in endpoints}
    yield from filter(
        None, (_of_endpoint(case, e.address, e.origin, listed) for e in endpoints if e.address not in known)
    )
