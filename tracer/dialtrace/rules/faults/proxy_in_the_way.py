"""Clients send the cluster's own traffic to a forward proxy, which will not or cannot carry it."""

import ipaddress
import re
from collections.abc import Iterator
from itertools import islice

from dialtrace.cluster.ip import canonical, host_and_port
from dialtrace.flows import ports
from dialtrace.rules import sessions, wording
from dialtrace.rules.api_names import CUT_MARK, api_name, is_declared
from dialtrace.rules.case import Case, grouped, in_order, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, period, seen
from dialtrace.rules.fronts import is_api_service
from dialtrace.rules.history import enough_answers
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

ID = "proxy-in-the-way"
OVERRIDES = ("client-gave-up", "firewall-reject", "listener-down", "port-filtered", "tls-handshake-failure")

AUTHENTICATE = 407


def needs(case: Case) -> str | None:
    if any(
        _how(case, s) and _place(s.proxy_target)[0].endswith(CUT_MARK) for s in case.rollups if s.proxy_target
    ):
        return "the whole of each CONNECT's target (tcpdump -s 256)"
    return sessions.lacks_payload(case) or connects(case)


def _place(target: str) -> tuple[str, int]:
    """The port is 0 where the snap length cut it off. A host that was cut keeps the mark."""
    whole = re.sub(r"(:\d*)?\*$", "", target) if re.search(r"\]|^[^[]*:", target) else target
    return host_and_port(whole, 0) or (target, 0)


@once_per_case
def _is_control_plane(case: Case, target: str) -> bool:
    host, port = _place(target)
    name = api_name(case, host)
    return (
        port in (ports.API, ports.KUBELET, *ports.ETCD, 22623)
        or host.startswith("api-int.")
        or bool(name and is_declared(case, name))
        or host in case.cluster.api_addresses
        or is_api_service(case, host)
        or (port in ports.CONTROL_PLANE - {ports.HTTPS} and _is_inside(case, target))
    )


@once_per_case
def _is_inside(case: Case, target: str) -> bool:
    host, _ = _place(target)
    cluster = case.cluster
    if not canonical(host):
        return host.endswith((".svc", f".{cluster.dns_domain}")) or any(host == n.name for n in cluster.nodes)
    subnets = (ipaddress.ip_network(each.cidr) for each in (*cluster.service_subnets, *cluster.pod_subnets))
    return bool(case.names.of(host)) or any(ipaddress.ip_address(host) in subnet for subnet in subnets)


def _matters(case: Case, rollup: Rollup) -> bool:
    """An application's way to its own Services is its own affair."""
    target = rollup.proxy_target or ""
    is_system = not rollup.namespace or case.cluster.is_system_namespace(rollup.namespace)
    return _is_control_plane(case, target) or (is_system and _is_inside(case, target))


def _has_worked(rollup: Rollup) -> bool:
    return 200 <= (rollup.proxy_status or 0) < 300


def _how(case: Case, rollup: Rollup) -> str | None:
    if rollup.proxy_status:
        return None if _has_worked(rollup) else str(rollup.proxy_status)
    return "no answer" if case.unserved(rollup) else None


def _claim(case: Case, bad: list[Rollup], good: list[Rollup], severity: Severity) -> Claim:
    by_target = grouped(bad, lambda s: s.proxy_target or "")
    hosts = ",".join(islice(dict.fromkeys(_place(each)[0] for each in by_target), MOST_PATHS_TOLD))
    answers = " or ".join(dict.fromkeys(_how(case, s) or "" for s in bad))
    carried = total(s for s in case.server_of(bad[0]).rollups if _has_worked(s) and not _matters(case, s))
    behind = set(map(_place, by_target))
    proxy = (
        {bad[0].server_ip, *case.own_addresses(bad[0])}
        if bad[0].direction == "inbound"
        else {bad[0].server_ip}
    )
    return claim(
        case,
        ID,
        f"{wording.clients(case, bad)} asked the proxy {wording.servers(case, bad)} for "
        f"{wording.listing(map(printable, by_target))}, in the cluster: "
        f"{wording.out_of(total(bad), total(bad) + total(good), 'CONNECT')} drew {answers}"
        + "; later ones worked" * (severity is Severity.NOTE)
        + f"; it carried {carried:,} to outside names" * bool(carried),
        bad,
        evidence=[
            seen(
                f"{counted(total(own), 'CONNECT')} to {printable(target)} drew {_how(case, own[0])}, "
                f"{period(own)}.",
                own,
            )
            for target, own in islice(by_target.items(), MOST_PATHS_TOLD)
        ],
        next_steps=[
            f"Add {printable(hosts)} to the client's NO_PROXY, with the node, pod and Service subnets "
            "and .svc; "
            "then restart it.",
            "It is set in the unit's drop-ins for a kubelet, in the manifest for a static pod, and in "
            "spec.noProxy of proxy/cluster on OpenShift.",
        ],
        severity=severity,
        # The proxy's own tries at those places, where the trace has them.
        covers=[
            s for ip in proxy for s in case.by_client.get(ip, ()) if (s.server_ip, s.server_port) in behind
        ],
    )


def claims(case: Case) -> Iterator[Claim]:
    tunnels = [s for s in case.rollups if s.proxy_target and _matters(case, s)]
    for asked in grouped(tunnels, case.server_of).values():
        lasting: list[Rollup] = []
        for own in grouped(asked, lambda s: s.proxy_target).values():
            worked_us = max((s.last_us for s in own if _has_worked(s)), default=0)
            # Some clients send their credentials only when they are asked for them.
            failed = (s for s in own if _how(case, s) and not (worked_us and s.proxy_status == AUTHENTICATE))
            lasting += (s for s in failed if s.last_us > worked_us)
        good = list(filter(_has_worked, asked))
        past = [s for s in asked if _how(case, s) and s.proxy_status != AUTHENTICATE]
        if lasting and enough_answers(in_order(lasting)):
            yield _claim(case, in_order(lasting), good, Severity.FAULT)
        elif good and total(past) > 1:
            yield _claim(case, past, good, Severity.NOTE)
