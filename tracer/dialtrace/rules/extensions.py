"""The Services that API servers themselves call: admission webhooks and aggregated APIs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dialtrace.cluster.model import ApiService, Endpoint, Service, Webhook
from dialtrace.cluster.services import ServiceIndex
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, final_destination, once_per_case
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.wording import listing
from dialtrace.text import printable

# Conditions are dated to the second, and kube-proxy takes a moment to follow them.
READY_LAG_US = 5 * SECOND_US


@dataclass(eq=False)
class Extension:
    """One port of such a Service, or a webhook's URL."""

    namespace: str | None
    name: str  # the Service's, or the URL's host
    port: int
    service: Service | None = None
    backends: list[tuple[Endpoint, int]] = field(default_factory=list)
    webhooks: list[Webhook] = field(default_factory=list)
    apis: list[ApiService] = field(default_factory=list)

    @property
    def title(self) -> str:
        return printable(f"Service {self.namespace}/{self.name}" if self.namespace else self.name)

    @property
    def users(self) -> str:
        """Such as "webhook policy.example.com"."""
        named = [*(f"webhook {w.name}" for w in self.webhooks), *(f"APIService {a.name}" for a in self.apis)]
        return listing(map(printable, named))

    @property
    def effect(self) -> str:
        """What goes wrong while it cannot be called."""
        if strict := [w for w in self.webhooks if w.failure_policy != "Ignore"]:
            return f"with failurePolicy Fail, that blocks {_requests(strict)}"
        if self.webhooks:
            wait_s = max(w.timeout_s for w in self.webhooks)
            return (
                f"with failurePolicy Ignore, {_requests(self.webhooks)} goes unchecked, up to {wait_s} s late"
            )
        return "that API is unavailable, discovery fails, and namespaces cannot finish deleting"

    @property
    def ready_backends(self) -> list[Endpoint]:
        return [endpoint for endpoint, _ in self.backends if endpoint.ready]

    @property
    def removal(self) -> str:
        """The command that stops API servers from calling it."""
        if self.webhooks:
            return (
                f"kubectl edit {quoted(self.webhooks[0].kind.lower())} "
                f"{quoted(self.webhooks[0].configuration)}"
            )
        return f"kubectl delete apiservice {quoted(self.apis[0].name)}"

    def declarations(self) -> list[Evidence]:
        hooks = (
            f"{w.kind} {w.configuration}: {w.name} has failurePolicy {w.failure_policy}"
            for w in self.webhooks
        )
        apis = (f"APIService {a.name} is {'un' * (a.available is False)}available" for a in self.apis)
        return [Evidence(f"{printable(text)} and is served by {self.title}.") for text in (*hooks, *apis)][:4]


def _requests(webhooks: Iterable[Webhook]) -> str:
    return listing(printable(w.blocks) for w in webhooks if w.blocks) or "each request that it is asked about"


@once_per_case
def extensions(case: Case) -> list[Extension]:
    cluster = case.cluster
    if not cluster.webhooks and not cluster.api_services:
        return []
    index = ServiceIndex(cluster)
    found: dict[tuple[str | None, str, int], Extension] = {}

    def of(namespace: str | None, name: str, port: int) -> Extension:
        if (key := (namespace, name, port)) not in found:
            found[key] = Extension(*key)
            if namespace:
                found[key].service = index.service(namespace, name)
                found[key].backends = list(index.backends(namespace, name, port))
        return found[key]

    for hook in cluster.webhooks:
        of(hook.namespace, hook.service or hook.host or "", hook.port).webhooks.append(hook)
    for api in cluster.api_services:
        of(api.namespace, api.service, api.port).apis.append(api)
    return list(found.values())


@once_per_case
def _by_address(case: Case) -> dict[tuple[str, int], Extension]:
    found: dict[tuple[str, int], Extension] = {}
    for each in extensions(case):
        fronts = each.service.ips if each.service else () if each.namespace else (each.name,)
        found |= {(address, each.port): each for address in fronts}
        found |= {(endpoint.address, port): each for endpoint, port in each.backends}
    return found


def extension_at(case: Case, address: str, port: int) -> Extension | None:
    return _by_address(case).get((address, port))


def extension_of(case: Case, rollup: Rollup) -> Extension | None:
    return extension_at(case, rollup.server_ip, rollup.server_port) or extension_at(
        case, *final_destination(rollup)
    )


def needs_extensions(case: Case) -> str | None:
    return None if extensions(case) else "--cluster with webhook configurations or APIServices"


def became_ready_after(case: Case, one: Extension, bad: Sequence[Rollup], address: str | None = None) -> bool:
    """Whether the objects show it, or one pod of it, coming up as these failures ended."""
    pods = (case.names.pod_at(e.address) for e in one.ready_backends if address in (None, e.address))
    moments = [pod.ready_since_us for pod in pods if pod and pod.ready]
    moments += (api.since_us for api in one.apis if api.available and address is None)
    ended_us = max(s.last_us for s in bad)
    return any(
        moment and moment > max(ended_us - READY_LAG_US, bad[0].first_us - SECOND_US) for moment in moments
    )
