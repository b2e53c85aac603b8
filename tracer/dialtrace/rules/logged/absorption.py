"""One cause gives one fault: which suspects explain which, and which a trace or a table explains."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.rules.arbiter import OVERRIDDEN_BY, with_absorbed
from dialtrace.rules.case import is_loopback
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import (
    Finding,
)
from dialtrace.rules.logged.causes.cause import Cause
from dialtrace.rules.logged.citations import cited, from_table, tally
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.text_case import Phase, TextCase
from dialtrace.rules.logged.trouble import Trouble
from dialtrace.text import counted

_WRONG_ADDRESS = frozenset(
    {"node-ip-is-vip", "endpoint-is-vip", "node-ip-is-overlay", "advertised-address-wrong", "duplicate-vip"}
)
_DOWN = frozenset({"listener-down", "port-filtered", "firewall-reject", "server-hung", "dns-failure"})
_BEHIND_ETCD = frozenset({"listener-down", "server-hung", "tls-handshake-failure", "balancer-no-backend"})
_DROPS = frozenset({"port-filtered", "intermittent-timeouts"})


@dataclass(eq=False)
class Suspect:
    """A cause, and all the trouble that points to it."""

    cause: Cause
    entries: list[Entry]
    troubles: list[Trouble] = field(default_factory=list)
    absorbed: set[str] = field(default_factory=set)

    @property
    def callees(self) -> set[Callee]:
        return {trouble.callee for trouble in self.troubles}

    @property
    def hosts(self) -> set[str]:
        return {one.address for one in self.cause.culprits} | {trouble.host for trouble in self.troubles} - {
            ""
        }


def as_one(alike: list[Suspect]) -> Suspect:
    """The same fault at several servers of one kind is one finding."""
    first = alike[0].cause
    culprits = list(dict.fromkeys(one for suspect in alike for one in suspect.cause.culprits))
    more = len(culprits) - len(first.culprits)
    summary = first.summary + (f", and likewise for {counted(more, 'other')}" if more else "")
    return Suspect(
        replace(first, culprits=culprits, summary=summary),
        [entry for suspect in alike for entry in suspect.entries],
        [trouble for suspect in alike for trouble in suspect.troubles],
        {one for suspect in alike for one in suspect.absorbed},
    )


def _overrides(stronger: str, weaker: str) -> bool:
    return stronger in OVERRIDDEN_BY.get(weaker, ()) or (
        stronger in _WRONG_ADDRESS and weaker not in _WRONG_ADDRESS
    )


def _explains(cause: Suspect, symptom: Suspect) -> bool:
    stronger, weaker = cause.cause.id, symptom.cause.id
    if (
        symptom.hosts
        and symptom.hosts <= cause.hosts
        and (stronger == weaker or _overrides(stronger, weaker))
    ):
        return True
    if stronger == "conntrack-full":
        return weaker in _DROPS
    hung_member = stronger == "server-hung" and Callee.ETCD_PEER in cause.callees
    if hung_member and weaker == stronger and symptom.callees == {Callee.ETCD}:
        return all(map(is_loopback, symptom.hosts))  # its peers can name it; its own API server cannot
    if hung_member or (stronger in _DOWN and Callee.ETCD in cause.callees):
        return weaker in _BEHIND_ETCD and symptom.callees == {Callee.API}
    return weaker == "balancer-no-backend" and stronger in _DOWN and Callee.API in cause.callees


def absorbed_by_peer(suspect: Suspect, suspects: list[Suspect]) -> bool:
    for index, other in enumerate(suspects):
        # Of two that explain each other, the earlier stays.
        if (
            other is not suspect
            and _explains(other, suspect)
            and not (_explains(suspect, other) and suspects.index(suspect) < index)
        ):
            other.absorbed |= {suspect.cause.id, *suspect.absorbed}
            other.entries += suspect.entries
            return True
    return False


def accounts_for(text: TextCase, finding: Finding, suspect: Suspect) -> bool:
    """Whether a fault from a trace, or from the tables alone, is this one or its cause."""
    places = {one.address for one in finding.culprits} | {path.server_ip for path in finding.paths}
    if finding.id in _WRONG_ADDRESS and not places.isdisjoint(text.api_servers):
        places |= text.api_services
    addresses = {host for host in suspect.hosts if canonical(host)}
    if finding.id == suspect.cause.id:
        return not addresses or not places.isdisjoint(addresses)
    # A trace knows better than the text what is wrong at the same address and port.
    traced = {(path.server_ip, path.server_port) for path in finding.paths}
    if suspect.troubles and all((one.host, one.dialled.port) in traced for one in suspect.troubles):
        return True
    return (
        bool(addresses)
        and addresses <= places
        and (_overrides(finding.id, suspect.cause.id) or finding.id in _WRONG_ADDRESS)
    )


def with_text(text: TextCase, claim: Claim, finding: Finding, taken: list[Suspect]) -> Claim:
    """Add the lines that bear it out, and cite the pasted rows that it rests on."""
    entries = [entry for suspect in taken for entry in suspect.entries]
    evidence = [*finding.evidence, *cited(entries)]
    for culprit in finding.culprits[:1] if finding.id in _WRONG_ADDRESS and not claim.shows else ():
        if evidence and culprit.address in text.transcript.cited:
            evidence[0] = from_table(text, evidence[0].text, culprit.address)
    summary = finding.summary + (f"; {tally(entries)}" if entries and not claim.shows else "")
    fuller = replace(claim, finding=replace(finding, summary=summary, evidence=tuple(evidence)))
    return with_absorbed(fuller, (one for suspect in taken for one in (suspect.cause.id, *suspect.absorbed)))


def is_a_side_effect(trouble: Trouble, suspects: Iterable[Suspect]) -> bool:
    for suspect in suspects:
        if trouble.symptom is Symptom.NO_AGENT:
            if suspect.cause.id == "konnectivity-partial-mesh" or not suspect.callees.isdisjoint(
                {Callee.KONNECTIVITY, Callee.API}
            ):
                return True
        elif trouble.dialled.phase is Phase.BACKEND:
            if not suspect.callees.isdisjoint({Callee.API, Callee.ETCD}):
                return True
        elif (
            (trouble.symptom in (Symptom.NO_REPLY, Symptom.NO_CONNECTION) and Callee.ETCD in suspect.callees)
            or trouble in suspect.troubles
            or (not trouble.host and trouble.callee in suspect.callees)
        ):
            return True
    return False
