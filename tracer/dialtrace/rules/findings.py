"""Build a finding from the rollups that show it."""

from collections.abc import Iterable, Sequence
from itertools import islice

from dialtrace.cluster.names import role_title
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import Case, client_host, grouped, server_host, total
from dialtrace.rules.diagnosis import Confidence, DialPath, Evidence, Finding, Party, Scope, Severity
from dialtrace.rules.history import rows_after
from dialtrace.rules.location import location_evidence, location_of
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable, utc

# A finding is attached to bug reports, so it stays small however large the trace.
MOST_PATHS_TOLD = 4
MOST_FRAMES = 4
MOST_EXAMPLES = 12
MOST_AFFECTED = 100
MOST_IN_FILTER = 6


def related(rollups: Iterable[Rollup]) -> list[list[Rollup]]:
    """Group failures that likely share a cause: to one address, directly or through NAT, or to one port."""
    rollups = sorted(rollups, key=lambda s: s.number)
    leader: dict[str | int, str | int] = {}

    def root(key: str | int) -> str | int:
        while leader.setdefault(key, key) != key:
            leader[key] = leader[leader[key]]
            key = leader[key]
        return key

    for address, port in dict.fromkeys((s.server_ip, s.server_port) for s in rollups):
        leader[root(address)] = root(port)
    for front, backend in dict.fromkeys((s.server_ip, s.backend_ip) for s in rollups):
        if backend:
            leader[root(backend)] = root(front)
    return list(grouped(rollups, lambda s: root(s.server_port)).values())


def _dialled(rollups: Iterable[Rollup]) -> dict[tuple[str, int], list[Rollup]]:
    return grouped(rollups, lambda s: (s.server_ip, s.server_port))


def tally(case: Case, bad: Sequence[Rollup], *, lasting: bool = False, whose: bool = False) -> str:
    """ "14 of 14 connects unanswered", of these clients' connects to these servers.

    A lasting failure is counted from when it began.
    """
    attempts, numbers = total(bad), {s.number for s in bad}
    for server, own in grouped(bad, case.server_of).items():
        since_us = {s.client_ip: s.first_us if lasting else 0 for s in reversed(own)}
        # Where failures strike many clients at random, leaving out the lucky ones would inflate the share.
        if not lasting and len(since_us) > wording.NAMED_IN_A_SENTENCE:
            since_us = {s.client_ip: 0 for s in server.rollups}
        attempts += sum(
            rows_after([s], since_us[s.client_ip])
            for s in (*server.connected, *server.failed)
            if s.client_ip in since_us and s.number not in numbers
        )
    origin = f" from {wording.clients(case, bad)}" if whose else ""
    return (
        f"{wording.out_of(total(bad), attempts)}{origin} {wording.results(bad)}{since(case, bad) * lasting}"
    )


def since(case: Case, bad: Sequence[Rollup]) -> str:
    """When it broke, where the trace saw it working before."""
    clients = {s.client_ip for s in bad}
    before = (
        s for server in grouped(bad, case.server_of) for s in server.connected if s.client_ip in clients
    )
    return (
        f" since {utc(bad[0].first_us).partition(' ')[2]}"
        if any(s.first_us < bad[0].first_us for s in before)
        else ""
    )


def getting_through(case: Case, bad: Sequence[Rollup]) -> set[str]:
    """Other hosts that connected to these servers after the failures began."""
    failing = {client_host(s) for s in bad}
    return {
        client_host(s)
        for server, own in grouped(bad, case.server_of).items()
        for s in server.connected
        if s.last_us > own[0].first_us and client_host(s) not in failing and client_host(s) != server_host(s)
    }


