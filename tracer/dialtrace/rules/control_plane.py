"""Which connections are the control plane's. With no cluster context, all of them are taken to be."""

from dialtrace.cluster.ip import in_subnet
from dialtrace.cluster.model import Pod, Role
from dialtrace.cluster.traced_ports import traced_ports
from dialtrace.flows import ports
from dialtrace.flows.tick import Source
from dialtrace.rules.api_names import api_name
from dialtrace.rules.case import Case, Server, final_destination, is_loopback, once_per_case
from dialtrace.rules.extensions import extension_at
from dialtrace.rules.lookalikes import fallbacks
from dialtrace.rules.presence import is_cluster_ip, is_gone, is_pod_address
from dialtrace.rules.rollups import Rollup

# HTTPS could be anything.
_OWN_PORTS = ports.CONTROL_PLANE - {ports.HTTPS}
_MASTERS_PORTS = {ports.API, *ports.ETCD, 10257, 10259, 22623}
_SERVICE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_SERVERS = frozenset(Role) - {Role.SERVICE}
# A balancer may serve applications too, and a kubelet probes them.
_CALLERS = (Role.KAS, Role.KONNECTIVITY_AGENT, Role.ETCD, Role.CONTROLLER_MANAGER, Role.SCHEDULER)


@once_per_case
def _masters(case: Case) -> set[str]:
    hosting = {
        pod.node for pod in case.cluster.pods if pod.host_network and Role.KAS in pod.roles and pod.node
    }
    return hosting | {node.name for node in case.cluster.nodes if node.control_plane}


@once_per_case
def _api_addresses(case: Case) -> set[tuple[str, int | None]]:
    """With the port, where only that one is the API's."""
    cluster, api = case.cluster, ("default", "kubernetes")
    return {
        *((vip.address, None) for vip in cluster.vips),
        *((ip, None) for each in cluster.services if (each.namespace, each.name) == api for ip in each.ips),
        *(
            (e.address, port)
            for e in cluster.endpoints
            if (e.namespace, e.service) == api
            for port in e.ports
        ),
        *((place.host, place.port) for place in cluster.api_locations),
    }


@once_per_case
def _backing_pods(case: Case) -> dict[tuple[str, str], list[Pod]]:
    found: dict[tuple[str, str], list[Pod]] = {}
    for endpoint in case.cluster.endpoints:
        if pod := case.names.pod_at(endpoint.address):
            found.setdefault((endpoint.namespace, endpoint.service), []).append(pod)
    return found


def may_be_api_server(case: Case, rollup: Rollup) -> bool:
    """Whether its client is, or could be, an API server or the agent that dials for one."""
    if rollup.client_role or rollup.comm or rollup.pod:
        return rollup.client_role in (Role.KAS, Role.KONNECTIVITY_AGENT) or rollup.comm in (
            "hyperkube",
            "k3s-server",
            "k3s",
            "kubelite",
        )
    # From a pod's own node it is as likely the kubelet's probe.
    return rollup.client_node in _masters(case) and rollup.client_node != rollup.server_node


def _is_application(case: Case, rollup: Rollup) -> bool:
    if rollup.client_role in _CALLERS or not rollup.namespace:
        return False
    return not case.cluster.is_system_namespace(rollup.namespace)


def _serves_as_control_plane(pod: Pod, port: int) -> bool:
    # An application may run an etcd or a haproxy of its own, but so does a hosted control plane.
    return pod.control_plane or (Role.ETCD in pod.roles and port in ports.ETCD)


def _to_pod(case: Case, rollup: Rollup) -> bool:
    address, port = rollup.server_ip, rollup.server_port
    if is_gone(case, address):
        return False
    pod = case.names.pod_at(address)
    if pod and pod.ready is False and rollup.client_node == pod.node and not rollup.pod:
        return False  # the kubelet's probes of one that is starting
    if pod is None and rollup.server_role in _SERVERS:
        return True
    if pod and _serves_as_control_plane(pod, port):
        return True
    if extension_at(case, address, port):
        here = rollup.client_node == rollup.server_node and rollup.client_node not in _masters(case)
        return not (
            _is_application(case, rollup) or rollup.client_role == Role.KUBELET or (here and not rollup.pod)
        )
    return may_be_api_server(case, rollup) and (pod is None or pod.ready is not False)


def _to_service(case: Case, rollup: Rollup, key: tuple[str, str]) -> bool:
    port = final_destination(rollup)[1]
    if extension_at(case, rollup.server_ip, rollup.server_port):
        return True
    if pods := _backing_pods(case).get(key):
        return any(_serves_as_control_plane(pod, port) for pod in pods) or rollup.client_role == Role.KAS
    return rollup.server_role in _SERVERS or rollup.client_role == Role.KAS or port == ports.API


