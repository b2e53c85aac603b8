"""A node sends SYNs out still addressed to a ClusterIP, because its kube-proxy rules are missing."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Source
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case, client_host, grouped, in_order, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.control_plane import applications
from dialtrace.rules.diagnosis import Evidence, Party, Scope, Severity
from dialtrace.rules.evidence import path_evidence, period, seen
from dialtrace.rules.history import History, enough_silence
from dialtrace.rules.needs import connects
from dialtrace.rules.presence import is_cluster_ip
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import symptoms
from dialtrace.text import counted, printable

ID = "service-not-translated"
OVERRIDES = ("webhook-unreachable",)


def needs(case: Case) -> str | None:
    return (
        connects(case) if case.cluster.services or case.cluster.service_subnets else "--cluster with Services"
    )


@once_per_case
def _empty(case: Case) -> frozenset[tuple[str, str]]:
    return case.cluster.endpoints_listed - {
        (e.namespace, e.service) for e in case.cluster.endpoints if e.ready
    }


def _should_be_translated(case: Case, rollup: Rollup) -> bool:
    """kube-proxy has no rule to translate a Service that is empty or deleted, or a port that it lacks."""
    if service := case.names.service_at(rollup.server_ip):
        if (service.namespace, service.name) in _empty(case):
            return False
        return is_cluster_ip(case, rollup.server_ip) and rollup.server_port in (
            service.ports or [rollup.server_port]
        )
    return not case.cluster.services and is_cluster_ip(case, rollup.server_ip)


@once_per_case
def _is_of_an_uplink(case: Case, node: str | None) -> bool:
    """Whether a capture of one interface is of a node's NIC, where every SYN has been through kube-proxy."""
    own = [s for s in case.rollups if s.node == node and s.outcome in (Outcome.CONNECTED, Outcome.OLDER)]
    between_hosts = any(case.names.host_at(s.client_ip) and not case.names.pod_at(s.server_ip) for s in own)
    return between_hosts and not any(is_cluster_ip(case, s.server_ip) for s in own)


def _left_untranslated(case: Case, rollup: Rollup) -> bool:
    if rollup.backend_ip or rollup.outcome not in (Outcome.UNANSWERED, Outcome.UNREACHABLE, Outcome.REJECTED):
        return False
    if rollup.left_as:
        return rollup.left_as == rollup.server_ip
    if sender := rollup.icmp_from:  # only a router further on shows that it left
        return sender not in (rollup.client_ip, rollup.server_ip) and not case.names.node_of(sender)
    if case.view(rollup).source is not Source.CAPTURE:
        return False
    # DNAT comes before masquerade, and before any interface sees the host's own packets.
    from_the_host = rollup.snat_ip or case.names.host_at(rollup.client_ip)
    return bool(from_the_host) or (rollup.direction is None and _is_of_an_uplink(case, rollup.node))


def _node(case: Case, first: Rollup) -> Party:
    name = first.client_node or first.node
    return wording.node_party(case, name, first.snat_ip or first.client_ip)


def _fault(case: Case, bad: list[Rollup]) -> Claim:
    nodes = [_node(case, own[0]) for own in grouped(bad, client_host).values()]
    name = bad[0].client_node or bad[0].node
    proxy = next((pod for pod in case.cluster.pods if pod.service_proxy and pod.node == name), None)
    evidence = [
        seen(
            f"The SYNs of {counted(total(bad), 'connect')} left with the ClusterIP still as their "
            "destination.",
            bad,
        ),
        *path_evidence(case, bad),
    ]
    host = printable(nodes[0].name or nodes[0].address)
    steps = [
        f"On {host}, look for the Service's rule: iptables-save -t nat | grep -F "
        f"{quoted(bad[0].server_ip)} (or nft list ruleset, ipvsadm -Ln)"
    ]
    if proxy:
        state = f"{proxy.phase or 'listed'}{', not ready' * (proxy.ready is False)}"
        evidence.append(
            Evidence(printable(f"{proxy.namespace}/{proxy.name}, which should write the rules, is {state}."))
        )
        kubectl, pod = f"kubectl -n {quoted(proxy.namespace)}", quoted(proxy.name)
        steps.append(
            f"Read why it does not sync, then restart it: {kubectl} logs {pod}; {kubectl} delete pod {pod}"
        )
    else:
        steps.append(
            f"Check that kube-proxy, or what replaces it, runs on {host} and reaches the API server."
        )
    return claim(
        case,
        ID,
        f"kube-proxy on {wording.listing(map(wording.label, nodes))} does not translate "
        f"{wording.servers(case, bad)}: {tally(case, bad, lasting=True, whose=True)}",
        bad,
        culprits=nodes,
        evidence=evidence,
        next_steps=steps,
        scope=Scope.CLIENT if len(nodes) == 1 else None,
        covers=symptoms(case, bad),
    )


def claims(case: Case) -> Iterator[Claim]:
    # An application's dials show the state of its node's rules as well as any.
    mine = (
        s for server in case.failing for s in server.failed if s in applications(case) or case.unclaimed([s])
    )
    escaped = in_order(s for s in mine if _should_be_translated(case, s) and _left_untranslated(case, s))
    if not escaped:
        return
    connected = (
        s for s in case.rollups if s.outcome == Outcome.CONNECTED and is_cluster_ip(case, s.server_ip)
    )
    translated = grouped(connected, client_host)
    broken: list[Rollup] = []
    for host, bad in grouped(escaped, client_host).items():
        good = translated.get(host, [])
        ended_us = max(s.last_us for s in bad)
        if any(not s.retried and s.first_us < ended_us and s.last_us > bad[0].first_us for s in good):
            # Other Services worked meanwhile, so each of the control plane's is judged by itself.
            for server, own in grouped(case.unclaimed(bad), case.server_of).items():
                broken += History(case, own, [s for s in good if case.server_of(s) is server]).lasting(
                    enough_silence
                )
        elif not any(s.last_us > ended_us or (s.retried and s.active_us > ended_us) for s in good):
            broken += bad if total(bad) > 1 and enough_silence(bad) else []
        else:
            summary = (
                f"kube-proxy on {wording.label(_node(case, bad[0]))} had no rule for "
                f"{wording.servers(case, bad)} "
                f"{period(bad)}: {tally(case, bad)}; Services are translated since"
            )
            yield claim(
                case, ID, summary, bad, culprits=[_node(case, bad[0])], severity=Severity.NOTE, dismisses=True
            )
    if broken:
        yield _fault(case, in_order(broken))
