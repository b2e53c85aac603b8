"""Where a finding's connects died, and where to look next."""

from collections import Counter
from collections.abc import Sequence

from dialtrace.flows.schema import NO_ADDRESS, Location
from dialtrace.flows.tick import TraceInfo
from dialtrace.rules import wording
from dialtrace.rules.advice import tcpdump, trace_nodes
from dialtrace.rules.case import Case, is_loopback, total
from dialtrace.rules.diagnosis import Evidence
from dialtrace.rules.holes import lost_traffic
from dialtrace.rules.presence import is_cluster_ip
from dialtrace.rules.rollups import Rollup
from dialtrace.text import printable

_WHERE = {
    Location.CLIENT_NODE: "never left the client's node",
    Location.FORWARD_PATH: "left the client's node and never arrived",
    Location.SERVER_NODE: "arrived at the server's node and were dropped there",
    Location.RETURN_PATH: "were answered, and the answers were lost on the way back",
}


def _places(rollups: Sequence[Rollup]) -> Counter[Location]:
    places: Counter[Location] = Counter()
    for rollup in rollups:
        if rollup.location in _WHERE:
            places[Location(rollup.location)] += rollup.rows
    return places


def location_of(rollups: Sequence[Rollup]) -> Location | None:
    """Where over two thirds of the connects died, among those of which that is known."""
    places = _places(rollups)
    return next((place for place, count in places.items() if count * 3 > places.total() * 2), None)


def location_evidence(rollups: Sequence[Rollup]) -> list[Evidence]:
    return [
        Evidence(f"{wording.out_of(count, total(rollups))} {_WHERE[place]}.")
        for place, count in _places(rollups).most_common()
    ]


def on_the_path(rollups: Sequence[Rollup]) -> str | None:
    """What to blame in place of the server, where the connects died between the two hosts."""
    return {Location.FORWARD_PATH: "on the way there", Location.RETURN_PATH: "on the way back"}.get(
        location_of(rollups) or Location.SERVER_NODE
    )


def where_to_look(case: Case, bad: Sequence[Rollup]) -> str:
    """The next step for connects that died on the way: look where most did, or find out where."""
    place = next((place for place, _ in _places(bad).most_common()), None)
    first = next((s for s in bad if s.location == place), bad[0])
    near, far = _near_end(case, first), far_hosts(case, first)
    client = printable(near)
    server = far_host(case, first)
    match place:
        case Location.CLIENT_NODE:
            return f"Look at the firewall, network policies and routes on {client}: nft list ruleset"
        case Location.SERVER_NODE:
            return f"Look at the firewall, routes and reverse path filter on {server}: nft list ruleset"
        case Location.FORWARD_PATH:
            return f"Look at the security groups, routers and firewalls on the way from {client} to {server}."
        case Location.RETURN_PATH:
            return f"Look at the route from {server} back to {client}, and any stateless filter on it."
    if far == [near] or is_loopback(first.server_ip):
        return f"Both ends are on {client}, where a live trace says why the kernel drops them: dialtrace live"
    hosts = [near, *(host for host in far[: wording.NAMED_IN_A_SENTENCE + 1] if host != near)]
    where = wording.listing(map(printable, hosts), len(hosts)) if far else f"{client} and on {server}"
    if far and all(host in wording.nodes_by_name(case) for host in hosts):
        step = f"To see where they die, trace both ends at once: {trace_nodes(*hosts)}"
    else:
        step = (
            f"To see where they die, capture on {where} at the same time ({tcpdump()}), "
            "then run: dialtrace diagnose NODE=FILE NODE=FILE"
        )
    return f"{_why_not_known(case, first, bad)} {step}" if len(case.info.parts) > 1 else step


def _near_end(case: Case, rollup: Rollup) -> str:
    dialled_here = rollup.direction in ("outbound", "local") or rollup.client_ip in NO_ADDRESS
    return rollup.client_node or (rollup.node if dialled_here else None) or rollup.snat_ip or rollup.client_ip


def far_hosts(case: Case, rollup: Rollup) -> list[str]:
    """The machines that were dialled. Nothing runs at a Service's address, so those behind it, if known."""
    if rollup.server_node or rollup.backend_ip:
        return [rollup.server_node or rollup.backend_ip or ""]
    worked = (s for server in case.by_address[rollup.server_ip] for s in server.connected)
    behind = [s.server_node or s.backend_ip for s in worked if s.backend_ip]
    if service := case.names.service_at(rollup.server_ip):
        own = (
            e for e in case.cluster.endpoints if (e.namespace, e.service) == (service.namespace, service.name)
        )
        behind += (e.node or case.names.node_of(e.address) or e.address for e in own)
    elif not behind and not is_cluster_ip(case, rollup.server_ip):
        return [rollup.server_ip]
    return list(dict.fromkeys(filter(None, behind)))


def far_host(case: Case, rollup: Rollup) -> str:
    return (
        wording.listing(map(printable, far_hosts(case, rollup)))
        or f"the hosts behind {printable(rollup.server_ip)}"
    )


def _why_not_known(case: Case, first: Rollup, bad: Sequence[Rollup]) -> str:
    witness = next((part for part in case.info.parts if part.node and part.node == first.server_node), None)
    if witness is not None:
        return f"The trace from {printable(witness.node or '')} {_shortfall(witness, bad)}."
    if first.server_node is None and not case.cluster.nodes:
        return "No trace is known to be the server's; if one is, --cluster with its Node will show that."
    return "No trace is from the server's node."


def _shortfall(witness: TraceInfo, bad: Sequence[Rollup]) -> str:
    if witness.start_us is None or witness.start_us > max(s.last_us for s in bad):
        return "began after these connects"
    if witness.clock_us is None or witness.clock_us < min(s.first_us for s in bad):
        return "ended before these connects"
    if lost_traffic(witness):
        return "lost some of what it saw"
    return "may have left out these connects' time or port"