def healthy_peers(case: Case, bad: Sequence[Rollup]) -> str:
    """What works beside it, to end a summary with: "; 5 other kubelets answer"."""
    first, blamed = bad[0], {s.server_ip for s in bad}
    peers = {
        server.address
        for server in case.by_port[first.server_port]
        if server.address not in blamed and server.connected and not server.failed
    }
    if peers:
        roles = {
            server.connected[0].server_role
            for server in case.by_port[first.server_port]
            if server.address in peers
        }
        role = first.server_role if roles == {first.server_role} else None
        kind = counted(len(peers), f"other {role_title(role) if role else 'server'}")
        return f"; {printable(kind)}{'' if role else ' on that port'} answer{'s' * (len(peers) == 1)}"
    if others := getting_through(case, bad):
        return f"; {counted(len(others), 'other client')} get{'s' * (len(others) == 1)} through"
    return ""


def scope_of(case: Case, bad: Sequence[Rollup]) -> Scope | None:
    clients, servers = {client_host(s) for s in bad}, {server_host(s) for s in bad}
    if len(servers) > 1:
        ways = grouped(bad, server_host).values()
        both_ways = len(servers) == 2 and clients == servers
        return Scope.PAIR if both_ways and all(scope_of(case, way) == Scope.PAIR for way in ways) else None
    if not getting_through(case, bad):
        return Scope.SERVER if len(clients) > 1 else None
    reaches_others = any(
        s.outcome == Outcome.CONNECTED
        and server_host(s) not in servers | clients
        and s.last_us > bad[0].first_us
        for address in {s.client_ip for s in bad}
        for s in case.by_client[address]
    )
    return Scope.PAIR if len(clients) == 1 and reaches_others else None


def seen(text: str, rollups: Sequence[Rollup]) -> Evidence:
    node = next((s.node for s in rollups if s.first_frame), None)  # each node's frames count from 1
    frames = islice((s.first_frame for s in rollups if s.first_frame and s.node == node), MOST_FRAMES)
    return Evidence(text, time_us=min(s.first_us for s in rollups), frames=tuple(frames), node=node)


def inferred(text: str) -> Evidence:
    return Evidence(text, Confidence.INFERRED)


def period(rollups: Sequence[Rollup]) -> str:
    first, last = utc(min(s.first_us for s in rollups)), utc(max(s.last_us for s in rollups))
    if first == last:
        return f"at {first}"
    day = first.split()[0]
    return f"from {first.removesuffix(' UTC')} to {last.removeprefix(day + ' ')}"


def _waiting(bad: Sequence[Rollup]) -> str:
    waiting = total(s for s in bad if s.is_open)
    return f" ({waiting:,} still retrying)" if waiting else ""


def path_evidence(case: Case, bad: Sequence[Rollup]) -> list[Evidence]:
    """A line for each of the worst-hit servers, and what the kernel or the network said."""
    worst = sorted(_dialled(bad).values(), key=lambda own: -total(own))
    lines = [
        seen(
            f"{wording.clients(case, own)} to {wording.server(case, own[0])}: "
            f"{counted(total(own), 'connect')} {wording.results(own)}{_waiting(own)}, {period(own)}.",
            own,
        )
        for own in worst[:MOST_PATHS_TOLD]
    ]
    if rest := worst[MOST_PATHS_TOLD:]:
        lines.append(
            Evidence(f"And {sum(map(total, rest)):,} more, to {counted(len(rest), 'other server')}.")
        )
    for (error, sender), own in islice(
        grouped(bad, lambda s: (s.icmp_error, s.icmp_from)).items(), MOST_PATHS_TOLD
    ):
        if error:
            source = f" from {wording.label(wording.party(case, sender))}" if sender else ""
            kind = printable(error).replace("_", " ")
            lines.append(seen(f"{counted(total(own), 'connect')} drew ICMP '{kind}'{source}.", own))
    for told, values in (
        ("connect() failed with", [s.errno for s in bad]),
        ("The kernel dropped their packets with the reason", [s.drop_reason for s in bad]),
    ):
        if any(values):
            lines.append(Evidence(f"{told} {wording.listing(printable(v) for v in values if v)}."))
    return lines


def display_filter(rollups: Sequence[Rollup]) -> str | None:
    terms = []
    for (address, port), own in islice(_dialled(rollups).items(), MOST_IN_FILTER):
        behind = [(s.backend_ip, s.backend_port or port) for s in own if s.backend_ip]
        for ip, number in dict.fromkeys([(address, port), *behind[:1]]):
            terms.append(f"{'ipv6' if ':' in ip else 'ip'}.addr == {printable(ip)} && tcp.port == {number}")
    return " || ".join(f"({term})" for term in terms) if len(terms) > 1 else next(iter(terms), None)


