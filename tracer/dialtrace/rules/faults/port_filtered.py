"""Connects all go unanswered, or the host is unreachable."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.schema import NO_ADDRESS, Location
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import (
    Case,
    Server,
    client_host,
    grouped,
    in_order,
    once_per_case,
    server_host,
    total,
)
from dialtrace.rules.claims import Claim, claim, paths_of, servers_of
from dialtrace.rules.comparison import getting_through, healthy_peers, related, scope_of, tally
from dialtrace.rules.diagnosis import Scope, Unexplained
from dialtrace.rules.evidence import path_evidence, period, seen
from dialtrace.rules.history import ENOUGH, History, enough_silence
from dialtrace.rules.location import far_host, location_of, on_the_path, where_to_look
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import symptoms
from dialtrace.rules.unsent import never_sent
from dialtrace.text import counted, printable

ID = "port-filtered"
OVERRIDES = ("intermittent-timeouts", "balancer-no-backend", "packet-loss", "slow-path", "idle-timeout")


def needs(case: Case) -> str | None:
    return connects(case)


def _lasting(case: Case) -> list[Rollup]:
    histories = {}
    for server in case.failing:
        if bad := case.unclaimed(server.failed, Outcome.UNANSWERED, Outcome.UNREACHABLE):
            histories[server] = History(case, bad, server.successes)
    background = {
        port: max(histories[server].flakiness for server in servers)
        for port, servers in grouped(histories, lambda server: server.port).items()
    }
    return in_order(
        s
        for server, history in histories.items()
        for s in history.lasting(enough_silence, background[server.port])
    )


def _reaches_nobody(case: Case, host: str, own: list[Rollup]) -> bool:
    """Whether the fault follows this client: it reaches no server, and others reach several of them."""
    if len({server_host(s) for s in own}) < 2:
        return False
    reached = sum(bool(getting_through(case, bad)) for bad in grouped(own, server_host).values())
    since_us = max(bad[0].first_us for bad in grouped(own, server_host).values())
    if reached < 2:
        return False
    ports = {s.server_port for s in own}
    return not any(
        s.server_port in ports
        and server_host(s) != host
        and s.server_ip != s.client_ip
        and s.last_us > since_us
        for s in _connected_from(case).get(host, [])
    )


@once_per_case
def _connected_from(case: Case) -> dict[str, list[Rollup]]:
    return grouped((s for s in case.rollups if s.outcome == Outcome.CONNECTED), client_host)


def _cut_off_client(case: Case, own: list[Rollup], inbound: list[Rollup]) -> Claim:
    first = own[0]
    from_host = any(s.client_ip == s.snat_ip or case.names.pod_at(s.client_ip) is None for s in own)
    if first.snat_ip or from_host:
        culprit = wording.party(case, first.snat_ip or first.client_ip, first.client_node)
    else:
        culprit = wording.node_party(case, first.client_node, first.client_ip)
    back = f", and {wording.clients(case, inbound)} cannot reach it" if inbound else ""
    arrived = location_of(own) in (Location.SERVER_NODE, Location.RETURN_PATH)
    way_out = (
        f"On {printable(culprit.name or culprit.address)}, check the link, the routes and the "
        "outbound firewall: "
        f"ip route get {quoted(first.server_ip)}; nft list ruleset"
    )
    allowed = "Check that its address is in the security groups or network policies that the servers allow."
    return claim(
        case,
        ID,
        f"{wording.label(culprit)} reaches none of the "
        f"{counted(len({server_host(s) for s in own}), 'server')} "
        f"it dials, which answer others: {tally(case, own, lasting=True)}{back}",
        [*own, *inbound],
        culprits=[culprit],
        affected=[wording.client_party(case, s) for s in (*own, *inbound)],
        evidence=path_evidence(case, [*own, *inbound]),
        next_steps=[where_to_look(case, own), allowed]
        if arrived
        else [way_out, allowed, where_to_look(case, own)],
        scope=Scope.CLIENT,
        covers=symptoms(case, [*own, *inbound]),
    )


def _unreached_servers(case: Case, bad: list[Rollup]) -> Claim:
    first = bad[0]
    host = far_host(case, first)
    unreachable = any(s.outcome == Outcome.UNREACHABLE for s in bad)
    steps = []
    if unreachable:
        steps.append(f"Check that {host} is up and has this address: ip route get {quoted(first.server_ip)}")
    elif not any(s.location for s in bad):
        steps.append(
            f"Look for what drops TCP port {first.server_port} on {host} or before it: "
            "nft list ruleset, security groups, network policies."
        )
    clients, servers = wording.clients(case, bad), wording.servers(case, bad)
    what = f"{clients} cannot reach {servers}"
    if where := on_the_path(bad):
        what = f"The path between {clients} and {servers} drops packets {where}"
    return claim(
        case,
        ID,
        f"{what}: "
        f"{tally(case, bad, lasting=True)}"
        f"{', so the node may be down or have no route to it' * unreachable}{healthy_peers(case, bad)}",
        bad,
        evidence=path_evidence(case, bad),
        next_steps=[*steps, where_to_look(case, bad)],
        scope=scope_of(case, bad),
        covers=symptoms(case, bad),
    )


def _no_route(case: Case, bad: list[Rollup]) -> Claim:
    evidence = [seen(f"connect() failed before any packet was sent, {period(bad)}.", bad)]
    return never_sent(case, ID, bad, "has no route to", evidence, look_for="the missing route")


def _by_cause(case: Case, bad: list[Rollup]) -> list[list[Rollup]]:
    """Failures on one port are taken for one fault, unless several nodes' traces tell them apart."""
    shapes = [(own, location_of(own), scope_of(case, own)) for own in grouped(bad, server_host).values()]
    any_cut_off = any(place and scope == Scope.SERVER for _, place, scope in shapes)
    causes: dict[tuple[Location, bool], list[Rollup]] = {}
    for own, place, scope in shapes:
        if place:
            causes.setdefault((place, any_cut_off and scope == Scope.PAIR), []).extend(own)
    # A pair that is cut both ways may die at one node: as the client one way, and the server the other.
    if len(causes) < 2 or scope_of(case, bad) == Scope.PAIR:
        return [bad]
    max(causes.values(), key=total).extend(s for own, place, _ in shapes if not place for s in own)
    return [sorted(own, key=lambda s: s.number) for own in causes.values()]


