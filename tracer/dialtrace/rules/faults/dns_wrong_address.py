"""The API's name gives an address that is no part of the cluster, and connects to it fail."""

from collections.abc import Iterator
from dataclasses import replace

from dialtrace.cluster.ip import is_on_every_node
from dialtrace.cluster.model import Role
from dialtrace.flows.lookups import LookupResult
from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Capability
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.api_names import api_name
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, in_order, once_per_case
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Confidence, Evidence
from dialtrace.rules.evidence import inferred, path_evidence
from dialtrace.rules.fronts import BALANCED_PORTS
from dialtrace.rules.history import History, enough_answers, enough_silence
from dialtrace.rules.lookup_rollups import LookupRollup
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.text import printable

ID = "dns-wrong-address"
OVERRIDES = (
    "certificate-rejected",
    "client-gave-up",
    "firewall-reject",
    "listener-down",
    "port-filtered",
    "intermittent-timeouts",
)

# A client dials this soon after its lookup's answer.
AT_ONCE_US = SECOND_US // 4
_MAY_HAVE_WORKED = (Reply.SERVED, Reply.UNKNOWN)


def _lacks_context(case: Case) -> bool:
    return not (case.cluster.nodes or _api_vips(case))


def needs(case: Case) -> str | None:
    if _lacks_context(case):
        return "--cluster with Node objects, or --vip"
    if not case.can_see(Capability.LOOKUPS):
        return "a trace that includes DNS"
    named = any(api_name(case, s.server_name) for server in case.servers for s in server.connected)
    return None if named else "a lookup of the API's name with its whole answer, and the connect after it"


def _api_vips(case: Case) -> list[str]:
    vips = (vip.address for vip in case.cluster.vips if vip.declared and vip.role is not Role.INGRESS_VIP)
    return list(dict.fromkeys([*vips, *case.cluster.api_addresses]))


def _belongs(case: Case, address: str) -> bool:
    """A wildcard record for routes can catch the API's name, so the ingress VIP is a wrong answer too."""
    if address in _api_vips(case) or is_on_every_node(address):
        return True
    if any(vip.address == address and vip.role is Role.INGRESS_VIP for vip in case.cluster.vips):
        return False
    listed = (each.address for each in case.cluster.endpoints if each.service == "kubernetes")
    return bool(case.names.of(address)) or address in listed


@once_per_case
def _answers(case: Case) -> dict[str | None, list[LookupRollup]]:
    """Answered lookups of the API's name, by each address given. None stands for one that was cut off."""
    pairs = [
        (address, lookup)
        for lookup in case.lookups
        if lookup.result == LookupResult.ANSWERED and api_name(case, lookup.name)
        for address in (lookup.answers.split(",") if lookup.answers else [None])
    ]
    return {key: [lookup for _, lookup in own] for key, own in grouped(pairs, lambda pair: pair[0]).items()}


def _lookups_of(case: Case, server: Server, bad: list[Rollup]) -> list[LookupRollup]:
    if given := _answers(case).get(server.address):
        return given
    return [
        lookup
        for lookup in _answers(case).get(None, ())
        if any(
            s.client_ip == lookup.client_ip and 0 <= s.first_us - lookup.first_us < AT_ONCE_US for s in bad
        )
    ]


def _claim(case: Case, server: Server, bad: list[Rollup], lookups: list[LookupRollup]) -> Claim:
    lookup, vips = lookups[0], _api_vips(case)
    name, address = api_name(case, lookup.name) or "", printable(server.address)
    resolver = (
        wording.label(wording.party(case, lookup.resolver_ip)) if lookup.resolver_ip else "The resolver"
    )
    gave = Evidence(
        f"{resolver} gave {address} for {printable(name)}."
        if lookup.answers
        else f"The capture cut off the answer for {printable(name)}, but {address} was dialled at once.",
        Confidence.OBSERVED if lookup.answers else Confidence.INFERRED,
        time_us=lookup.first_us,
        frames=(lookup.first_frame,) if lookup.first_frame else (),
        node=lookup.node,
    )
    declared = wording.listing(map(printable, vips))
    made = claim(
        case,
        ID,
        f"{printable(name)} resolves to {address}, which is "
        + (f"not the API's address, {declared}" if vips else "no VIP, endpoint or node")
        + f": {tally(case, bad, lasting=True, whose=True)}",
        bad,
        evidence=[
            gave,
            *path_evidence(case, bad),
            *[inferred("The context declares no VIP, so this may also be the right balancer, and down.")]
            * (not vips),
        ],
        next_steps=[
            f"Point the record at {declared or 'the balancer or VIP of the API'}, and flush the nodes' "
            "DNS caches.",
            f"See what a node gets, /etc/hosts included: getent ahosts {quoted(name)}",
        ],
        confidence=Confidence.OBSERVED if vips and lookup.answers else Confidence.INFERRED,
        covers=case.trouble(case.by_address[server.address]),
    )
    assert made.finding
    return replace(made, finding=replace(made.finding, names=(printable(name),)))


def claims(case: Case) -> Iterator[Claim]:
    if _lacks_context(case) or not _answers(case):
        return
    api_ports = sorted({*BALANCED_PORTS, *(place.port for place in case.cluster.api_locations)})
    for address, servers in grouped(
        (s for port in api_ports for s in case.by_port.get(port, ())), lambda s: s.address
    ).items():
        # Whatever has the address now may accept and fail TLS, but so may an unlisted balancer.
        tried = in_order(s for server in servers for s in server.rollups if s.outcome != Outcome.UNDECIDED)
        failed = [s for s in tried if s.outcome >= Outcome.REFUSED or (case.unserved(s) and _api_vips(case))]
        # An address that has served the API is the right one, and has some other fault.
        served = any(
            s.outcome == Outcome.OLDER or (s.outcome == Outcome.CONNECTED and s.reply in _MAY_HAVE_WORKED)
            for s in tried
        )
        if not (bad := case.unclaimed(failed)) or served or _belongs(case, address):
            continue
        lasting = History(case, bad, []).lasting(lambda run: enough_answers(run) or enough_silence(run))
        if lasting and (lookups := _lookups_of(case, case.server_of(bad[0]), bad)):
            yield _claim(case, case.server_of(bad[0]), bad, lookups)
