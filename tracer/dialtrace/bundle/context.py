"""Cuts a cluster context down to the objects that bear on a trace."""

from dataclasses import replace

import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster, Pod
from dialtrace.cluster.services import is_konnectivity_server
from dialtrace.flows.tick import Tick

_NAMING_COLUMNS = ("client_ip", "server_ip", "backend_ip", "snat_ip", "resolver_ip", "reply_ip", "pod")


class Mentions:
    """The addresses and pods in a trace's rows."""

    def __init__(self) -> None:
        self._seen: set[str | None] = set()

    def add(self, tick: Tick) -> None:
        for table in (tick.final, tick.lookups):
            for name in set(_NAMING_COLUMNS) & set(table.column_names):
                self._seen.update(pc.unique(table[name]).to_pylist())

    def relevant(self, cluster: Cluster) -> Cluster:
        """Without the applications that nothing here dialled and the control plane does not call."""
        called = {(one.namespace, one.service) for one in cluster.webhooks}
        called |= {(one.namespace, one.service) for one in cluster.api_services}
        called |= {(one.namespace, one.service) for one in cluster.endpoints if one.address in self._seen}
        called |= {(one.namespace, one.name) for one in cluster.services if self._seen & {*one.ips}}

        def wanted(namespace: str, service: str) -> bool:
            key = (namespace, service)
            return key in called or key == ("default", "kubernetes") or is_konnectivity_server(service)

        endpoints = tuple(one for one in cluster.endpoints if wanted(one.namespace, one.service))
        addresses = self._seen | {one.address for one in endpoints}

        def matters(pod: Pod) -> bool:
            mentioned = pod.name in self._seen or (not pod.host_network and not addresses.isdisjoint(pod.ips))
            return mentioned or bool(pod.roles) or pod.control_plane or pod.service_proxy

        return replace(
            cluster,
            pods=tuple(filter(matters, cluster.pods)),
            services=tuple(one for one in cluster.services if wanted(one.namespace, one.name)),
            endpoints=endpoints,
            endpoints_listed=frozenset(key for key in cluster.endpoints_listed if wanted(*key)),
            routes=tuple(one for one in cluster.routes if is_konnectivity_server(one.name)),
        )