@once_per_case
def _families_answering(case: Case, port: int) -> set[bool]:
    """True stands for IPv6."""
    return {":" in server.address for server in case.by_port[port] if server.connected}


def _not_racing(case: Case, server: Server) -> list[Rollup]:
    """Connects given up early again and again, as a probe's are, unless Happy Eyeballs explains them."""
    tries = case.unclaimed(server.abandoned)
    if total(tries) < ENOUGH or not enough_silence(tries):
        return []
    return [] if (":" not in server.address) in _families_answering(case, server.port) else tries


def claims(case: Case) -> Iterator[Claim | Unexplained]:
    lasting = _lasting(case)
    by_server_host, by_address = grouped(lasting, server_host), grouped(lasting, lambda s: s.server_ip)
    told: set[Rollup] = set()
    for host, own in grouped(lasting, client_host).items():
        if _reaches_nobody(case, host, own):
            addresses = {host, *(s.snat_ip or s.client_ip for s in own)}
            to_it = (
                s for one in addresses for index in (by_server_host, by_address) for s in index.get(one, ())
            )
            inbound = in_order(s for s in to_it if client_host(s) != host and s not in told)
            told.update(own, inbound)
            yield _cut_off_client(case, own, inbound)
    rest = [s for s in lasting if s not in told]
    for bad in (cause for alike in related(rest) for cause in _by_cause(case, alike)):
        unrouted = all(s.client_ip in NO_ADDRESS for s in bad) and len({s.node for s in bad}) == 1
        yield (_no_route if unrouted else _unreached_servers)(case, bad)
    impatient = [s for server in case.never_answered for s in _not_racing(case, server)]
    for tries in related(impatient):
        yield Unexplained(
            f"{wording.servers(case, tries)} answered none of {counted(total(tries), 'connect')} from "
            f"{wording.clients(case, tries)}, but each was given up within a second, too soon to be sure",
            tuple(servers_of(case, tries)),
            paths=paths_of(tries),
        )
