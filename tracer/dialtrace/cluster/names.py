"""Put names and roles on flow rows, and on single addresses."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.column_map import Column, ColumnMap, first, known, unless
from dialtrace.cluster.model import Cluster, Pod, Role, Service
from dialtrace.cluster.owners import Owners
from dialtrace.cluster.roles import Roles
from dialtrace.flows.schema import with_columns

_TITLES: dict[str, str] = {
    Role.KAS: "kube-apiserver",
    Role.KONNECTIVITY_AGENT: "konnectivity agent",
    Role.KONNECTIVITY_SERVER: "konnectivity server",
    Role.API_VIP: "API VIP",
    Role.INGRESS_VIP: "ingress VIP",
    Role.SERVICE: "Service",
    Role.LOAD_BALANCER: "load balancer",
    Role.CONTROLLER_MANAGER: "kube-controller-manager",
    Role.SCHEDULER: "kube-scheduler",
    Role.MACHINE_CONFIG_SERVER: "machine config server",
    Role.SUPERVISOR: "RKE2 supervisor",
}
# What `Names.apply` fills in, and all that it reads.
NAMED_COLUMNS = ("namespace", "pod", "client_role", "server_role", "client_node", "server_node", "node")
NAMING_COLUMNS = (
    *("client_ip", "server_ip", "server_port", "backend_ip", "backend_port", "sni", "comm", "server_comm"),
    *("server_name", "protocol"),
    *NAMED_COLUMNS,
)
# Enough for every pod of the largest supported cluster (150,000), in about 30 MB.
_REMEMBERED_ADDRESSES = 1 << 18


def role_title(role: str) -> str:
    """A role as it reads in a sentence."""
    return _TITLES.get(role, str(role))


class Names:
    def __init__(self, cluster: Cluster) -> None:
        self._node = cluster.node
        self._owners = owners = Owners(cluster)
        self._roles = Roles(cluster, owners)
        self._namespaces = ColumnMap(
            {address: pod.namespace for address, pod in owners.pods.items()}, pa.string()
        )
        self._pods = ColumnMap({address: pod.name for address, pod in owners.pods.items()}, pa.string())
        self._knows_nodes = bool(owners.nodes) or owners.has_subnets
        self._zones: dict[str | None, str] = {node.name: node.zone for node in cluster.nodes if node.zone}
        self._node_of = lru_cache(_REMEMBERED_ADDRESSES)(owners.node_of)

    def of(self, address: str) -> str | None:
        """Such as `worker-3`, `ns/pod`, `API VIP` or `Service ns/name`. Not yet made printable."""
        if vip := self._owners.vips.get(address):
            return role_title(vip.role) if vip.role else "VIP"
        if pod := self.pod_at(address):
            return f"{pod.namespace}/{pod.name}"
        if service := self._owners.services.get(address):
            return f"Service {service.namespace}/{service.name}"
        return self._owners.hosts.get(address)

    def node_of(self, address: str) -> str | None:
        """The node that has the address, or runs the pod that has it. A VIP is on none."""
        return self._node_of(address)

    def pod_at(self, address: str) -> Pod | None:
        """The running pod with this address to itself: never one on the host's network."""
        return self._owners.pods.get(address)

    def service_at(self, address: str) -> Service | None:
        return self._owners.services.get(address)

    def host_at(self, address: str) -> str | None:
        """The node whose own address it is."""
        return self._owners.hosts.get(address)

    def zone_of(self, address: str) -> str | None:
        return self._zones.get(self._node_of(address)) if self._zones else None

    def apply(self, table: pa.Table, observed_at: str | None = None) -> pa.Table:
        """Fill in the naming columns that the table has, from whichever other columns it has."""
        if not table.num_rows:
            return table
        present = set(table.column_names)

        def column(name: str) -> Column:
            return known(table[name]) if name in present else None

        client, traced_pod = column("client_ip"), column("pod")
        namespace = first(column("namespace"), unless(traced_pod, self._namespaces(client)))
        pod = first(traced_pod, self._pods(client))
        client_role, server_role = self._roles.of(column, namespace, pod)
        found = {"namespace": namespace, "pod": pod, "client_role": client_role, "server_role": server_role}
        if self._knows_nodes and "client_node" in present:
            found["client_node"] = first(column("client_node"), self._nodes(client))
        if self._knows_nodes and "server_node" in present:
            behind, dialled = self._nodes(column("backend_ip")), self._nodes(column("server_ip"))
            found["server_node"] = first(column("server_node"), behind, dialled)
        if "node" in present and (node := observed_at or self._node):
            found["node"] = _filled(table["node"], node)
        return with_columns(table, **{k: v for k, v in found.items() if v is not None and k in present})

    def _nodes(self, addresses: Column) -> Column:
        if addresses is None:
            return None
        distinct = pc.unique(addresses).drop_null()
        nodes = pa.array([self._node_of(address) for address in distinct.to_pylist()], pa.string())
        return nodes.take(pc.index_in(addresses, value_set=distinct))


def _filled(column: pa.ChunkedArray, value: str) -> Column:
    if column.null_count == len(column):
        return pa.repeat(pa.scalar(value, pa.string()), len(column))
    return pc.fill_null(column, value)
