"""Nodes, Pods and Services with their backends: one object in, the model's facts about it out."""

import json
from collections.abc import Iterator
from sys import intern

from dialtrace.cluster import fields
from dialtrace.cluster.containers import Container, read_container
from dialtrace.cluster.fields import Object, each, of_type, section, sections, text, texts
from dialtrace.cluster.ip import canonical, in_subnet
from dialtrace.cluster.item import EndpointsListed, Fact, Item, PodRange, ServiceRange
from dialtrace.cluster.model import Endpoint, Node, Pod, Role, Service, ServicePort, Subnet
from dialtrace.cluster.vips import kube_vip_vips
from dialtrace.flows import ports

_OVN_SUBNETS = "k8s.ovn.org/node-subnets"
_HYBRID_SUBNET = "k8s.ovn.org/hybrid-overlay-node-subnet"
_CALICO_INTERFACES = ("projectcalico.org/IPv4Address", "projectcalico.org/IPv6Address")
_CONTROL_PLANE_LABELS = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "controlplane")
)
_ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
# An application may well run an etcd or a haproxy of its own, so those two roles are not enough.
_CONTROL_PLANE_ROLES = frozenset(Role) - {Role.ETCD, Role.LOAD_BALANCER}
_HOSTED_LABELS = (
    "hypershift.openshift.io/hosted-control-plane",
    "hypershift.openshift.io/control-plane-component",
)
_OPENSHIFT_CONTROL_PLANE = tuple(
    f"openshift-{part}"
    for part in (
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "etcd",
        "apiserver",
        "oauth-apiserver",
    )
)
_SERVICE_PROXIES = frozenset(
    {"kube-proxy", "kube-router", "cilium-agent", "ovnkube-controller", "ovnkube-node", "sdn"}
)


