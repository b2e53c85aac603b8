"""The few facts about a cluster that names and rules need. Addresses are in RFC 5952 form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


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


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Service:
    namespace: str
    name: str
    ips: tuple[str, ...] = ()  # cluster, external and load balancer addresses
    ports: tuple[int, ...] = ()


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Vip:
    address: str
    role: Role | None  # API_VIP or INGRESS_VIP, where that is known
    origin: str  # the YAML field, flag or interface that says so
    declared: bool = True  # False where it only looks like one on a NIC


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
