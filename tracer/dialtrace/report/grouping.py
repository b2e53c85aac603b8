"""The clients and servers of a map, grouped by role and zone, and folded into the room that there is."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from dialtrace.cluster.model import Cluster, Role
from dialtrace.cluster.names import Names, role_title
from dialtrace.flows.summary import KEYS, LABELS, UNKNOWN
from dialtrace.report.ends import Row, client_name, place_of, server_address, server_name
from dialtrace.rules.diagnosis import Finding
from dialtrace.text import printable

CLIENT_ORDER = ("masters", "workers", "nodes", "agents", "pods")
SERVER_ORDER = tuple(
    map(role_title, (Role.API_VIP, Role.LOAD_BALANCER, Role.SERVICE, Role.KAS, Role.ETCD, Role.KUBELET))
)
# All that a map reads of a path.
MAP_COLUMNS = (
    *("path", *KEYS, *LABELS, "attempts", "decided", "failed", "broke", "pending", "connected", "unseen"),
    *("fault", "latency_us", "peer_latency_us", "slow", "loss", "peer_loss", "lossy"),
)
NO_ROLE = "port"  # the group of a server that has none
_SHORT_ROLES = {
    Role.KONNECTIVITY_SERVER: "konnectivity",
    Role.MACHINE_CONFIG_SERVER: "MCS",
    Role.CONTROLLER_MANAGER: "controllers",
    Role.SCHEDULER: "scheduler",
}
_NUMBERS = re.compile("([0-9]+)")
OTHER_GROUP = "other"
_STANDOUTS = 3  # of a group too large to show whole; when more fail, their sum says as much


@dataclass(eq=False)
class MapEnd:
    """One client address, or one server address and port."""

    group: str
    label: str  # what owns the address, or else the address
    host: str
    address: str  # with a server's port
    name: str | None
    culprit: bool = False
    paths: list[int] = field(default_factory=list)
    faults: int = 0
    failed: int = 0  # or broke
    stands_out: bool = False  # as slow or lossy
    attempts: int = 0

    @property
    def badness(self) -> tuple[bool, float, float, bool]:
        """By shares: a node that nobody reaches outranks the many that one client cannot."""
        return self.culprit, self.faults / len(self.paths), self.failed / self.attempts, self.stands_out


@dataclass(frozen=True, eq=False)
class MapSlot:
    """One row or column."""

    group: str
    members: Sequence[MapEnd]
    remainder: bool = False  # some of its group are shown apart

    @property
    def label(self) -> str:
        if len(self.members) == 1:
            return self.members[0].label
        return f"{len(self.members):,} others" if self.remainder else f"all {len(self.members):,}"


def natural(text: str) -> list[str]:
    """A sort key that puts worker-9 before worker-10."""
    return [part.zfill(12) if part.isdigit() else part for part in _NUMBERS.split(text)]


def map_ends(
    paths: Sequence[Row], faults: Sequence[Finding], cluster: Cluster, names: Names
) -> tuple[list[MapEnd], list[MapEnd]]:
    """The clients and the servers of these paths, which `Snapshot.judged` has marked."""
    culprits = {party.address for finding in faults for party in finding.culprits}
    kinds = {node.name: "masters" if node.control_plane else "workers" for node in cluster.nodes}
    zones = {node.name: f" in {printable(node.zone)}" for node in cluster.nodes if node.zone}
    if len(set(zones.values())) < 2:
        zones = {}
    clients: dict[str, MapEnd] = {}
    servers: dict[tuple[str, int], MapEnd] = {}

    def zone(address: str) -> str:
        return zones.get(names.node_of(address) or "", "") if zones else ""

    def client(path: Row) -> MapEnd:
        address, name = printable(path["client_ip"]), place_of(path, "client", names)
        if name in kinds:
            group = kinds[name]
        elif path["client_role"] == Role.KONNECTIVITY_AGENT:
            group = "agents"
        elif path["pod"] and not name:
            group, name = "pods", client_name(path, names)
        else:
            group = "pods" if names.pod_at(address) else "nodes" if name else OTHER_GROUP
        name = client_name(path, names) if address == UNKNOWN else name and printable(name)
        return MapEnd(group + zone(address), name or address, address, address, name)

    def server(path: Row) -> MapEnd:
        host, role = printable(path["server_ip"]), path["server_role"]
        title = _SHORT_ROLES.get(role) or (printable(role_title(role)) if role else NO_ROLE)
        group = f"{title} {path['server_port'] or '?'}{zone(host)}"
        label = printable(
            place_of(path, "server", names) or (host == UNKNOWN and server_name(path, names)) or host
        )
        return MapEnd(group, label, host, server_address(path), server_name(path, names))

    for index, path in enumerate(paths):
        source, target = path["client_ip"], (path["server_ip"], path["server_port"])
        # Log lines that give no address may still name different ends.
        if source == UNKNOWN:
            source = client_name(path, names)
        if target[0] == UNKNOWN:
            target = (server_name(path, names), target[1])
        for end in (
            clients.get(source) or clients.setdefault(source, client(path)),
            servers.get(target) or servers.setdefault(target, server(path)),
        ):
            end.paths.append(index)
            end.culprit |= path["fault"] and end.host in culprits
            end.faults += path["fault"]
            end.failed += path["failed"] + path["broke"]
            end.stands_out |= path["slow"] or path["lossy"]
            end.attempts += path["attempts"]
    return list(clients.values()), list(servers.values())


def fold(members: Sequence[MapEnd], slots: int, order: Sequence[str]) -> list[MapSlot]:
    """At most `slots` bands. The worst members stand apart first; then small groups open up."""
    worst = [
        member for member in sorted(members, key=lambda m: m.badness, reverse=True) if any(member.badness)
    ]
    # Groups give way to keep room for the worst members of larger ones, unless they are failing too.
    sizes = Counter(member.group for member in members)
    reserved = 0 if len(members) <= slots else min(sum(sizes[m.group] > 1 for m in worst), 2, slots // 2)
    groups = _groups(members, max(slots - reserved, min(slots - 1, len({m.group for m in worst}) + 1)))
    group_of = {member: name for name, group in groups.items() for member in group}
    apart: dict[str, list[MapEnd]] = {name: [] for name in groups}
    spare = slots - len(groups)

    def hidden(name: str) -> int:
        return len(groups[name]) - len(apart[name]) - 1

    for member in worst:
        name = group_of[member]
        if spare and hidden(name) and (member.culprit or len(apart[name]) < _STANDOUTS):
            apart[name].append(member)
            spare -= 1
    whole = set()
    for name in sorted(groups, key=lambda name: (not apart[name], hidden(name))):
        if hidden(name) <= spare:
            whole.add(name)
            spare -= hidden(name)
    bands = []
    for name in sorted(groups, key=lambda name: (_rank(name, order), natural(name))):
        alone = sorted(groups[name] if name in whole else apart[name], key=lambda m: natural(m.label))
        bands += [MapSlot(name, [member]) for member in alone]
        if name not in whole:
            bands.append(
                MapSlot(name, [member for member in groups[name] if member not in alone], bool(alone))
            )
    return bands


def _groups(members: Sequence[MapEnd], most: int) -> dict[str, list[MapEnd]]:
    groups: dict[str, list[MapEnd]] = defaultdict(list)
    for member in members:
        groups[member.group].append(member)
    if len(groups) > most:
        named = [name for name in groups if name != OTHER_GROUP]
        named.sort(key=lambda name: max((*m.badness, m.attempts) for m in groups[name]), reverse=True)
        for name in named[most - 1 :]:
            groups[OTHER_GROUP] += groups.pop(name)
    return groups


def _rank(group: str, order: Sequence[str]) -> int:
    known = next((index for index, title in enumerate(order) if group.startswith(title)), len(order))
    return known + (group == OTHER_GROUP)
