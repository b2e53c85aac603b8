"""The few facts about a cluster that names and rules need. Addresses are in RFC 5952 form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from dialtrace.cluster.ip import canonical

# Where distributions keep the cluster's own parts, its network and its DNS among them.
_SYSTEM_NAMESPACES = frozenset(
    {"kube-system", "kube-flannel", "calico-system", "calico-apiserver", "tigera-operator", "hypershift"}
)


class Role(StrEnum):
    """Values of `client_role` and `server_role`."""

    KAS = "kas"
    KUBELET = "kubelet"
    ETCD = "etcd"
    KONNECTIVITY_AGENT = "konnectivity-agent"
    KONNECTIVITY_SERVER = "konnectivity-server"
    API_VIP = "api-vip"
    INGRESS_VIP = "ingress-vip"
    SERVICE = "service"
    LOAD_BALANCER = "load-balancer"
    CONTROLLER_MANAGER = "controller-manager"
    SCHEDULER = "scheduler"
    MACHINE_CONFIG_SERVER = "machine-config-server"
    SUPERVISOR = "supervisor"


@dataclass(frozen=True)
class Subnet:
    cidr: str
    origin: str  # the YAML field or annotation that declares it


@dataclass(frozen=True)
class Node:
    name: str
    internal_ips: tuple[str, ...] = ()
    external_ips: tuple[str, ...] = ()
    pod_subnets: tuple[Subnet, ...] = ()
    control_plane: bool = False
    ready: bool | None = None
    kubelet_port: int = 10250
    zone: str | None = None
    ready_since_us: int | None = None  # when `ready` took its present value, true or false
    not_ready_reason: str | None = None  # the Ready condition's reason and message
    unschedulable: bool = False


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    node: str | None = None
    ips: tuple[str, ...] = ()
    host_network: bool = False
    phase: str | None = None
    owner_kind: str | None = None
    deleting: bool = False
    roles: tuple[Role, ...] = ()
    server_count: int | None = None  # a konnectivity server's --server-count
    proxy_host: str | None = None  # a konnectivity agent's --proxy-server-host
    proxy_port: int | None = None
    sync_forever: bool = False
    host_ips: tuple[str, ...] = ()  # its node's, which matters where that Node was not given
    ready: bool | None = None
    ready_since_us: int | None = None  # when `ready` took its present value, true or false
    created_us: int | None = None
    ports: tuple[int, ...] = ()  # its containers' TCP ports, and those of their probes
    control_plane: bool = False  # an API server, its etcd, or one of their controllers, hosted or not
    service_proxy: bool = False  # it translates Services on its node: kube-proxy, or what replaces it
    advertise_address: str | None = None  # an API server's --advertise-address


@dataclass(frozen=True, slots=True)
class ServicePort:
    port: int
    target_port: int | None = None  # None where the target is a name; the Endpoints then have the number
    node_port: int | None = None
    name: str = ""


@dataclass(frozen=True)
class Service:
    namespace: str
    name: str
    ips: tuple[str, ...] = ()  # cluster, external and load balancer addresses
    ports: tuple[int, ...] = ()
    type: str = "ClusterIP"  # or NodePort, LoadBalancer, ExternalName
    cluster_ips: tuple[str, ...] = ()  # none for a headless Service
    port_map: tuple[ServicePort, ...] = ()


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One address behind a Service, from an Endpoints object or an EndpointSlice."""

    namespace: str
    service: str
    address: str
    ports: tuple[int, ...] = ()
    ready: bool = True
    node: str | None = None
    pod: str | None = None
    origin: str = ""  # such as "Endpoints default/kubernetes subsets[].addresses"
    port_names: tuple[tuple[str, int], ...] = ()  # each of `ports` under its ServicePort's name
    terminating: bool = False


