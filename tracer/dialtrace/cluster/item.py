"""An object on its way into the model, and what can come of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dialtrace.cluster import model
from dialtrace.cluster.fields import Object
from dialtrace.cluster.ip import canonical, canonical_subnet


@dataclass(frozen=True)
class EndpointsListed:
    """A Service's backends were given, even if there are none."""

    namespace: str
    service: str


@dataclass(frozen=True)
class PodRange:
    subnet: model.Subnet


@dataclass(frozen=True)
class ServiceRange:
    subnet: model.Subnet


@dataclass(frozen=True)
class DnsDomain:
    name: str


Fact = (
    model.Node
    | model.Pod
    | model.Service
    | model.Endpoint
    | model.Vip
    | model.Webhook
    | model.ApiService
    | model.ApiLocation
    | model.Route
    | model.ProxySettings
    | EndpointsListed
    | DnsDomain
    | PodRange
    | ServiceRange
)


@dataclass
class Item:
    """An object being read, and the values in it that should have been addresses."""

    kind: str
    namespace: str
    name: str
    body: Object
    unreadable: list[str] = field(default_factory=list)

    def addresses(self, values: Iterable[str]) -> tuple[str, ...]:
        found = []
        for value in dict.fromkeys(values):
            if address := canonical(value):
                found.append(address)
            elif value != "None":  # a headless Service's clusterIP
                self.unreadable.append(value)
        return tuple(dict.fromkeys(found))

    def subnets(self, values: Iterable[str], origin: str) -> list[model.Subnet]:
        """Each value is a range, or the comma-separated pair of a dual stack."""
        found = []
        for part in (part for value in values for part in value.split(",") if part.strip()):
            if cidr := canonical_subnet(part):
                found.append(model.Subnet(cidr, origin))
            else:
                self.unreadable.append(part)
        return found
