"""The control-plane ports that only the cluster's own objects can tell."""

from dialtrace.cluster.ip import host_and_port
from dialtrace.cluster.model import Cluster, Role
from dialtrace.cluster.services import ServiceIndex, is_konnectivity_server
from dialtrace.flows.ports import HTTPS

_PUBLISHED_ROLES = frozenset({Role.KAS, Role.KONNECTIVITY_SERVER, Role.ETCD})
_HOSTED_SERVICES = ("kube-apiserver", "ignition-server", "oauth-openshift")  # as HyperShift names them


def traced_ports(cluster: Cluster) -> frozenset[int]:
    """To add to `flows.ports.CONTROL_PLANE`. A Service counts on both sides of its translation."""
    found = {place.port for place in cluster.api_locations}
    found |= {node.kubelet_port for node in cluster.nodes}
    found |= {pod.proxy_port for pod in cluster.pods if pod.proxy_port}
    found |= {hook.port for hook in cluster.webhooks}
    if cluster.proxy:
        urls = filter(None, (cluster.proxy.http_proxy, cluster.proxy.https_proxy))
        found |= {place[1] for url in urls if (place := host_and_port(url, HTTPS))}

    called = {("default", "kubernetes", HTTPS)}
    called |= {(h.namespace, h.service, h.port) for h in cluster.webhooks if h.namespace and h.service}
    called |= {(api.namespace, api.service, api.port) for api in cluster.api_services}
    servers = {
        (p.namespace, p.name) for p in cluster.pods if p.control_plane and _PUBLISHED_ROLES & {*p.roles}
    }
    published = {(e.namespace, e.service) for e in cluster.endpoints if (e.namespace, e.pod) in servers}
    for service in cluster.services:
        named = service.name.startswith(_HOSTED_SERVICES) or is_konnectivity_server(service.name)
        publishes = named or (service.namespace, service.name) in published
        for entry in service.port_map:
            key = (service.namespace, service.name, entry.port)
            if key in called or (publishes and "metrics" not in entry.name):
                called.add(key)
                found |= {port for port in (entry.target_port, entry.node_port) if port}
    index = ServiceIndex(cluster)
    for namespace, name, port in called:
        found |= {port, *(served for _, served in index.backends(namespace, name, port))}
    return frozenset(found)
