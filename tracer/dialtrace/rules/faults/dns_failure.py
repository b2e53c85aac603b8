"""Lookups of the API's name keep failing, so its clients never dial."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from dialtrace.flows.lookups import LookupResult
from dialtrace.flows.schema import NO_ADDRESS
from dialtrace.flows.tick import Capability, Source
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.api_names import api_name, is_bare, is_declared
from dialtrace.rules.case import SECOND_US, Case, grouped, is_loopback, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Confidence, Evidence, Party, Severity, Unexplained
from dialtrace.rules.evidence import MOST_FRAMES, MOST_PATHS_TOLD, inferred
from dialtrace.rules.history import ENOUGH, QUIET_US
from dialtrace.rules.lookup_rollups import LookupRollup
from dialtrace.text import counted, printable, utc

ID = "dns-failure"
OVERRIDES = ("client-gave-up", "firewall-reject", "listener-down", "port-filtered")

DNS_PORT = 53
# One call to the resolver makes all its queries, for both families and every suffix, within this.
ONE_CALL_US = SECOND_US // 2
# The C library waits 5 s before it asks again, so this is more than one lost query.
SILENT_US = 5 * SECOND_US + ONE_CALL_US

FLAKY_SHARE = 0.2  # failures for each answer

_REPLIES = (LookupResult.ANSWERED, LookupResult.NXDOMAIN, LookupResult.NO_DATA, LookupResult.TRUNCATED)

Lookups = Sequence[LookupRollup]

_TOLD: dict[str | None, str] = {
    LookupResult.NXDOMAIN: "NXDOMAIN",
    LookupResult.SERVFAIL: "SERVFAIL",
    LookupResult.REFUSED: "REFUSED",
    LookupResult.NO_DATA: "an empty answer",
    LookupResult.UNANSWERED: "silence",
    LookupResult.PENDING: "silence",
}


def _by_name(case: Case) -> dict[str, list[LookupRollup]]:
    """The lookups of addresses that matter, under the name that the client wanted."""
    found = defaultdict(list)
    for lookup in case.lookups:
        source = case.view(lookup).source
        name = lookup.name if source == Source.CHECK else api_name(case, lookup.name)
        if not name or source == Source.TEXT or lookup.type not in (None, "A", "AAAA"):
            continue
        if is_declared(case, name) or not name.startswith("api.") or not _is_application(case, lookup):
            found[name].append(lookup)
    return found


def _is_application(case: Case, lookup: LookupRollup) -> bool:
    pod = case.names.pod_at(lookup.client_ip)
    namespace = lookup.namespace or (pod and pod.namespace)
    return bool(namespace) and not case.cluster.is_system_namespace(namespace or "")


def needs(case: Case) -> str | None:
    if not case.can_see(Capability.LOOKUPS):
        return "a trace that includes DNS"
    answered = any(s.result == LookupResult.ANSWERED for own in _by_name(case).values() for s in own)
    return None if answered else "a lookup of the API's name in the trace"


def _failures(name: str, lookups: Lookups) -> list[LookupRollup]:
    """Leaves out what is normal beside a good answer: the other family, and the search suffixes."""
    useful = {s.type for s in lookups if s.result == LookupResult.ANSWERED}
    emptied = {s.type for s in lookups if s.result == LookupResult.NO_DATA and is_bare(s.name, name)}

    def has_failed(lookup: LookupRollup) -> bool:
        if lookup.result in (LookupResult.ANSWERED, LookupResult.TRUNCATED) or (
            useful and lookup.type not in useful
        ):
            return False
        if lookup.result == LookupResult.PENDING:
            return bool(lookup.retries)
        if lookup.result == LookupResult.NO_DATA:
            return is_bare(lookup.name, name) and (bool(useful) or emptied != {"AAAA"})
        return is_bare(lookup.name, name) or lookup.result != LookupResult.NXDOMAIN

    return list(filter(has_failed, lookups))


def _is_repeated(case: Case, bad: Lookups) -> bool:
    if case.view(bad[0]).source == Source.CHECK:
        return total(bad) >= 2
    first_us = min(s.first_us for s in bad)
    if all(_TOLD.get(s.result) == "silence" for s in bad):
        queries = sum(s.rows + (s.retries or 0) for s in bad)
        return queries >= ENOUGH and max(s.active_us for s in bad) - first_us >= SILENT_US
    span_us = max(s.last_us for s in bad) - first_us
    most = max(map(total, grouped(bad, lambda s: (s.name, s.type)).values()))
    return span_us > ONE_CALL_US and (most >= ENOUGH or (most == 2 and span_us > SILENT_US))


def _lasting(bad: Lookups, lookups: Lookups) -> list[LookupRollup]:
    """The failures after which neither that client got an address, nor that resolver came back."""
    good = [s for s in lookups if s.result == LookupResult.ANSWERED]
    by_client, by_resolver = grouped(good, lambda s: s.client_ip), grouped(good, lambda s: s.resolver_ip)
    found = []
    for (client, resolver), own in grouped(bad, lambda s: (s.client_ip, s.resolver_ip)).items():
        worked_us = max((s.last_us + ONE_CALL_US for s in by_client.get(client, ())), default=0)
        if not (run := [s for s in own if s.last_us > worked_us]):
            continue
        began_us, ended_us = max(run[0].first_us, worked_us), max(s.last_us for s in run)
        others = by_resolver.get(resolver, ())
        shut_out = any(s.first_us < ended_us and s.last_us > began_us for s in others)
        if shut_out or not any(s.last_us > ended_us for s in others):
            found += run
    return sorted(found, key=lambda s: s.number)


def _doubts(case: Case, bad: Lookups, run: Lookups, lookups: Lookups) -> Lookups:
    """Failures that fall short of a fault, and are not over."""
    if case.view(bad[0]).source == Source.CHECK:
        return bad if total(bad) > 1 else ()
    if any(s.last_us - run[0].first_us > ONE_CALL_US and _TOLD.get(s.result) != "silence" for s in run):
        return run
    for resolver, own in grouped(bad, lambda s: s.resolver_ip).items():
        good = [s for s in lookups if s.resolver_ip == resolver and s.result == LookupResult.ANSWERED]
        between = sum(own[0].first_us < s.first_us < own[-1].last_us for s in good)
        is_recent = case.end_us(own[-1]) - own[-1].active_us < QUIET_US
        if between >= ENOUGH and total(own) >= FLAKY_SHARE * total(good) and is_recent:
            return own
    return ()


def _forwarders(case: Case, bad: Lookups) -> set[str | None]:
    """The resolvers that only passed on another's failure."""
    own = {*case.view(bad[0]).addresses, *(each.address for each in case.cluster.host_addresses)}
    askers = {
        s.client_ip
        for s in bad
        if s.resolver_ip and not is_loopback(s.resolver_ip) and s.resolver_ip not in own
    }
    found = set()
    for lookup in bad:
        address = lookup.backend_ip or lookup.resolver_ip or ""
        is_here = is_loopback(address) or address in own
        if address in askers or (is_here and askers and (not own or askers & own)):
            found.add(lookup.resolver_ip)
    return found if any(s.resolver_ip not in found for s in bad) else set()


