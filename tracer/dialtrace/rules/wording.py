"""How findings name things. Every name is made printable here."""

from collections.abc import Iterable, Sequence

from dialtrace.cluster.model import Node, Role
from dialtrace.cluster.names import role_title
from dialtrace.flows.outcome import Outcome
from dialtrace.rules.case import Case, grouped, once_per_case, total
from dialtrace.rules.diagnosis import Evidence, Party
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, endpoint, printable

NAMED_IN_A_SENTENCE = 2
PORTS_NAMED = 3
_FRONTS = (Role.API_VIP, Role.INGRESS_VIP, Role.SERVICE)


def listing(items: Iterable[str], most: int = NAMED_IN_A_SENTENCE) -> str:
    """ "a", "a and b", or "a, b and 5 more"."""
    words = list(dict.fromkeys(items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def party(case: Case, address: str, fallback: str | None = None) -> Party:
    name = case.names.of(address) or fallback
    zone = case.names.zone_of(address)
    return Party(address, name and printable(name), zone and printable(zone))


@once_per_case
def nodes_by_name(case: Case) -> dict[str | None, Node]:
    return {node.name: node for node in case.cluster.nodes}


def node_party(case: Case, name: str | None, near: str) -> Party:
    """A node by its own address, in the family of `near`, which stands in where the Node is not known."""
    declared = node.internal_ips if (node := nodes_by_name(case).get(name)) else ()
    return party(case, min(declared, key=lambda ip: (":" in ip) != (":" in near), default=near), name)


def label(who: Party, port: int | None = None) -> str:
    address = printable(endpoint(who.address, port))
    return f"{who.name} ({address})" if who.name else address


def _pod(rollup: Rollup) -> str | None:
    return rollup.pod and "/".join(filter(None, (rollup.namespace, rollup.pod)))


def client_party(case: Case, rollup: Rollup) -> Party:
    return party(case, rollup.client_ip, _pod(rollup) or rollup.client_node)


def server_party(case: Case, rollup: Rollup) -> Party:
    return party(case, rollup.server_ip, None if rollup.backend_ip else rollup.server_node)


def _process_at(process: str | None, place: Party, port: int | None = None) -> str:
    if not process or (place.name and "/" in place.name):
        return label(place, port)
    return f"{printable(process)} {'on' if place.name else 'at'} {label(place, port)}"


def client(case: Case, rollup: Rollup) -> str:
    process = role_title(rollup.client_role) if rollup.client_role else rollup.comm
    return _process_at(process, client_party(case, rollup))


def _server_process(place: Party, rollup: Rollup) -> str | None:
    role = rollup.server_role
    return role_title(role) if role and not (place.name and role in _FRONTS) else None


def server(case: Case, rollup: Rollup) -> str:
    place = server_party(case, rollup)
    return _process_at(_server_process(place, rollup), place, rollup.server_port)


def clients(case: Case, rollups: Sequence[Rollup]) -> str:
    distinct = grouped(rollups, lambda s: s.client_ip).values()
    if len(distinct) > NAMED_IN_A_SENTENCE:
        return counted(len(distinct), "client")
    return listing(client(case, group[0]) for group in distinct)


def servers(case: Case, rollups: Sequence[Rollup]) -> str:
    """Says a role or an address once: "etcd on m-0 (192.0.2.1:2379,2380) and m-1 (192.0.2.2:2379)"."""
    told, previous = [], None
    for own in grouped(rollups, lambda s: s.server_ip).values():
        place, ports = server_party(case, own[0]), sorted({s.server_port for s in own})
        processes = {_server_process(place, s) for s in own}
        process = processes.pop() if len(processes) == 1 else None
        text = _process_at(None if process == previous else process, place, ports[0])
        more = "".join(f",{port}" for port in ports[1:PORTS_NAMED]) + ",..." * (len(ports) > PORTS_NAMED)
        told.append(f"{text[:-1]}{more})" if place.name else text + more)
        previous = process
    return listing(told)


def _result(rollup: Rollup) -> str:
    if rollup.outcome == Outcome.UNREACHABLE:
        return "unreachable"
    if rollup.outcome == Outcome.LOCAL_ERROR:
        return "failed locally"
    return Outcome(rollup.outcome).name.lower() if rollup.outcome >= Outcome.ABANDONED else "not served"


def results(rollups: Sequence[Rollup]) -> str:
    """How they failed, the commonest first: "unanswered or unreachable"."""
    kinds = grouped(rollups, _result)
    return " or ".join(sorted(kinds, key=lambda kind: -total(kinds[kind])))


def frames(evidence: Evidence) -> str:
    """Such as "frames 7, 9 on master-0"."""
    whose = f" on {printable(evidence.node)}" if evidence.node else ""
    return f"frame{'s' * (len(evidence.frames) > 1)} {', '.join(map(str, evidence.frames))}{whose}"


def out_of(count: int, attempts: int, noun: str = "connect") -> str:
    return f"{count:,} of {counted(attempts, noun)}"
