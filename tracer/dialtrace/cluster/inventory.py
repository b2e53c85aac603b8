"""Gather objects from every source into one Cluster, each once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from dialtrace.cluster import extensions, model, networking, objects
from dialtrace.cluster.fields import Object, folded, section, text
from dialtrace.cluster.item import DnsDomain, EndpointsListed, Fact, Item, PodRange, ServiceRange
from dialtrace.text import counted, printable

_ADMISSION = ("admissionregistration.k8s.io",)
_OPENSHIFT = ("config.openshift.io",)
# The API group matters: OpenShift and Longhorn each have a Node of their own, and Knative a Service.
KINDS: dict[str, tuple[tuple[str, ...], Callable[[Item], Iterator[Fact]]]] = {
    "Node": (("",), objects.read_node),
    "Pod": (("",), objects.read_pod),
    "Service": (("",), objects.read_service),
    "Endpoints": (("",), objects.read_endpoints),
    "EndpointSlice": (("discovery.k8s.io",), objects.read_endpoint_slice),
    "ValidatingWebhookConfiguration": (_ADMISSION, extensions.read_webhooks),
    "MutatingWebhookConfiguration": (_ADMISSION, extensions.read_webhooks),
    "APIService": (("apiregistration.k8s.io",), extensions.read_api_service),
    "ServiceCIDR": (("networking.k8s.io",), networking.read_service_cidr),
    "ConfigMap": (("",), networking.read_kubeadm_config),
    "ClusterConfiguration": (("kubeadm.k8s.io",), networking.read_cluster_configuration),
    "Infrastructure": (_OPENSHIFT, networking.read_infrastructure),
    "Network": ((*_OPENSHIFT, "operator.openshift.io"), networking.read_network),
    "Proxy": (_OPENSHIFT, networking.read_proxy),
    "Route": (("route.openshift.io",), networking.read_route),
}
_KIND_OF_WORD = {folded(kind): kind for kind in KINDS}


class Inventory:
    """Objects are told apart by UID, since a hub and its guest both have `default/kubernetes`."""

    def __init__(self) -> None:
        self.objects_read = 0
        self._facts: dict[tuple[str, str, str, Hashable], tuple[Fact, ...]] = {}
        self._loose: list[Fact] = []
        self._unreadable: list[str] = []
        self._incomplete: list[str] = []
        self._warnings: list[str] = []

    def add(self, body: Object) -> None:
        """Take what is needed from an object of a known kind. A later copy replaces an earlier one."""
        kind, metadata = _KIND_OF_WORD.get(folded(text(body, "kind"))), section(body, "metadata")
        name, version = text(metadata, "name"), text(body, "apiVersion")
        if kind == "ClusterConfiguration":  # a file of kubeadm's, with no metadata
            name = networking.KUBEADM_CONFIG
        if kind is None or name is None or (kind == "ConfigMap" and name != networking.KUBEADM_CONFIG):
            return
        groups, read = KINDS[kind]
        if version is not None and version.rpartition("/")[0] not in groups:
            return
        item = Item(kind, text(metadata, "namespace") or "default", name, body)
        facts = tuple(read(item))
        self._facts[kind, item.namespace, name, text(metadata, "uid") or facts] = facts
        self._unreadable += (f"{value[:60]!r} in {kind} {name}" for value in item.unreadable)
        self.objects_read += 1

    def add_facts(self, facts: Iterable[Fact]) -> None:
        """What is known from something other than an object."""
        self._loose += facts

    def cut_short(self, sentence: str, *, to_warn: bool = False) -> None:
        """Objects are missing that should have been there, so their absence proves nothing."""
        self._incomplete.append(sentence)
        self._warnings += [sentence] if to_warn else []

    def cluster(self, warn: Callable[[str], None]) -> model.Cluster:
        for warning in self._warnings:
            warn(warning)
        if self._unreadable:
            count = counted(len(self._unreadable), "malformed address", "malformed addresses")
            warn(f"ignored {count} in the cluster context, such as {printable(self._unreadable[0])}")
        found: defaultdict[type, list[Any]] = defaultdict(list)
        for facts in (*self._facts.values(), self._loose):
            for fact in facts:
                found[type(fact)].append(fact)
        return model.Cluster(
            nodes=tuple(found[model.Node]),
            pods=tuple(found[model.Pod]),
            services=tuple(found[model.Service]),
            endpoints=_merged(found[model.Endpoint]),
            vips=tuple(found[model.Vip]),
            kinds=dict(Counter(key[0] for key in self._facts)),
            endpoints_listed=frozenset((e.namespace, e.service) for e in found[EndpointsListed]),
            webhooks=tuple(found[model.Webhook]),
            api_services=tuple(found[model.ApiService]),
            api_locations=tuple(dict.fromkeys(found[model.ApiLocation])),
            service_subnets=_each_once(found[ServiceRange]),
            pod_subnets=_each_once(found[PodRange]),
            dns_domain=next((domain.name for domain in found[DnsDomain]), model.Cluster.dns_domain),
            proxy=next(iter(found[model.ProxySettings]), None),
            routes=tuple(found[model.Route]),
            incomplete=tuple(dict.fromkeys(self._incomplete)),
        )


def _each_once(ranges: Iterable[PodRange | ServiceRange]) -> tuple[model.Subnet, ...]:
    first: dict[str, model.Subnet] = {}
    for declared in ranges:
        first.setdefault(declared.subnet.cidr, declared.subnet)
    return tuple(first.values())


def _merged(endpoints: Iterable[model.Endpoint]) -> tuple[model.Endpoint, ...]:
    """Endpoints and EndpointSlices mirror each other, and either may list an address once for each port."""
    merged: dict[tuple[str, str, str], model.Endpoint] = {}
    for new in endpoints:
        key = (new.namespace, new.service, new.address)
        old = merged.setdefault(key, new)
        if old is not new:
            merged[key] = replace(
                old,
                ports=tuple(sorted({*old.ports, *new.ports})),
                port_names=tuple(sorted({*old.port_names, *new.port_names})),
                ready=old.ready or new.ready,
                terminating=old.terminating or new.terminating,
                node=old.node or new.node,
                pod=old.pod or new.pod,
            )
    return tuple(merged.values())