def _results(bad: Lookups) -> str:
    return " or ".join(dict.fromkeys(_TOLD.get(s.result, "an error") for s in bad))


def _told(case: Case, own: Lookups) -> Evidence:
    first = own[0]
    whom = f" at {wording.label(wording.party(case, first.resolver_ip))}" if first.resolver_ip else ""
    return Evidence(
        f"{counted(total(own), 'lookup')} of {printable(first.name or '')}{whom} ended in {_results(own)}, "
        f"from {utc(first.first_us)}.",
        time_us=first.first_us,
        frames=tuple(
            islice((s.first_frame for s in own if s.first_frame and s.node == first.node), MOST_FRAMES)
        ),
        node=first.node,
    )


def _claim(case: Case, names: Sequence[str], bad: Lookups, severity: Severity) -> Claim:
    passed_on = _forwarders(case, bad)
    blamed = [s for s in bad if s.resolver_ip not in passed_on]
    resolvers = [wording.party(case, ip) for ip in dict.fromkeys(s.resolver_ip for s in blamed) if ip]
    clients = [
        wording.party(case, ip, own[0].pod or own[0].client_node)
        for ip, own in grouped(bad, lambda s: s.client_ip).items()
        if ip not in NO_ADDRESS and not is_loopback(ip)
    ]
    shown, who = wording.listing(map(printable, names)), wording.listing(map(wording.label, clients))
    at = wording.listing(map(wording.label, resolvers))
    guessed = [
        name for name in names if not is_declared(case, name) and case.view(bad[0]).source != Source.CHECK
    ]
    ask = " ".join(["dig", *(quoted(f"@{each.address}") for each in resolvers[:1]), quoted(names[0])])
    silent = all(_TOLD.get(s.result, "silence") == "silence" for s in blamed)
    made = claim(
        case,
        ID,
        f"{shown} {'did' if severity is Severity.NOTE else 'does'} not resolve{f' for {who}' * bool(who)}: "
        f"{counted(total(blamed), 'lookup')}{f' at {at}' * bool(at)} ended in {_results(blamed)}"
        + "; later ones worked"
        * (severity is Severity.NOTE),
        [],
        culprits=resolvers or [Party(printable(name)) for name in names],
        affected=clients,
        evidence=[
            *(
                _told(case, own)
                for own in islice(grouped(bad, lambda s: (s.resolver_ip, s.name)).values(), MOST_PATHS_TOLD)
            ),
            *(
                inferred(f"{printable(name)} is taken for the API's name, by its form or its port.")
                for name in guessed[:1]
            ),
        ],
        next_steps=[
            f"Ask from the client's node: {ask}",
            "Check that the resolver is running, and that port 53 is open to it for UDP and TCP."
            if silent
            else "Restore the record, or the forwarding of its zone. Check that resolv.conf lists a resolver "
            "that knows the cluster's zone.",
        ],
        severity=severity,
        confidence=Confidence.INFERRED if guessed else Confidence.OBSERVED,
        covers=case.trouble(
            server
            for each in resolvers
            for server in case.by_address.get(each.address, ())
            if server.port == DNS_PORT
        ),
    )
    assert made.finding
    matches = " || ".join(
        f'dns.qry.name contains "{name}"'
        for name in names
        if name.replace("-", "").replace(".", "").isalnum()
    )
    finding = replace(
        made.finding,
        names=tuple(map(printable, names)),
        display_filter=matches or "dns",
        start_us=min(s.first_us for s in bad),
        end_us=max(s.active_us for s in bad),
    )
    return replace(made, finding=finding)