def read_node(item: Item) -> Iterator[Fact]:
    status = section(item.body, "status")
    labels = section(section(item.body, "metadata"), "labels")
    listed = sections(status, "addresses")
    readiness = fields.condition(status, "Ready")
    ready = fields.holds(readiness)
    reason = ": ".join(texts(readiness, "reason", "message"))
    kubelet = section(section(status, "daemonEndpoints"), "kubeletEndpoint")
    yield Node(
        item.name,
        internal_ips=item.addresses(each(of_type(listed, "InternalIP"), "address")),
        external_ips=item.addresses(each(of_type(listed, "ExternalIP"), "address")),
        pod_subnets=_pod_subnets(item),
        control_plane=any(label in labels for label in _CONTROL_PLANE_LABELS),
        ready=ready,
        kubelet_port=fields.port(text(kubelet, "Port")) or ports.KUBELET,
        zone=next(iter(texts(labels, *_ZONE_LABELS)), None),
        ready_since_us=fields.time_us(readiness, "lastTransitionTime"),
        not_ready_reason=reason if reason and not ready else None,
        unschedulable=fields.truth(text(section(item.body, "spec"), "unschedulable")),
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
        for subnet in item.subnets(values, origin):
            subnets.setdefault(subnet.cidr, subnet)
    # Calico's own allocator ignores podCIDR, which then may well be the machines' network.
    interfaces = [value.partition("/")[0] for value in texts(annotations, *_CALICO_INTERFACES)]
    return tuple(s for s in subnets.values() if not any(in_subnet(ip, s.cidr) for ip in interfaces))


def _ovn_subnets(annotation: str | None) -> list[str]:
    """The default network's only: user-defined networks are isolated, and may overlap anything."""
    try:
        networks = json.loads(annotation or "{}")
    except (ValueError, RecursionError):
        return [annotation or ""]
    return texts(networks, "default") if isinstance(networks, dict) else []


def read_pod(item: Item) -> Iterator[Fact]:
    body = item.body
    metadata, spec, status = section(body, "metadata"), section(body, "spec"), section(body, "status")
    containers = [read_container(container) for container in sections(spec, "containers")]
    by_role = {container.role: container for container in containers if container.role}
    server, agent = by_role.get(Role.KONNECTIVITY_SERVER), by_role.get(Role.KONNECTIVITY_AGENT)
    host = agent.flag("--proxy-server-host") if agent else None
    owners = each(sections(metadata, "ownerReferences"), "kind")
    readiness, node = fields.condition(status, "Ready"), text(spec, "nodeName")
    api_server, host_network = by_role.get(Role.KAS), fields.truth(text(spec, "hostNetwork"))
    yield Pod(
        intern(item.namespace),
        item.name,
        node=node and intern(node),
        ips=item.addresses(each(sections(status, "podIPs"), "ip") + texts(status, "podIP")),
        host_network=host_network,
        phase=text(status, "phase"),
        owner_kind=owners[0] if owners else None,
        deleting=text(metadata, "deletionTimestamp") is not None,
        roles=tuple(role for role in Role if role in by_role) if by_role else (),
        server_count=fields.number(server.flag("--server-count")) if server else None,
        proxy_host=canonical(host) or host.lower() if host and "$" not in host else None,
        proxy_port=fields.port(agent.flag("--proxy-server-port")) if agent else None,
        sync_forever=agent is not None and agent.switch("--sync-forever"),
        host_ips=item.addresses(each(sections(status, "hostIPs"), "ip") + texts(status, "hostIP")),
        ready=fields.holds(readiness),
        ready_since_us=fields.time_us(readiness, "lastTransitionTime"),
        created_us=fields.time_us(metadata, "creationTimestamp"),
        ports=tuple(sorted({port for container in containers for port in _listening(container.spec)})),
        control_plane=_is_control_plane(item, set(by_role)),
        service_proxy=any(text(container.spec, "name") in _SERVICE_PROXIES for container in containers),
        advertise_address=canonical(api_server.flag("--advertise-address") or "") if api_server else None,
    )
    for container in containers:
        if container.is_kube_vip:
            yield from kube_vip_vips(f"{item.namespace}/{item.name}", container)
    if host_network:  # a hosted control plane's ranges are its guest's
        yield from _ranges_in_flags(item, by_role)


def _listening(container: Object) -> Iterator[int]:
    declared = each(_tcp(container), "containerPort")
    for key in ("readinessProbe", "livenessProbe", "startupProbe"):
        if probe := section(container, key):
            declared += each((section(probe, way) for way in ("httpGet", "tcpSocket", "grpc")), "port")
    return (port for value in declared if (port := fields.port(value)))


def _is_control_plane(item: Item, roles: set[Role]) -> bool:
    labels = section(section(item.body, "metadata"), "labels")
    return (
        not roles.isdisjoint(_CONTROL_PLANE_ROLES)
        or (item.namespace == "kube-system" and (Role.ETCD in roles or labels.get("tier") == "control-plane"))
        or item.namespace.startswith(_OPENSHIFT_CONTROL_PLANE)
        or not labels.keys().isdisjoint(_HOSTED_LABELS)
    )


def _ranges_in_flags(item: Item, by_role: dict[Role, Container]) -> Iterator[Fact]:
    for role, flag, kind in (
        (Role.KAS, "--service-cluster-ip-range", ServiceRange),
        (Role.CONTROLLER_MANAGER, "--cluster-cidr", PodRange),
    ):
        if role in by_role and (value := by_role[role].flag(flag)) and "$" not in value:
            yield from map(kind, item.subnets([value], f"Pod {item.namespace}/{item.name} {flag}"))


def read_service(item: Item) -> Iterator[Fact]:
    spec = section(item.body, "spec")
    balancers = sections(section(section(item.body, "status"), "loadBalancer"), "ingress")
    cluster_ips = item.addresses(texts(spec, "clusterIPs", "clusterIP"))
    outside = item.addresses(texts(spec, "externalIPs") + each(balancers, "ip"))
    yield Service(
        item.namespace,
        item.name,
        ips=tuple(dict.fromkeys(cluster_ips + outside)),
        ports=_numbers(_named_ports(spec)),
        type=text(spec, "type") or "ClusterIP",
        cluster_ips=cluster_ips,
        port_map=tuple(
            ServicePort(
                port,
                target_port=fields.port(text(entry, "targetPort") or str(port)),
                node_port=fields.port(text(entry, "nodePort")),
                name=text(entry, "name") or "",
            )
            for entry in _tcp(spec)
            if (port := fields.port(text(entry, "port")))
        ),
    )


def read_endpoints(item: Item) -> Iterator[Fact]:
    yield EndpointsListed(item.namespace, item.name)
    for subset in sections(item.body, "subsets"):
        named = _named_ports(subset)
        served = _numbers(named)
        for key, ready in (("addresses", True), ("notReadyAddresses", False)):
            origin = f"Endpoints {item.namespace}/{item.name} subsets[].{key}"
            for entry in sections(subset, key):
                node, pod = text(entry, "nodeName"), _target_pod(entry)
                for address in item.addresses(texts(entry, "ip")):
                    yield Endpoint(
                        item.namespace, item.name, address, served, ready, node, pod, origin, named
                    )


def read_endpoint_slice(item: Item) -> Iterator[Fact]:
    if item.body.get("addressType") == "FQDN":
        return
    labels = section(section(item.body, "metadata"), "labels")
    service = text(labels, "kubernetes.io/service-name") or item.name
    origin = f"EndpointSlice {item.namespace}/{item.name} endpoints[].addresses"
    named = _named_ports(item.body)
    served = _numbers(named)
    yield EndpointsListed(item.namespace, service)
    for entry in sections(item.body, "endpoints"):
        # The API says to read an unknown readiness as ready.
        ready = fields.truth(text(section(entry, "conditions"), "ready") or "true")
        ending = fields.truth(text(section(entry, "conditions"), "terminating"))
        node, pod = text(entry, "nodeName"), _target_pod(entry)
        for address in item.addresses(texts(entry, "addresses")):
            yield Endpoint(item.namespace, service, address, served, ready, node, pod, origin, named, ending)


def _tcp(parent: Object) -> list[Object]:
    return [entry for entry in sections(parent, "ports") if entry.get("protocol") in (None, "TCP")]


def _named_ports(parent: Object) -> tuple[tuple[str, int], ...]:
    numbered = ((text(entry, "name") or "", fields.port(text(entry, "port"))) for entry in _tcp(parent))
    return tuple(sorted({(name, port) for name, port in numbered if port}))


def _numbers(named: tuple[tuple[str, int], ...]) -> tuple[int, ...]:
    return tuple(sorted({port for _, port in named}))


def _target_pod(entry: Object) -> str | None:
    target = section(entry, "targetRef")
    return text(target, "name") if target.get("kind") == "Pod" else None
