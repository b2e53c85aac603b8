"""What each end of a connection is. Roles are small integers here, and strings only in the result."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.column_map import Column, ColumnMap, first, unless, where
from dialtrace.cluster.model import Cluster, Role
from dialtrace.cluster.owners import Owners
from dialtrace.cluster.services import is_konnectivity_server
from dialtrace.flows import ports
from dialtrace.flows.masks import any_of

ROLE_OF_PORT: Mapping[int, Role] = {
    ports.API: Role.KAS,
    ports.KUBELET: Role.KUBELET,
    8090: Role.KONNECTIVITY_SERVER,
    9345: Role.SUPERVISOR,
    10257: Role.CONTROLLER_MANAGER,
    10259: Role.SCHEDULER,
    22623: Role.MACHINE_CONFIG_SERVER,
    **dict.fromkeys(ports.ETCD, Role.ETCD),
    **dict.fromkeys(ports.KONNECTIVITY_AGENT, Role.KONNECTIVITY_SERVER),
    **dict.fromkeys(ports.API_BALANCERS, Role.LOAD_BALANCER),
}
# The kernel cuts names at 15 bytes. `hyperkube` and `k3s-server` are several things at once.
ROLE_OF_COMM: Mapping[str, Role] = {
    "kube-apiserver": Role.KAS,
    "kubelet": Role.KUBELET,
    "etcd": Role.ETCD,
    "proxy-agent": Role.KONNECTIVITY_AGENT,
    "konnectivity-ag": Role.KONNECTIVITY_AGENT,
    "proxy-server": Role.KONNECTIVITY_SERVER,
    "konnectivity-se": Role.KONNECTIVITY_SERVER,
    "kube-controller": Role.CONTROLLER_MANAGER,
    "kube-scheduler": Role.SCHEDULER,
    "haproxy": Role.LOAD_BALANCER,
}
# A live trace names pods with no API server, and these names are the same in every distribution.
_ROLE_OF_POD_PREFIX = {"konnectivity-agent-": Role.KONNECTIVITY_AGENT, "kube-apiserver-": Role.KAS}
_SOLE_CLIENT_OF_PORT = {2379: Role.KAS, 2380: Role.ETCD, 8090: Role.KAS}
_KONNECTIVITY_SNI_PREFIX = "konnectivity"
_KUBERNETES_SNI_PREFIX = "kubernetes.default"
# On these the port says more than the address does: a kubelet reached at a VIP is still a kubelet.
_SPECIFIC_PORTS = sorted({ports.KUBELET} | ports.ETCD | ports.KONNECTIVITY_AGENT)

_CODES = {role: code for code, role in enumerate(Role)}
_NAMES = pa.array([role.value for role in Role])
_PORT = pa.int32()


def _roles(mapping: Mapping[Any, Role], keys: pa.DataType | None = None) -> ColumnMap:
    return ColumnMap({key: _CODES[role] for key, role in mapping.items()}, pa.int8(), keys)


def _role(role: Role) -> pa.Scalar:
    return pa.scalar(_CODES[role], pa.int8())


def _among(column: Column, values: list[Any]) -> Column:
    return None if column is None else pc.is_in(column, value_set=pa.array(values, column.type))


def _starts(column: Column, prefix: str) -> Column:
    return None if column is None else pc.starts_with(column, prefix)


class _ByPort:
    """Roles that hold for a name or address on one port only."""

    def __init__(self, roles: Mapping[tuple[str, int], Role]) -> None:
        grouped: defaultdict[int, dict[str, Role]] = defaultdict(dict)
        for (host, port), role in roles.items():
            grouped[port][host] = role
        self._lookups = {port: _roles(hosts) for port, hosts in grouped.items()}

    def __call__(self, hosts: Column, server_ports: Column) -> Column:
        if hosts is None or server_ports is None:
            return None
        masks = (
            (pc.equal(server_ports, pa.scalar(port, _PORT)), look) for port, look in self._lookups.items()
        )
        return first(*(where(mask, look(hosts)) for mask, look in masks if pc.any(mask).as_py()))


class Roles:
    def __init__(self, cluster: Cluster, owners: Owners) -> None:
        self._by_port = _roles(ROLE_OF_PORT, _PORT)
        self._by_comm = _roles(ROLE_OF_COMM)
        self._sole_client = _roles(_SOLE_CLIENT_OF_PORT, _PORT)
        self._listeners = _ByPort(_listeners(cluster, owners))
        self._host_clients = _ByPort(_host_clients(cluster, owners))
        self._fronts = _roles(
            {address: vip.role for address, vip in owners.vips.items() if vip.role}
            | dict.fromkeys(owners.services, Role.SERVICE)
        )
        self._parts = ColumnMap(_parts_by_address(cluster, owners), pa.int32())
        self._knows_masters = bool(_api_servers(cluster, owners)) and any(
            n.control_plane for n in cluster.nodes
        )
        self._pods = _roles({f"{p.namespace}/{p.name}": p.roles[0] for p in owners.running if p.roles})

    def of(self, column: Callable[[str], Column], namespace: Column, pod: Column) -> tuple[Column, Column]:
        """`client_role` and `server_role`, or None for one that has nothing new.

        Each end gets a guess, which needs no context, and the best that the context allows.
        """
        port, sni, comm = column("server_port"), column("sni"), column("comm")
        by_port = self._by_port(port)
        name = first(sni, column("server_name"))
        by_sni = where(_starts(name, _KONNECTIVITY_SNI_PREFIX), _role(Role.KONNECTIVITY_SERVER))
        by_process = self._by_comm(column("server_comm"))
        server = server_guess = first(
            by_sni,
            by_process,
            by_port,
            where(_starts(sni, _KUBERNETES_SNI_PREFIX), _role(Role.KAS)),
            self._by_port(column("backend_port")),
        )
        by_comm, sole_client = self._by_comm(comm), self._sole_client(port)
        client = client_guess = first(by_comm, unless(comm, first(_agents(by_sni, by_port), sole_client)))

        address = column("server_ip")
        listener = first(self._listeners(sni, port), self._listeners(address, port))
        implied = self._unless_contradicted(server_guess, column, address)
        if (front := self._fronts(address)) is not None:
            front = first(where(_among(port, _SPECIFIC_PORTS), implied), front)
        if listener is not None or front is not None or implied is not server_guess:
            server = first(by_sni, listener, front, by_process, implied)

        on_host = self._host_clients(column("client_ip"), port)
        if listener is not None or on_host is not None or pod is not None:
            # A process name that we do not know still rules out what the port implies.
            by_name = (where(_starts(pod, start), _role(role)) for start, role in _ROLE_OF_POD_PREFIX.items())
            implied = first(
                *by_name, on_host, _agents(first(by_sni, listener), by_port), unless(pod, sole_client)
            )
            client = first(by_comm, self._of_pods(namespace, pod), unless(comm, implied))
        return (
            _improved(column("client_role"), client_guess, client),
            _improved(column("server_role"), server_guess, server),
        )

    def _unless_contradicted(self, guess: Column, column: Callable[[str], Column], address: Column) -> Column:
        """A port gives a role only until the payload or the context says otherwise."""
        if guess is None:
            return None
        wrong = []
        if (protocol := column("protocol")) is not None:
            tunnels = pc.equal(guess, _role(Role.KONNECTIVITY_SERVER))
            wrong.append(pc.and_(tunnels, pc.equal(protocol, "http")))
        if (parts := self._parts(first(column("backend_ip"), address))) is not None:
            bit = pc.shift_left(pa.scalar(1, pa.int32()), guess.cast(pa.int32()))
            wrong.append(pc.equal(pc.bit_wise_and(parts, bit), 0))
        if self._knows_masters and address is not None:
            # Whatever else serves the API's port is a balancer, or an address that is no longer in use.
            stranger = pc.is_null(parts) if parts is not None else pc.is_valid(address)
            remote = pc.invert(pc.or_(pc.starts_with(address, "127."), pc.equal(address, "::1")))
            wrong.append(pc.and_(pc.and_(stranger, remote), pc.equal(guess, _role(Role.KAS))))
        mask = any_of(*wrong) if wrong else None
        return guess if mask is None or not pc.any(mask).as_py() else pc.if_else(mask, None, guess)

    def _of_pods(self, namespace: Column, pod: Column) -> Column:
        if namespace is None or pod is None or not self._pods:
            return None
        return self._pods(pc.binary_join_element_wise(namespace, pod, "/"))


def _agents(server: Column, by_port: Column) -> Column:
    """Only agents dial the servers' route. On a server's own port the client may be the router."""
    if server is None:
        return None
    tunnels = pc.equal(server, _role(Role.KONNECTIVITY_SERVER))
    return unless(by_port, where(tunnels, _role(Role.KONNECTIVITY_AGENT)))


def _improved(recorded: Column, guess: Column, best: Column) -> Column:
    """Keep a role that a file already has, unless it is just the guess."""
    if best is guess and (best is None or (recorded is not None and not recorded.null_count)):
        return None
    better = pa.scalar(None, pa.string()) if best is None else _NAMES.take(best)
    if recorded is None:
        return None if best is None else better
    if guess is None or best is guess:
        return pc.coalesce(recorded, better)
    guessed = pc.fill_null(pc.equal(recorded, _NAMES.take(guess)), False)
    return pc.if_else(guessed, better, pc.coalesce(recorded, better))


def _api_servers(cluster: Cluster, owners: Owners) -> list[tuple[str, tuple[int, ...]]]:
    return [
        (endpoint.address, endpoint.ports)
        for endpoint in cluster.endpoints
        if (endpoint.namespace, endpoint.service) == ("default", "kubernetes")
        and endpoint.address not in owners.vips
        and endpoint.address not in owners.services
    ]


def _parts_by_address(cluster: Cluster, owners: Owners) -> dict[str, int]:
    """For each address whose holder is known, a bit for each role that it could play."""

    def bits(roles: Iterable[Role]) -> int:
        return sum(1 << _CODES[role] for role in set(roles))

    anything = bits(Role)
    # A control-plane pod has sidecars and guards that its containers' names do not give away.
    but_a_kubelet = anything & ~bits([Role.KUBELET])
    found = {a: but_a_kubelet if pod.control_plane else bits(pod.roles) for a, pod in owners.pods.items()}
    behind: dict[tuple[str, str], int] = {}
    for endpoint in cluster.endpoints:
        key = (endpoint.namespace, endpoint.service)
        if is_konnectivity_server(endpoint.service) and endpoint.address in found:
            found[endpoint.address] |= bits([Role.KONNECTIVITY_SERVER])
        parts = found.get(endpoint.address, but_a_kubelet)
        behind[key] = behind.get(key, 0) | parts
    for address, service in owners.services.items():
        found[address] = behind.get((service.namespace, service.name), but_a_kubelet)
    found |= dict.fromkeys([*owners.hosts, *owners.vips], anything)
    if masters := {node.name for node in cluster.nodes if node.control_plane}:
        masters.update(
            pod.node or ""
            for pod in owners.running
            if pod.control_plane and pod.host_network and Role.KAS in pod.roles
        )
        found |= {a: anything & ~bits([Role.KAS]) for a, node in owners.hosts.items() if node not in masters}
    return found | dict.fromkeys((address for address, _ in _api_servers(cluster, owners)), anything)


def _listeners(cluster: Cluster, owners: Owners) -> dict[tuple[str, int], Role]:
    """Servers that the context puts on a port that does not give them away."""
    found = {
        (address, port): Role.KAS for address, served in _api_servers(cluster, owners) for port in served
    }
    for node in cluster.nodes:
        if node.kubelet_port != ports.KUBELET:
            found.update({(address, node.kubelet_port): Role.KUBELET for address in node.internal_ips})
    for address, vip in owners.vips.items():
        if vip.role is None:
            found.update({(address, port): Role.API_VIP for port in (ports.API, 22623)})
            found.update({(address, port): Role.INGRESS_VIP for port in (80, ports.HTTPS)})
    for pod in owners.running:
        if pod.proxy_host and pod.proxy_port:
            found[pod.proxy_host, pod.proxy_port] = Role.KONNECTIVITY_SERVER
    return found


def _host_clients(cluster: Cluster, owners: Owners) -> dict[tuple[str, int], Role]:
    """Who on a node dials a port, where the node runs something that exists to dial it."""
    found = {(address, ports.KUBELET): Role.KAS for address, _ in _api_servers(cluster, owners)}
    for pod in owners.running:
        if pod.host_network and Role.KAS in pod.roles:
            found.update({(address, ports.KUBELET): Role.KAS for address in pod.ips})
        if pod.host_network and Role.KONNECTIVITY_AGENT in pod.roles:
            # In a hosted cluster it is the agent that carries the API server's calls to the kubelets.
            for port in (ports.KUBELET, *ports.KONNECTIVITY_AGENT):
                for address in pod.ips:
                    found.setdefault((address, port), Role.KONNECTIVITY_AGENT)
    return found
