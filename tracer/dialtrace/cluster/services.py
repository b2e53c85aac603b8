"""From a Service's name and port to what stands behind it."""

from collections import defaultdict

from dialtrace.cluster.model import Cluster, Endpoint, Role, Service


class ServiceIndex:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._services = {(service.namespace, service.name): service for service in cluster.services}
        self._endpoints: defaultdict[tuple[str, str], list[Endpoint]] = defaultdict(list)
        for endpoint in cluster.endpoints:
            self._endpoints[endpoint.namespace, endpoint.service].append(endpoint)

    def service(self, namespace: str, name: str) -> Service | None:
        return self._services.get((namespace, name))

    def backends(self, namespace: str, name: str, port: int) -> list[tuple[Endpoint, int]]:
        """Each endpoint, ready or not, with the port on it that the Service's `port` leads to.

        Where the Service itself was not given, that may be any of the endpoint's ports.
        """
        service = self.service(namespace, name)
        entry = next((entry for entry in service.port_map if entry.port == port), None) if service else None
        found = []
        for endpoint in self._endpoints.get((namespace, name), ()):
            served = list(endpoint.ports)
            if entry is not None:
                named = [number for label, number in endpoint.port_names if label == entry.name]
                served = named or ([entry.target_port] if entry.target_port else served)
            found += [(endpoint, number) for number in served]
        return found

    def konnectivity_servers(self) -> list[Endpoint]:
        """The endpoints that are konnectivity servers by their pod or their Service's name, not by a port."""
        pods = {(p.namespace, p.name) for p in self._cluster.pods if Role.KONNECTIVITY_SERVER in p.roles}
        return [
            endpoint
            for endpoint in self._cluster.endpoints
            if (endpoint.namespace, endpoint.pod) in pods or is_konnectivity_server(endpoint.service)
        ]


def is_konnectivity_server(name: str) -> bool:
    """Whether a Service's or a Route's name says so."""
    return ("konnectivity" in name or name == "proxy-server") and "agent" not in name