@once_per_case
def _is_named_for_it(case: Case, server: Server) -> bool:
    """A connect that fails shows no name, so any that showed one speaks for the rest."""
    return any(
        s.konnectivity or api_name(case, s.sni) or api_name(case, s.server_name) for s in server.rollups
    )


@once_per_case
def _ports_by_name(case: Case) -> set[int]:
    """Those on which the API or konnectivity is dialled by a name whose address the trace does not show."""
    wanted = {place.port for place in case.cluster.api_locations if place.host in case.cluster.api_names}
    wanted.update(pod.proxy_port for pod in case.cluster.pods if pod.proxy_port)
    return {p for p in wanted if not any(_is_named_for_it(case, one) for one in case.by_port.get(p, []))}


@once_per_case
def _node_ports(case: Case) -> frozenset[int]:
    """Those on which a hosted control plane or a webhook is published."""
    published = {entry.node_port for service in case.cluster.services for entry in service.port_map}
    return traced_ports(case.cluster) & published


@once_per_case
def _lists_the_apis_service(case: Case) -> bool:
    return any((each.namespace, each.name) == ("default", "kubernetes") for each in case.cluster.services)


def _may_be_an_unlisted_service(case: Case, rollup: Rollup) -> bool:
    """A context that lacks the Services cannot tell the API's, or a webhook's, from any other address."""
    address = rollup.server_ip
    if rollup.server_port != ports.HTTPS or case.names.of(address):
        return False
    if not _lists_the_apis_service(case):
        return is_cluster_ip(case, address) or any(in_subnet(address, cidr) for cidr in _SERVICE_RANGES)
    near = (
        f"{ip}/{112 if ':' in ip else 16}" for each in case.cluster.services[:2] for ip in each.cluster_ips
    )
    return may_be_api_server(case, rollup) and (
        is_cluster_ip(case, address) or any(in_subnet(address, n) for n in near)
    )


def _is_a_stranger_at_a_worker(case: Case, rollup: Rollup) -> bool:
    """Such as a port scanner, which asks a worker for what only masters serve."""
    worker, client = case.names.host_at(rollup.server_ip), rollup.client_ip
    return (
        rollup.server_port in _MASTERS_PORTS
        and bool(worker and _masters(case))
        and worker not in _masters(case)
        and not (rollup.comm or case.names.of(client) or case.names.node_of(client))
        and not (rollup.front_ip or client in case.own_addresses(rollup) or case.server_of(rollup).connected)
    )


def _is_control_plane(case: Case, rollup: Rollup) -> bool:
    address, port = rollup.server_ip, rollup.server_port
    if port in case.info.named_ports or case.view(rollup).source is Source.CHECK:
        return True
    if not _api_addresses(case).isdisjoint({(address, None), (address, port), final_destination(rollup)}):
        return True
    if service := case.names.service_at(address):
        return _to_service(case, rollup, (service.namespace, service.name))
    if is_pod_address(case, address):
        return _to_pod(case, rollup)
    if _is_a_stranger_at_a_worker(case, rollup):
        return False
    if rollup.client_role in _CALLERS or extension_at(case, address, port) or port in _node_ports(case):
        return True
    if _may_be_an_unlisted_service(case, rollup):
        return True
    if is_loopback(address) or case.names.of(address):
        if is_loopback(address) and rollup.pod and _is_application(case, rollup):
            return False
        misdirected = port == ports.API and rollup.protocol != "http"
        return misdirected or rollup.server_role in _SERVERS or _is_named_for_it(case, case.server_of(rollup))
    if _is_application(case, rollup) and (port not in _OWN_PORTS or _api_addresses(case)):
        return False
    return (
        (port in _OWN_PORTS and rollup.protocol != "http")
        or rollup.server_role in _SERVERS
        or rollup.client_role == Role.KUBELET
        or _is_named_for_it(case, case.server_of(rollup))
        or (port in _ports_by_name(case) and not (rollup.comm or rollup.sni or rollup.server_name))
    )


@once_per_case
def applications(case: Case) -> frozenset[Rollup]:
    """The rollups that the context shows to be none of the control plane's business."""
    if not (case.cluster.nodes or case.cluster.pods or case.cluster.services):
        return frozenset()
    return frozenset(s for s in case.rollups if not _is_control_plane(case, s))


def set_aside(case: Case) -> frozenset[Rollup]:
    """What no rule need judge."""
    return applications(case) | fallbacks(case)
