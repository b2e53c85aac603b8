"""The cluster's network as it was configured: where the API is, the ranges, the proxy and the routes."""

from collections.abc import Iterator

from dialtrace.cluster import fields
from dialtrace.cluster.fields import each, section, sections, text, texts
from dialtrace.cluster.ip import canonical, host_and_port, is_on_every_node
from dialtrace.cluster.item import DnsDomain, Fact, Item, PodRange, ServiceRange
from dialtrace.cluster.model import ApiLocation, ProxySettings, Route
from dialtrace.cluster.saved_text import Unreadable
from dialtrace.cluster.vips import CONTROL_PLANE_ENDPOINT, infrastructure_vips
from dialtrace.flows import ports

KUBEADM_CONFIG = "kubeadm-config"
_BALANCE = "haproxy.router.openshift.io/balance"
_HYBRID = ("defaultNetwork", "ovnKubernetesConfig", "hybridOverlayConfig")


def api_locations(url: str | None, origin: str, default_port: int = ports.HTTPS) -> Iterator[ApiLocation]:
    """Nothing for a tunnel or a node-local balancer, which says nothing of where the API is."""
    if found := host_and_port(url or "", default_port):
        host, port = found
        if host != "localhost" and not (canonical(host) and is_on_every_node(host)):
            yield ApiLocation(host, port, origin)


def read_infrastructure(item: Item) -> Iterator[Fact]:
    yield from infrastructure_vips(item.name, item.body)
    for key in ("apiServerInternalURI", "apiServerURL"):
        url = text(section(item.body, "status"), key)
        yield from api_locations(url, f"Infrastructure {item.name} status.{key}")


def read_kubeadm_config(item: Item) -> Iterator[Fact]:
    from dialtrace.cluster.yaml_stream import yaml_documents

    try:
        documents = list(yaml_documents(iter(texts(section(item.body, "data"), "ClusterConfiguration"))))
    except Unreadable:
        item.unreadable.append("ClusterConfiguration")
        return
    for _, body, _ in documents:
        if isinstance(body, dict):
            inner = Item("ClusterConfiguration", item.namespace, item.name, body, item.unreadable)
            yield from read_cluster_configuration(inner)


def read_cluster_configuration(item: Item) -> Iterator[Fact]:
    endpoint = text(item.body, "controlPlaneEndpoint")
    yield from api_locations(endpoint, CONTROL_PLANE_ENDPOINT, ports.API)
    networking = section(item.body, "networking")
    yield from map(DnsDomain, texts(networking, "dnsDomain"))
    for key, kind in (("podSubnet", PodRange), ("serviceSubnet", ServiceRange)):
        yield from map(kind, item.subnets(texts(networking, key), f"ClusterConfiguration networking.{key}"))


def read_service_cidr(item: Item) -> Iterator[Fact]:
    cidrs = texts(section(item.body, "spec"), "cidrs")
    return map(ServiceRange, item.subnets(cidrs, f"ServiceCIDR {item.name} spec.cidrs"))


def read_network(item: Item) -> Iterator[Fact]:
    """OpenShift has two of this name. Only the operator's knows the hybrid overlay."""
    for part in ("status", "spec"):
        settings, origin = section(item.body, part), f"Network {item.name} {part}"
        pods = each(sections(settings, "clusterNetwork"), "cidr")
        yield from map(PodRange, item.subnets(pods, f"{origin}.clusterNetwork"))
        yield from map(
            ServiceRange, item.subnets(texts(settings, "serviceNetwork"), f"{origin}.serviceNetwork")
        )
        for key in _HYBRID:
            settings = section(settings, key)
        hybrid = each(sections(settings, "hybridClusterNetwork"), "cidr")
        yield from map(PodRange, item.subnets(hybrid, f"{origin}.{'.'.join(_HYBRID)}.hybridClusterNetwork"))


def read_proxy(item: Item) -> Iterator[Fact]:
    """The status is what is in force: its noProxy has the cluster's own ranges added."""
    settings = section(item.body, "spec") | section(item.body, "status")
    plain, secure = (_without_credentials(text(settings, key)) for key in ("httpProxy", "httpsProxy"))
    if plain or secure:
        exempt = (entry.strip() for entry in (text(settings, "noProxy") or "").split(","))
        yield ProxySettings(plain, secure, tuple(filter(None, exempt)))


def _without_credentials(url: str | None) -> str | None:
    # A password is not always escaped, so all up to the last `@` goes before the rest is parsed.
    secure = (url or "").lower().startswith("https://")
    found = host_and_port((url or "").rpartition("@")[2], ports.HTTPS if secure else 80)
    if found is None:
        return None
    host, port = found
    return f"{'https' if secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def read_route(item: Item) -> Iterator[Fact]:
    spec = section(item.body, "spec")
    admitted = each(sections(section(item.body, "status"), "ingress"), "host")
    for host in dict.fromkeys(host.lower() for host in texts(spec, "host") + admitted):
        yield Route(
            item.namespace,
            item.name,
            host,
            service=text(section(spec, "to"), "name"),
            balance=text(section(section(item.body, "metadata"), "annotations"), _BALANCE),
            passthrough=fields.folded(text(section(spec, "tls"), "termination")) == "passthrough",
        )
