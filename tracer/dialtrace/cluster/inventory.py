"""Gather objects from every source into one Cluster, each once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from dialtrace.cluster import objects
from dialtrace.cluster.fields import Object, folded, section, text
from dialtrace.cluster.model import Cluster, Endpoint, Node, Pod, Service, Vip
from dialtrace.cluster.objects import Fact, Item
from dialtrace.text import counted, printable

# The API group matters: OpenShift and Longhorn each have a Node of their own, and Knative a Service.
KINDS: dict[str, tuple[str, Callable[[Item], Iterator[Fact]]]] = {
    "Node": ("", objects.read_node),
    "Pod": ("", objects.read_pod),
    "Service": ("", objects.read_service),
    "Endpoints": ("", objects.read_endpoints),
    "EndpointSlice": ("discovery.k8s.io", objects.read_endpoint_slice),
    "Infrastructure": ("config.openshift.io", objects.read_infrastructure),
}
_KIND_OF_WORD = {folded(kind): kind for kind in KINDS}


class Inventory:
    """Objects are told apart by UID, since a hub and its guest both have `default/kubernetes`."""

    def __init__(self) -> None:
        self.objects_read = 0
        self._facts: dict[tuple[str, str, str, Hashable], tuple[Fact, ...]] = {}
        self._unreadable: list[str] = []

    def add(self, body: Object) -> None:
        """Take what is needed from an object of a known kind. A later copy replaces an earlier one."""
        kind, metadata = _KIND_OF_WORD.get(folded(text(body, "kind"))), section(body, "metadata")
        name, version = text(metadata, "name"), text(body, "apiVersion")
        if kind is None or name is None:
            return
        group, read = KINDS[kind]
        if version is not None and version.rpartition("/")[0] != group:
            return
        item = Item(text(metadata, "namespace") or "default", name, body)
        facts = tuple(read(item))
        self._facts[kind, item.namespace, name, text(metadata, "uid") or facts] = facts
        self._unreadable += (f"{value[:60]!r} in {kind} {name}" for value in item.unreadable)
        self.objects_read += 1

    def cluster(self, warn: Callable[[str], None]) -> Cluster:
        if self._unreadable:
            count = counted(len(self._unreadable), "malformed address", "malformed addresses")
            warn(f"ignored {count} in the cluster context, such as {printable(self._unreadable[0])}")
        facts = [fact for found in self._facts.values() for fact in found]
        return Cluster(
            nodes=tuple(fact for fact in facts if isinstance(fact, Node)),
            pods=tuple(fact for fact in facts if isinstance(fact, Pod)),
            services=tuple(fact for fact in facts if isinstance(fact, Service)),
            endpoints=_merged(fact for fact in facts if isinstance(fact, Endpoint)),
            vips=tuple(fact for fact in facts if isinstance(fact, Vip)),
            kinds=dict(Counter(key[0] for key in self._facts)),
        )


def _merged(endpoints: Iterable[Endpoint]) -> tuple[Endpoint, ...]:
    """Endpoints and EndpointSlices mirror each other, and either may list an address once for each port."""
    merged: dict[tuple[str, str, str], Endpoint] = {}
    for new in endpoints:
        key = (new.namespace, new.service, new.address)
        old = merged.setdefault(key, new)
        if old is not new:
            merged[key] = replace(
                old,
                ports=tuple(sorted({*old.ports, *new.ports})),
                ready=old.ready or new.ready,
                node=old.node or new.node,
                pod=old.pod or new.pod,
            )
    return tuple(merged.values())