def _dead_resolvers(case: Case) -> Iterator[Unexplained]:
    """Where nothing says what the API is called, a resolver that has stopped answering may be the cause."""
    if case.cluster.api_locations or _by_name(case):
        return
    asked = (s for s in case.lookups if not _is_application(case, s))
    for own in grouped(asked, lambda s: s.client_ip).values():
        worked_us = max((s.last_us for s in own if s.result in _REPLIES), default=0)
        bad = [s for s in own if s.first_us > worked_us and (s.result != LookupResult.PENDING or s.retries)]
        if bad and _is_repeated(case, bad):
            names = wording.listing(printable(s.name) for s in bad if s.name)
            yield Unexplained(
                f"{counted(total(bad), 'lookup')} of {names} ended in {_results(bad)}, and none "
                "worked since; "
                "give --cluster with kubeadm-config or Infrastructure to tell whether that is the API's name",
                tuple(wording.party(case, ip) for ip in dict.fromkeys(s.resolver_ip for s in bad) if ip),
            )


def claims(case: Case) -> Iterator[Claim | Unexplained]:
    yield from _dead_resolvers(case)
    failing: dict[str, list[LookupRollup]] = {}
    for name, lookups in _by_name(case).items():
        if not (bad := _failures(name, lookups)):
            continue
        if (run := _lasting(bad, lookups)) and _is_repeated(case, run):
            failing[name] = run
        elif doubts := _doubts(case, bad, run, lookups):
            yield Unexplained(
                f"{counted(total(doubts), 'lookup')} of {printable(name)} ended in {_results(doubts)}"
                + (", and none worked since" if doubts is run else ", among others that worked"),
                tuple(wording.party(case, ip) for ip in dict.fromkeys(s.resolver_ip for s in doubts) if ip),
            )
        elif _is_repeated(case, bad) and any(s.result == LookupResult.ANSWERED for s in lookups):
            yield _claim(case, [name], bad, Severity.NOTE)
    if failing:
        bad = sorted((s for run in failing.values() for s in run), key=lambda s: s.number)
        yield _claim(case, list(failing), bad, Severity.FAULT)
