"""An etcd member is cut off from its peers, on the peer port alone."""

from collections.abc import Iterator

from dialtrace.cluster.model import Role
from dialtrace.flows import ports
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import stalls, wording
from dialtrace.rules.case import Case, Server, final_destination, grouped, in_order, is_loopback, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import inferred, path_evidence, period, seen
from dialtrace.rules.history import History, enough_silence, spells
from dialtrace.rules.location import where_to_look
from dialtrace.rules.partition import apart, cut_off
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

ID = "etcd-partition"
OVERRIDES = ("stale-backend", "server-hung")

PEER_PORT = max(ports.ETCD)
_CUT = (Outcome.UNANSWERED, Outcome.UNREACHABLE, Outcome.REJECTED)  # a refusal is a member that is down


def _peer_servers(case: Case) -> list[Server]:
    return [server for server in case.by_port.get(PEER_PORT, []) if not is_loopback(server.address)]


def needs(case: Case) -> str | None:
    return None if _peer_servers(case) else "a trace from a node that runs etcd"


def _pair(rollup: Rollup) -> tuple[str, str]:
    return rollup.client_ip, final_destination(rollup)[0]


def _other_ports(case: Case, members: list[str], since_us: int) -> tuple[list[Rollup], bool]:
    """The connections with other machines that worked since, and whether any went unanswered."""
    both_ways = (
        s
        for address in members
        for s in (
            *case.by_client.get(address, []),
            *(s for one in case.by_address.get(address, []) for s in one.rollups),
        )
        if s.server_port != PEER_PORT and s.client_ip != s.server_ip and s.active_us > since_us
    )
    remote = [s for s in both_ways if not s.client_node or s.client_node != s.server_node]
    talking = (s for s in remote if s.outcome <= Outcome.OLDER and not s.stall_side)
    working = [
        s
        for s in talking
        if max(s.server_data_time or 0, s.last_us * (s.outcome == Outcome.CONNECTED)) > since_us
    ]
    return working, any(s.outcome in _CUT or stalls.is_stuck(s) for s in remote)


def _more_is_cut(case: Case, members: list[str]) -> bool:
    servers = (
        one for address in members for one in case.by_address.get(address, []) if one.port != PEER_PORT
    )
    cut = (
        (one, [s for s in case.unclaimed(one.failed, *_CUT) if s.client_ip not in members]) for one in servers
    )
    return any(History(case, bad, one.successes).lasting(enough_silence) for one, bad in cut if bad)


def _quorum(case: Case, members: list[str]) -> tuple[str, Evidence]:
    pairs = {_pair(s) for server in _peer_servers(case) for s in server.rollups}
    clusters = ({ip for pair in group for ip in pair} for group in apart(pairs))
    seen_talking = next(addresses for addresses in clusters if members[0] in addresses)
    pods = [pod for pod in case.cluster.pods if Role.ETCD in pod.roles]
    namespaces = {pod.namespace for pod in pods if not set(members).isdisjoint(pod.ips)}
    listed = len({pod.ips for pod in pods if pod.namespace in namespaces})
    size = listed if listed > 1 else len(seen_talking)
    left = size - len(members)
    text = (
        f"etcd keeps its quorum, with {left} of {size} members"
        if left > size // 2
        else (f"etcd has lost its quorum, with {left} of {size} members")
    )
    if listed > 1:
        return text, Evidence(f"The cluster lists {size} etcd pods.")
    return text, inferred(f"The trace shows {size} members; give --cluster with Pods to be sure of that.")


def _consequences(case: Case, members: list[str], since_us: int) -> list[Rollup]:
    """Its streams stall. With no leader it answers no client, so its API server hangs or is restarted."""
    nodes = {case.names.host_at(address) for address in members} - {None}
    behind = {*ports.ETCD, ports.API}

    def follows(s: Rollup) -> bool:
        if s.server_port == PEER_PORT:
            return not set(members).isdisjoint(_pair(s))
        address, port = final_destination(s)
        there = address in members or s.relayed_to in members or (is_loopback(address) and s.node in nodes)
        return there and port in behind and s.outcome not in _CUT

    return [s for s in case.rollups if s.active_us >= since_us - stalls.STUCK_US and follows(s)]


def _fault(case: Case, bad: list[Rollup]) -> Claim | None:
    since_us = bad[0].first_us
    streams = [s for server in _peer_servers(case) for s in server.rollups]
    alive = (s for s in streams if s.outcome <= Outcome.OLDER and not s.stall_side)
    working = {_pair(s) for s in alive if s.active_us > since_us + stalls.STUCK_US or s.last_us > since_us}
    members = cut_off(list(grouped(bad, _pair)), working)
    others, silent = _other_ports(case, members, since_us + stalls.STUCK_US // 5)
    if (silent and not others) or _more_is_cut(case, members):
        return None
    culprits = [wording.party(case, address) for address in members]
    quorum, size = _quorum(case, members)
    stalled = [s for s in streams if stalls.is_stuck(s, 0) and not set(members).isdisjoint(_pair(s))]
    evidence = path_evidence(case, bad)
    if stalled:
        evidence.append(seen(f"{counted(len(stalled), 'peer stream')} stalled.", stalled))
    if others:
        evidence.append(seen("Connections on its other ports went on working.", others))
    return claim(
        case,
        ID,
        f"etcd on {wording.listing(map(wording.label, culprits))} is cut off from its peers on port "
        f"{PEER_PORT}: "
        f"{tally(case, bad, lasting=True)}; {quorum}",
        bad,
        culprits=culprits,
        affected=[wording.party(case, address) for s in bad for address in _pair(s)],
        evidence=[*evidence, size],
        next_steps=[
            f"Allow TCP port {PEER_PORT} both ways between all the members, in host firewalls and "
            "security groups.",
            where_to_look(case, bad),
            "Restart or drain no other master until it is back: etcdctl endpoint status --cluster -w table",
        ],
        confidence=Confidence.OBSERVED if others else Confidence.INFERRED,
        covers=_consequences(case, members, since_us),
    )


def claims(case: Case) -> Iterator[Claim]:
    lasting: list[Rollup] = []
    for server in _peer_servers(case):
        if not (bad := case.unclaimed(server.failed, *_CUT)):
            continue
        history = History(case, bad, server.successes)
        lasting += history.lasting(enough_silence)
        ongoing = set(history.unrecovered())
        for spell in spells(case, bad):
            whole = History.during(case, spell).episodes == 1 and ongoing.isdisjoint(spell)
            if whole and total(spell) > 1 and enough_silence(spell):
                summary = f"{wording.servers(case, spell)} was cut off {period(spell)}; it is over"
                yield claim(
                    case, ID, summary, spell, evidence=path_evidence(case, spell), severity=Severity.NOTE
                )
    by_pair = grouped(lasting, _pair)
    for pairs in apart(by_pair):  # a management cluster runs many etcds
        yield from filter(None, [_fault(case, in_order(s for pair in pairs for s in by_pair[pair]))])