@dataclass(frozen=True)
class Webhook:
    """An admission webhook, behind a Service or at a URL."""

    configuration: str
    name: str
    namespace: str | None = None
    service: str | None = None
    host: str | None = None  # a URL's name or address, where there is no Service
    port: int = 443  # the Service's, or the URL's
    failure_policy: str = "Fail"  # or Ignore
    blocks: str = ""  # the requests that it is asked about, such as "creating or updating deployments"
    kind: str = "ValidatingWebhookConfiguration"
    timeout_s: int = 10


@dataclass(frozen=True)
class ApiService:
    """An aggregated API. Those that kube-apiserver serves itself are not kept."""

    name: str
    namespace: str
    service: str
    port: int = 443
    available: bool | None = None
    reason: str | None = None  # such as MissingEndpoints or FailedDiscoveryCheck
    message: str | None = None
    since_us: int | None = None  # when `available` took its present value


@dataclass(frozen=True)
class ApiLocation:
    """Where clients are told to find the API."""

    host: str  # a lower-case name, or an address
    port: int
    origin: str


@dataclass(frozen=True)
class Route:
    namespace: str
    name: str
    host: str
    service: str | None = None
    balance: str | None = None  # haproxy.router.openshift.io/balance; unset, passthrough goes by source
    passthrough: bool = False


@dataclass(frozen=True)
class ProxySettings:
    """OpenShift's cluster-wide proxy. Each proxy is `scheme://host:port`, without its credentials."""

    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vip:
    address: str
    role: Role | None  # API_VIP or INGRESS_VIP, where that is known
    origin: str  # the YAML field, flag or interface that says so
    declared: bool = True  # False where it only looks like one on a NIC


# Among a HostAddress's flags, beside those that `ip addr` prints.
BRIEF = "brief"  # from `ip -br`, so its true flags and label are unknown
KEEPALIVED = "keepalived"  # the kernel's record of who added it


@dataclass(frozen=True)
class HostAddress:
    address: str
    prefix_length: int
    interface: str
    flags: frozenset[str] = frozenset()
    label: str | None = None
    mac: str | None = None


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...] = ()
    pods: tuple[Pod, ...] = ()
    services: tuple[Service, ...] = ()
    endpoints: tuple[Endpoint, ...] = ()
    vips: tuple[Vip, ...] = ()
    host_addresses: tuple[HostAddress, ...] = ()
    node: str | None = None  # where the trace was taken: --node, or the Node with the host's addresses
    server_count: int | None = None  # --server-count
    kinds: Mapping[str, int] = field(default_factory=dict)  # how many objects of each known kind were read
    # (namespace, name) of each Service whose Endpoints or EndpointSlices were read, even empty ones
    endpoints_listed: frozenset[tuple[str, str]] = frozenset()
    webhooks: tuple[Webhook, ...] = ()
    api_services: tuple[ApiService, ...] = ()
    api_locations: tuple[ApiLocation, ...] = ()
    service_subnets: tuple[Subnet, ...] = ()
    pod_subnets: tuple[Subnet, ...] = ()  # the whole cluster's; each Node has its own share
    dns_domain: str = "cluster.local"
    proxy: ProxySettings | None = None
    routes: tuple[Route, ...] = ()
    incomplete: tuple[str, ...] = ()  # a sentence for each listing that was cut short

    @property
    def api_names(self) -> tuple[str, ...]:
        hosts = (place.host for place in self.api_locations)
        return tuple(dict.fromkeys(host for host in hosts if canonical(host) is None))

    @property
    def api_addresses(self) -> tuple[str, ...]:
        """Those that stand in place of a name. The VIPs and the API servers' own are not among them."""
        return tuple(dict.fromkeys(place.host for place in self.api_locations if canonical(place.host)))

    def is_system_namespace(self, namespace: str) -> bool:
        """Whether it holds parts of the cluster, or a hosted control plane, and not applications."""
        return (
            namespace in _SYSTEM_NAMESPACES
            or namespace.startswith("openshift-")
            or namespace in self._control_plane_namespaces
        )

    @cached_property
    def _control_plane_namespaces(self) -> frozenset[str]:
        return frozenset(pod.namespace for pod in self.pods if pod.control_plane) - {"default"}