def _examples(rollups: Sequence[Rollup]) -> list[Rollup]:
    """Some for each server, rather than all for the first."""
    ranked = [(rank, s) for own in _dialled(rollups).values() for rank, s in enumerate(own[:MOST_EXAMPLES])]
    return [s for _, s in sorted(ranked, key=lambda pair: pair[0])]


def build(
    case: Case,
    rule_id: str,
    summary: str,
    rollups: Sequence[Rollup],
    *,
    culprits: Iterable[Party] | None = None,
    affected: Iterable[Party] | None = None,
    evidence: Iterable[Evidence] = (),
    next_steps: Iterable[str] = (),
    severity: Severity = Severity.FAULT,
    confidence: Confidence = Confidence.OBSERVED,
    scope: Scope | None = None,
) -> Finding:
    """Unless told otherwise, the culprits are the rollups' servers and the affected their clients."""
    if culprits is None:
        # A Service is not to blame for a backend that fails when dialled directly too.
        dialled = grouped(rollups, lambda s: s.server_ip)
        culprits = (
            wording.server_party(case, own[0])
            for address, own in dialled.items()
            if not all(s.backend_ip in dialled and s.backend_ip != address for s in own)
        )
    if affected is None:
        affected = (
            wording.client_party(case, own[0]) for own in grouped(rollups, lambda s: s.client_ip).values()
        )
    blamed = {culprit.address: culprit for culprit in culprits}
    victims = dict.fromkeys(victim for victim in affected if victim.address not in blamed)
    return Finding(
        id=rule_id,
        severity=severity,
        confidence=confidence,
        summary=summary,
        culprits=tuple(blamed.values()),
        affected=tuple(islice(victims, MOST_AFFECTED)),
        evidence=(*evidence, *location_evidence(rollups)),
        next_steps=tuple(next_steps),
        location=location_of(rollups),
        scope=scope,
        display_filter=display_filter(rollups),
        paths=tuple(
            DialPath(*path)
            for path in dict.fromkeys((s.client_ip, s.server_ip, s.server_port) for s in rollups)
        ),
        examples=tuple(islice((row for s in _examples(rollups) for row in s.examples()), MOST_EXAMPLES)),
    )


def never_sent(
    case: Case,
    rule_id: str,
    bad: Sequence[Rollup],
    why: str,
    evidence: list[Evidence],
    *more_steps: str,
    look_for: str,
) -> Finding:
    """For connects that failed before they had a source address: the host stands in for the client."""
    first = bad[0]
    host = printable(first.client_node or first.node or "this host")
    return build(
        case,
        rule_id,
        f"{host} {why} {wording.servers(case, bad)}: {tally(case, bad, lasting=True)}",
        bad,
        affected=[],
        evidence=evidence,
        next_steps=[
            f"On {host}, look for {look_for}: ip route get {printable(first.server_ip)}",
            *more_steps,
        ],
    )


def past_trouble(case: Case, rule_id: str, rollups: Iterable[Rollup]) -> list[Finding]:
    """Notes for failures that are over, or too few to blame anyone for. A lone one is not worth a note."""
    notes = []
    repeated = [s for own in grouped(rollups, case.server_of).values() if total(own) > 1 for s in own]
    for bad in related(repeated):
        over = all(
            any(s.last_us > own[-1].last_us and not case.unserved(s) for s in server.successes)
            for server, own in grouped(bad, case.server_of).items()
        )
        summary = (
            f"{wording.servers(case, bad)}: {counted(total(bad), 'connect')} {wording.results(bad)} "
            f"{period(bad)}; " + ("later ones worked" if over else "too few or too long ago to call a fault")
        )
        notes.append(
            build(case, rule_id, summary, bad, evidence=path_evidence(case, bad), severity=Severity.NOTE)
        )
    return notes
