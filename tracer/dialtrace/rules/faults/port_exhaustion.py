"""A client has no free source port left for a destination."""

from collections.abc import Iterator

from dialtrace.flows.schema import NO_ADDRESS
from dialtrace.flows.tick import Capability
from dialtrace.rules import limits, wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim, dismissal
from dialtrace.rules.evidence import path_evidence, period
from dialtrace.rules.needs import kernel
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

ID = "port-exhaustion"
OVERRIDES = ("stale-backend",)


def needs(case: Case) -> str | None:
    return kernel(case, Capability.ERRNO)


def _with_address(case: Case, failed: Rollup) -> Rollup:
    """The kernel may undo the source address along with the connect; the client's others still have it."""
    if failed.client_ip not in NO_ADDRESS:
        return failed
    same = (s for s in case.server_of(failed).rollups if s.node == failed.node and s.direction != "inbound")
    return failed._replace(
        client_ip=next((s.client_ip for s in same if s.client_ip not in NO_ADDRESS), failed.client_ip)
    )


def claims(case: Case) -> Iterator[Claim]:
    failed = case.unclaimed(s for server in case.failing for s in server.failed if s.errno == "EADDRNOTAVAIL")
    # Dialling IPv6 from a host that has no IPv6 address gives the same error.
    addressed = (_with_address(case, s) for s in failed)
    for bad in grouped(addressed, lambda s: (s.node, s.client_ip)).values():
        if bad[0].client_ip == "::":
            yield dismissal(bad)
            continue
        yield claim(
            case,
            ID,
            f"{wording.clients(case, bad)} has run out of source ports for {wording.servers(case, bad)}: "
            f"{counted(total(bad), 'connect')} failed with EADDRNOTAVAIL {period(bad)}",
            bad,
            culprits=[wording.client_party(case, bad[0])],
            evidence=path_evidence(case, bad),
            next_steps=[
                f"See what holds the ports: ss -tan dport = :{bad[0].server_port}",
                "Have the client reuse or close its connections, or widen net.ipv4.ip_local_port_range.",
            ],
            severity=limits.severity(case, bad),
        )
