"""An agent holds tunnels to only some of the servers, and every redial lands on one that it holds."""

from collections.abc import Iterator

from dialtrace.cluster.model import Route
from dialtrace.cluster.services import is_konnectivity_server
from dialtrace.rules import tunnels, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, grouped
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, period, seen
from dialtrace.rules.history import QUIET_GAPS, rows_after, silence_us
from dialtrace.rules.tunnels import Agent
from dialtrace.text import counted, duration, printable

ID = "konnectivity-partial-mesh"
OVERRIDES: tuple[str, ...] = ()

BALANCE = "haproxy.router.openshift.io/balance"

# At start-up, round robin can give an agent ten duplicates over a minute before it holds every server.
START_UP_REDIALS = 11
START_UP_US = 70 * SECOND_US
# Older agents redial only once a minute, so a long wait counts with just a few.
LEAST_REDIALS = 3
# Agents add jitter, and a trace ends between two redials.
LEAST_QUIET_US = 15 * SECOND_US


def needs(case: Case) -> str | None:
    return None if any(tunnels.agents(case)) else "a trace of a konnectivity agent's connections"


def _redials(agent: Agent) -> tuple[int, int]:
    """How many since it last gained a tunnel, and over how long."""
    since_us = agent.gained_us or agent.redials[0].first_us
    return rows_after(agent.redials, agent.gained_us), max(s.last_us for s in agent.redials) - since_us


def _severity(case: Case, agent: Agent) -> Severity | None:
    # Without --sync-forever, redials alone show that it lacks a server; an idle tunnel sends no packets.
    if not agent.redials or agent.holds_all or not (agent.tunnels or agent.stops_at_all):
        return None
    count, span_us = _redials(agent)
    still_dialling = silence_us(case, agent.redials) <= max(
        LEAST_QUIET_US, QUIET_GAPS * span_us // max(count, 1)
    )
    if count < LEAST_REDIALS or not still_dialling:
        return None
    past_start_up = count > START_UP_REDIALS or span_us > START_UP_US
    # With N unknown, an agent that holds several may hold them all, and redial for --sync-forever.
    if (
        agent.wanted is None
        and not agent.stops_at_all
        and (agent.tunnels > 1 or agent.sync_forever or not agent.named)
    ):
        return Severity.NOTE if past_start_up and agent.named else None
    return Severity.FAULT if past_start_up else Severity.NOTE


def _told(case: Case, agent: Agent) -> Evidence:
    count, span_us = _redials(agent)
    pinned = wording.listing(wording.label(wording.party(case, address)) for address in agent.servers)
    held = counted(agent.tunnels, "tunnel") if agent.tunnels else "no tunnel that sent a packet"
    return seen(
        f"{wording.client(case, agent.sample)} holds {held}{f', to {pinned}' if pinned else ''}. "
        f"It completed {counted(count, 'more connection')}, about {duration(span_us / count)} apart, "
        f"{period(agent.redials)}, and each closed at once.",
        [*agent.redials, *agent.held],
    )


def _holding(agents: list[Agent]) -> str:
    """Such as "1 of 3 konnectivity tunnels"."""
    counts, wanted = sorted({agent.tunnels for agent in agents}), agents[0].wanted
    if not counts[0]:
        return "too few konnectivity tunnels"
    held = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    if wanted:
        return f"{held} of {wanted.count} konnectivity tunnels"
    return f"{held} konnectivity tunnel{'s' * (held != '1')}"


def _route(case: Case, agent: Agent) -> Route | None:
    name = agent.sample.sni or agent.sample.server_name
    routes = [
        r
        for r in case.cluster.routes
        if (r.host == name if name else is_konnectivity_server(r.service or r.name))
    ]
    return routes[0] if len(routes) == 1 else None


def _how_to_balance(route: Route | None) -> str:
    if route and route.balance == "roundrobin":
        return (
            "The Route asks for round robin, so look for session affinity in a balancer before the routers."
        )
    name, namespace = (
        (quoted(route.name), quoted(route.namespace)) if route else ("konnectivity-server", "NAMESPACE")
    )
    return (
        f"Balance that address by round robin, with no session affinity{'' if route else '. On OpenShift'}: "
        f"oc annotate route {name} -n {namespace} --overwrite {BALANCE}=roundrobin"
    )


def _claim(case: Case, agents: list[Agent], severity: Severity) -> Claim:
    first, wanted = agents[0], agents[0].wanted
    rollups = [s for agent in agents for s in (*agent.redials, *agent.held)]
    one = len(agents) == 1
    who = wording.client(case, first.sample) if one else counted(len(agents), "konnectivity agent")
    dialled = wording.label(wording.server_party(case, first.sample), first.sample.server_port)
    evidence = [_told(case, agent) for agent in agents[:MOST_PATHS_TOLD]]
    if wanted:
        confidence = Confidence.OBSERVED if wanted.declared else Confidence.INFERRED
        evidence.append(
            Evidence(f"There are {wanted.count} servers, going by {printable(wanted.origin)}.", confidence)
        )
    else:
        evidence.append(
            inferred(
                "There are more servers than tunnels. To be sure, give --server-count, or --cluster with "
                "the servers' pods."
            )
        )
    if first.sample.sni:
        evidence.append(Evidence(f"The agents ask for {printable(first.sample.sni)}."))
    if route := _route(case, first):
        balance = route.balance or ("unset, so it goes by source" if route.passthrough else "unset")
        evidence.append(Evidence(printable(f"Route {route.namespace}/{route.name}: {BALANCE} is {balance}.")))
    if severity == Severity.FAULT and not (route and route.balance == "roundrobin"):
        evidence.append(
            inferred("The balancer picks a server by the source address, so each redial finds the same one.")
        )
    if severity == Severity.FAULT:
        effect = "; logs and exec fail through the other API servers"
    else:
        effect = ", which is normal at start-up" if wanted else ", which is normal only with --sync-forever"
    sure = wanted is not None and wanted.declared and all(agent.named for agent in agents)
    return claim(
        case,
        ID,
        f"{who} hold{'s' * one} {_holding(agents)}{' each' * (not one)}, and "
        f"{counted(sum(_redials(agent)[0] for agent in agents), 'redial')} of {dialled} found no new "
        f"server{effect}",
        rollups,
        evidence=evidence,
        next_steps=[
            _how_to_balance(route),
            "Check that every konnectivity server is ready and among the balancer's backends.",
        ],
        severity=severity,
        is_incident=severity == Severity.FAULT,
        confidence=Confidence.OBSERVED if sure else Confidence.INFERRED,
    )


def claims(case: Case) -> Iterator[Claim]:
    agents = list(tunnels.agents(case))
    # Unnamed connections are only candidates: an agent content with one address is not stuck on another.
    content = {a.sample.client_ip for a in agents if not a.named and a.holds_all}
    judged = [
        (a, severity)
        for a in agents
        if (severity := _severity(case, a)) and (a.named or a.sample.client_ip not in content)
    ]
    for own in grouped(judged, lambda pair: (pair[0].sample.server_ip, pair[0].sample.server_port)).values():
        severity = Severity.FAULT if any(s == Severity.FAULT for _, s in own) else Severity.NOTE
        yield _claim(case, [agent for agent, s in own if s == severity], severity)
