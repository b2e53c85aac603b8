"""A Service that a webhook or an aggregated API names has no ready endpoint."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, in_order, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import inferred, path_evidence, period
from dialtrace.rules.extensions import Extension, became_ready_after, extensions, needs_extensions
from dialtrace.rules.history import History, silence_us
from dialtrace.rules.rollups import Rollup
from dialtrace.text import printable

ID = "service-no-endpoints"
OVERRIDES = ("webhook-unreachable", "service-not-translated")

_NO_ENDPOINTS = ("MissingEndpoints", "EndpointsNotFound")
# A Service that answered this close to the trace's end had endpoints, whatever an older dump says.
STILL_ANSWERING_US = 10 * SECOND_US


def needs(case: Case) -> str | None:
    return needs_extensions(case) or (None if case.cluster.endpoints_listed else "--cluster with Endpoints")


def _declared_empty(case: Case, one: Extension) -> list[Evidence]:
    found = [
        Evidence(f"APIService {printable(api.name)} says {api.reason}.")
        for api in one.apis
        if api.available is False and api.reason in _NO_ENDPOINTS
    ]
    if (one.namespace, one.name) in case.cluster.endpoints_listed and not one.ready_backends:
        waiting = wording.listing(printable(e.pod or e.address) for e, _ in one.backends)
        found.append(
            Evidence(f"{one.title} lists no ready endpoint{f'; not ready: {waiting}' if waiting else ''}.")
        )
    return found


def _kube_proxy_rejected(case: Case, rollup: Rollup) -> bool:
    """A router's error means that the SYN left the node, which kube-proxy's REJECT does not let it do."""
    sender = rollup.icmp_from
    on_the_node = not sender or sender in (rollup.client_ip, rollup.server_ip) or case.names.host_at(sender)
    return rollup.icmp_error == "port_unreachable" and bool(on_the_node)


def _judge(case: Case, one: Extension) -> Claim | None:
    addresses = one.service.ips if one.service else ()
    fronts = [s for address in addresses for s in case.by_address.get(address, []) if s.port == one.port]
    bad = in_order(case.unclaimed(s for front in fronts for s in front.failed if not s.backend_ip))
    good = in_order(s for front in fronts for s in front.connected)
    ongoing = History(case, bad, good).unrecovered() if bad else []
    rejected = any(_kube_proxy_rejected(case, s) for s in bad)
    declared = _declared_empty(case, one)
    answers = bool(good) and not ongoing and (bool(bad) or silence_us(case, good) < STILL_ANSWERING_US)
    if declared and (not answers or any(api.available is False for api in one.apis)):
        return _claim(case, one, ongoing, declared, covers=bad)
    if not rejected or total(bad) < 2:
        return None
    if any(_kube_proxy_rejected(case, s) for s in ongoing) and not became_ready_after(case, one, ongoing):
        why = inferred("Its own node rejects them, as kube-proxy does for a Service with no ready endpoint.")
        return _claim(case, one, ongoing, [why], covers=bad) if total(ongoing) > 1 else None
    if any(s.outcome != Outcome.REJECTED for s in ongoing) and not became_ready_after(case, one, ongoing):
        return None
    summary = f"{one.title} had no ready endpoint {period(bad)}: {tally(case, bad, whose=True)}; it is over"
    return claim(
        case, ID, summary, bad, evidence=path_evidence(case, bad), severity=Severity.NOTE, dismisses=True
    )


def _claim(case: Case, one: Extension, bad: list[Rollup], why: list[Evidence], covers: list[Rollup]) -> Claim:
    addresses = [s.server_ip for s in bad] or (one.service.ips[:1] if one.service else ())
    namespace = quoted(one.namespace or "")
    return claim(
        case,
        ID,
        f"{one.title}, which serves {one.users}, has no ready endpoint; {one.effect}"
        + (f"; {tally(case, bad, whose=True)}" if bad else ""),
        bad,
        culprits=[wording.party(case, address) for address in addresses],
        evidence=[*why, *one.declarations(), *path_evidence(case, bad)],
        next_steps=[
            f"Find its selector, and why no pod that matches is ready: kubectl -n {namespace} "
            "describe service "
            f"{quoted(one.name)}; kubectl -n {namespace} get pods -o wide",
            f"If it was removed for good, remove what still names it: {one.removal}",
        ],
        confidence=why[0].confidence if why else Confidence.INFERRED,
        covers=covers,
    )


def claims(case: Case) -> Iterator[Claim]:
    behind_services = (
        e for e in extensions(case) if e.namespace and not (e.service and e.service.type == "ExternalName")
    )
    return filter(None, (_judge(case, one) for one in behind_services))
