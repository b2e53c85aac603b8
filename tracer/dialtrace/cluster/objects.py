"""One Kubernetes object in, the model's facts about it out."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dialtrace.cluster import fields
from dialtrace.cluster.containers import read_container
from dialtrace.cluster.fields import Object, each, of_type, section, sections, text, texts
from dialtrace.cluster.ip import canonical, canonical_subnet
from dialtrace.cluster.model import Endpoint, Node, Pod, Role, Service, Subnet, Vip
from dialtrace.cluster.vips import infrastructure_vips, kube_vip_vips
from dialtrace.flows import ports

Fact = Node | Pod | Service | Endpoint | Vip

_OVN_SUBNETS = "k8s.ovn.org/node-subnets"
_HYBRID_SUBNET = "k8s.ovn.org/hybrid-overlay-node-subnet"
_CONTROL_PLANE_LABELS = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "controlplane")
)


@dataclass
class Item:
    """An object being read, and the values in it that should have been addresses."""

    namespace: str
    name: str
    body: Object
    unreadable: list[str] = field(default_factory=list)

    def addresses(self, values: Iterable[str]) -> tuple[str, ...]:
        found = []
        for value in dict.fromkeys(values):
            if address := canonical(value):
                found.append(address)
            elif value != "None":  # a headless Service's clusterIP
                self.unreadable.append(value)
        return tuple(dict.fromkeys(found))


def read_node(item: Item) -> Iterator[Fact]:
    status = section(item.body, "status")
    labels = section(section(item.body, "metadata"), "labels")
    listed = sections(status, "addresses")
    ready = each(of_type(sections(status, "conditions"), "Ready"), "status")
    kubelet = section(section(status, "daemonEndpoints"), "kubeletEndpoint")
    yield Node(
        item.name,
        internal_ips=item.addresses(each(of_type(listed, "InternalIP"), "address")),
        external_ips=item.addresses(each(of_type(listed, "ExternalIP"), "address")),
        pod_subnets=_pod_subnets(item),
        control_plane=any(label in labels for label in _CONTROL_PLANE_LABELS),
        ready=fields.truth(ready[0]) if ready else None,
        kubelet_port=fields.port(text(kubelet, "Port")) or ports.KUBELET,
    )


def _pod_subnets(item: Item) -> tuple[Subnet, ...]:
    spec = section(item.body, "spec")
    annotations = section(section(item.body, "metadata"), "annotations")
    declared = {
        _HYBRID_SUBNET: texts(annotations, _HYBRID_SUBNET),
        _OVN_SUBNETS: _ovn_subnets(text(annotations, _OVN_SUBNETS)),
        "spec.podCIDRs": texts(spec, "podCIDRs"),
        "spec.podCIDR": texts(spec, "podCIDR"),
    }
    subnets: dict[str, Subnet] = {}
    for origin, values in declared.items():
        for value in values:
            if cidr := canonical_subnet(value):
                subnets.setdefault(cidr, Subnet(cidr, origin))
            else:
                item.unreadable.append(value)
    return tuple(subnets.values())


def _ovn_subnets(annotation: str | None) -> list[str]:
    """The default network's only: user-defined networks are isolated, and may overlap anything."""
    try:
        networks = json.loads(annotation or "{}")
    except (ValueError, RecursionError):
        return [annotation or ""]
    return texts(networks, "default") if isinstance(networks, dict) else []


def read_pod(item: Item) -> Iterator[Fact]:
    metadata, spec, status = (section(item.body, key) for key in ("metadata", "spec", "status"))
    containers = [read_container(container) for container in sections(spec, "containers")]
    by_role = {container.role: container for container in containers if container.role}
    server, agent = by_role.get(Role.KONNECTIVITY_SERVER), by_role.get(Role.KONNECTIVITY_AGENT)
    host = agent.flag("--proxy-server-host") if agent else None
    owners = each(sections(metadata, "ownerReferences"), "kind")
    yield Pod(
        item.namespace,
        item.name,
        node=text(spec, "nodeName"),
        ips=item.addresses(each(sections(status, "podIPs"), "ip") + texts(status, "podIP")),
        host_network=fields.truth(text(spec, "hostNetwork")),
        phase=text(status, "phase"),
        owner_kind=owners[0] if owners else None,
        deleting=text(metadata, "deletionTimestamp") is not None,
        roles=tuple(role for role in Role if role in by_role) if by_role else (),
        server_count=fields.number(server.flag("--server-count")) if server else None,
        proxy_host=canonical(host) or host.lower() if host and "$" not in host else None,
        proxy_port=fields.port(agent.flag("--proxy-server-port")) if agent else None,
        sync_forever=agent is not None and agent.switch("--sync-forever"),
        host_ips=item.addresses(each(sections(status, "hostIPs"), "ip") + texts(status, "hostIP")),
    )
    for container in containers:
        if container.is_kube_vip:
            yield from kube_vip_vips(f"{item.namespace}/{item.name}", container)


def read_service(item: Item) -> Iterator[Fact]:
    spec = section(item.body, "spec")
    balancers = sections(section(section(item.body, "status"), "loadBalancer"), "ingress")
    addresses = texts(spec, "clusterIPs", "clusterIP", "externalIPs") + each(balancers, "ip")
    yield Service(item.namespace, item.name, item.addresses(addresses), _tcp_ports(spec))


def read_endpoints(item: Item) -> Iterator[Fact]:
    for subset in sections(item.body, "subsets"):
        served = _tcp_ports(subset)
        for key, ready in (("addresses", True), ("notReadyAddresses", False)):
            origin = f"Endpoints {item.namespace}/{item.name} subsets[].{key}"
            for entry in sections(subset, key):
                node, pod = text(entry, "nodeName"), _target_pod(entry)
                for address in item.addresses(texts(entry, "ip")):
                    yield Endpoint(item.namespace, item.name, address, served, ready, node, pod, origin)


def read_endpoint_slice(item: Item) -> Iterator[Fact]:
    if item.body.get("addressType") == "FQDN":
        return
    labels = section(section(item.body, "metadata"), "labels")
    service = text(labels, "kubernetes.io/service-name") or item.name
    origin = f"EndpointSlice {item.namespace}/{item.name} endpoints[].addresses"
    served = _tcp_ports(item.body)
    for entry in sections(item.body, "endpoints"):
        # The API says to read an unknown readiness as ready.
        ready = fields.truth(text(section(entry, "conditions"), "ready") or "true")
        node, pod = text(entry, "nodeName"), _target_pod(entry)
        for address in item.addresses(texts(entry, "addresses")):
            yield Endpoint(item.namespace, service, address, served, ready, node, pod, origin)


def read_infrastructure(item: Item) -> Iterator[Fact]:
    return infrastructure_vips(item.name, item.body)


def _tcp_ports(parent: Object) -> tuple[int, ...]:
    tcp = (entry for entry in sections(parent, "ports") if entry.get("protocol") in (None, "TCP"))
    return tuple(sorted({port for value in each(tcp, "port") if (port := fields.port(value))}))


def _target_pod(entry: Object) -> str | None:
    target = section(entry, "targetRef")
    return text(target, "name") if target.get("kind") == "Pod" else None
