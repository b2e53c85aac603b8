"""Two machines hold one VIP, as when keepalived's peers cannot hear each other."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from itertools import pairwise

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import inferred, period, seen
from dialtrace.rules.history import QUIET_US, is_recent
from dialtrace.rules.needs import packets
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

ID = "duplicate-vip"
OVERRIDES = ("stale-backend", "certificate-rejected")

# A failover is one change of MAC address, and failing back is a second.
LEAST_CHANGES = 3
# Failovers that are minutes apart are separate events, however many there are.
CHANGES_WITHIN_US = 5 * QUIET_US
# Both holders announce themselves for a few seconds during a clean handover.
LEAST_CONTEST_US = 10 * SECOND_US
# A reply that has crossed a router carries the router's MAC address, and has lost a hop.
_INITIAL_TTLS = (None, 64, 128, 255)


def needs(case: Case) -> str | None:
    return packets(case)


def _answered_on_link(rollup: Rollup) -> bool:
    # This host's own replies carry the MAC address of whichever interface the client is behind.
    return (
        not rollup.backend_ip
        and rollup.server_ttl in _INITIAL_TTLS
        and rollup.direction not in ("inbound", "local")
    )


def _changes(answered: list[Rollup]) -> list[int]:
    """When the answering MAC address changed."""
    answers = sorted(
        (moment, mac)
        for s in answered
        for moment, mac in (
            (s.first_us, s.server_mac),
            (s.last_us, s.server_mac),
            (s.active_us, s.second_mac),
        )
        if mac
    )
    return [moment for (_, before), (moment, after) in pairwise(answers) if before != after]


def _claim(case: Case, rollups: list[Rollup]) -> Claim | None:
    # Only a connect answered at its first SYN says who held the address at a known time.
    answered = [
        s
        for s in rollups
        if s.server_mac and s.outcome != Outcome.OLDER and not s.retried and _answered_on_link(s)
    ]
    contested = [s for s in rollups if s.rival_mac]
    changes = _changes(answered)
    flapping = any(
        late - early <= CHANGES_WITHIN_US
        for early, late in zip(changes, changes[LEAST_CHANGES - 1 :], strict=False)
    )
    disputed = (
        bool(contested) and max(s.active_us for s in contested) - contested[0].first_us >= LEAST_CONTEST_US
    )
    if not disputed and (
        not flapping or _is_routed(case, rollups[0].server_ip) or _returns_directly(rollups, answered)
    ):
        return None
    shown = answered[1:] + answered[:1] if flapping else contested  # the first example shows a change
    macs = [printable(mac) for s in shown for mac in (s.server_mac, s.second_mac, s.rival_mac) if mac]
    holders = wording.listing(macs if len(set(macs)) > 1 else [*macs, "another"])
    evidence: list[Evidence] = [
        seen(f"{printable(mac or '')} answered {counted(total(own), 'connect')} {period(own)}.", own)
        for mac, own in list(grouped(answered, lambda s: s.server_mac).items())[:4]
    ]
    if disputed:
        evidence.append(
            seen(f"Two MAC addresses kept claiming it by ARP or NDP {period(contested)}.", contested)
        )
    quiet_us = max(QUIET_US, 3 * max((b - a for a, b in pairwise(changes)), default=0))
    current = (flapping and case.end_us(shown[0]) - changes[-1] <= quiet_us) or (
        disputed and is_recent(case, contested)
    )
    vip = wording.party(case, shown[0].server_ip)
    how = f"the one that answers changed {len(changes):,} times" if flapping else "both keep claiming it"
    return claim(
        case,
        ID,
        f"More than one machine {'holds' if current else 'held'} {wording.label(vip)}: {holders}; {how}",
        shown,
        culprits=[vip],
        evidence=[*evidence, inferred("Its holders cannot hear each other's VRRP or leader election.")],
        next_steps=[
            f"Find the holders; on each master: ip -brief addr | grep -F {quoted(vip.address)}",
            "Check that VRRP (IP protocol 112) passes between them, and that their router IDs and "
            "passwords match.",
        ],
        severity=Severity.FAULT if current else Severity.NOTE,
        confidence=Confidence.OBSERVED if disputed else Confidence.INFERRED,
        covers=case.trouble(case.by_address[vip.address], min(s.first_us for s in shown)),
    )


def _returns_directly(rollups: list[Rollup], answered: list[Rollup]) -> bool:
    """Whether one balancer takes the SYNs, and each of its backends answers from its own MAC address."""
    if hops := {s.next_hop_mac for s in answered} - {None}:
        return len(hops) == 1
    if any(s.second_mac or s.stall_side or s.rival_mac for s in rollups):
        return False
    # Had the address moved, a connection to the earlier holder could not have gone on working.
    working_until_us: dict[str | None, int] = {}
    for s in answered:
        if any(mac != s.server_mac and until_us > s.first_us for mac, until_us in working_until_us.items()):
            return True
        if s.lasting:
            working_until_us[s.server_mac] = max(
                working_until_us.get(s.server_mac, 0), s.server_data_time or 0
            )
    return False


def _is_routed(case: Case, address: str) -> bool:
    """Whether this host has networks of that family, and the address is on none of them."""
    ip = ip_address(address)
    own = (ip_network(f"{a.address}/{a.prefix_length}", strict=False) for a in case.cluster.host_addresses)
    networks = [n for n in own if n.version == ip.version and not (n.is_loopback or n.is_link_local)]
    # A DHCPv6 address is a /128, and says nothing of its link's extent.
    return bool(networks) and all(n.num_addresses > 1 and ip not in n for n in networks)


def claims(case: Case) -> Iterator[Claim]:
    # A node's own address can answer from several MAC addresses: a balancing bond, or two NICs on a link.
    fixed = {ip for node in case.cluster.nodes for ip in node.internal_ips} - {
        vip.address for vip in case.cluster.vips
    }
    with_macs = case.unclaimed(
        s for s in case.rollups if (s.server_mac or s.rival_mac) and s.server_ip not in fixed
    )
    for rollups in grouped(with_macs, lambda s: s.server_ip).values():
        # MAC addresses mean something only on one link, so each node's view is judged by itself.
        found = (_claim(case, own) for own in grouped(rollups, lambda s: s.node).values())
        if worst := max(filter(None, found), key=lambda one: one.is_fault, default=None):
            yield worst
