"""The tunnel to one node is blocked, so all of its pods are out of reach while the node itself answers."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import stalls, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, final_destination, grouped, in_order, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.control_plane import applications
from dialtrace.rules.diagnosis import Confidence, Party, Severity
from dialtrace.rules.evidence import inferred, path_evidence, period, seen
from dialtrace.rules.history import enough_silence
from dialtrace.rules.needs import connects
from dialtrace.rules.partition import HostPair, apart, cut_off
from dialtrace.rules.presence import is_gone, is_pod_address
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

ID = "overlay-blocked"
OVERRIDES = ("webhook-unreachable",)

_DEVICES = (
    "flannel.",
    "flannel-v6",
    "vxlan",
    "genev_sys",
    "tunl0",
    "cilium_vxlan",
    "cilium_geneve",
    "ovn-k8s-mp0",
)
_CARRIERS = {
    "vxlan": "UDP 8472 (flannel, Cilium) or 4789 (Calico, OpenShift SDN)",
    "geneve": "UDP 6081",
    "ipip": "IP protocol 4",
    "gre": "IP protocol 47",
}


@once_per_case
def _has_overlay(case: Case) -> bool:
    devices = (held.interface for held in case.cluster.host_addresses)
    return any(name.startswith(_DEVICES) for name in devices) or any(s.tunnel for s in case.rollups)


def needs(case: Case) -> str | None:
    return connects(case) if _has_overlay(case) else "a trace with tunnelled traffic in it"


def _host(case: Case, address: str) -> str:
    return case.names.host_at(address) or address


def _ends(case: Case, rollup: Rollup) -> HostPair | None:
    """The two nodes between which it travels inside the overlay."""
    if rollup.tunnel_from and rollup.tunnel_to:
        return _host(case, rollup.tunnel_from), _host(case, rollup.tunnel_to)
    near, far = rollup.client_node, rollup.server_node
    # A trace that shows tunnels would have shown this one's.
    hidden = not _shows_tunnels(case, rollup.node) and is_pod_address(case, final_destination(rollup)[0])
    return (near, far) if near and far and near != far and hidden else None


@once_per_case
def _shows_tunnels(case: Case, node: str | None) -> bool:
    return any(s.tunnel and s.node == node and s.outcome >= Outcome.REFUSED for s in case.rollups)


def _worked_us(rollup: Rollup) -> int:
    """When it last showed that packets pass both ways."""
    if rollup.outcome > Outcome.OLDER:
        return 0
    began_us = rollup.last_us if rollup.outcome == Outcome.CONNECTED else 0
    talked_us = min(rollup.client_data_time or 0, rollup.server_data_time or 0)
    return began_us if rollup.stall_side else max(began_us, talked_us)


def _is_every_pod(case: Case, bad: list[Rollup], both_ways: list[Rollup]) -> bool:
    """One pod that does not answer may have been deleted, or have a network policy."""
    stalled = [s for s in both_ways if stalls.is_stuck(s)]
    pods = {final_destination(s)[0] for s in (*bad, *stalled)}
    return sum(not is_gone(case, address) for address in pods) > 1 and enough_silence(bad)


@once_per_case
def _plain(case: Case) -> dict[str, list[Rollup]]:
    """Each node's connections outside the overlay with other machines."""
    found: dict[str, list[Rollup]] = {}
    for s in case.rollups:
        if not _ends(case, s) and (s.client_node != s.server_node or not s.client_node):
            for address in {s.snat_ip or s.client_ip, final_destination(s)[0]}:
                found.setdefault(_host(case, address), []).append(s)
    return found


def _parties(case: Case, hosts: list[str], bad: list[Rollup]) -> list[Party]:
    outer = {_host(case, ip): ip for s in bad for ip in (s.tunnel_from, s.tunnel_to) if ip}
    return [
        wording.party(case, outer[host])
        if host in outer
        else wording.node_party(case, host, bad[0].server_ip)
        for host in hosts
    ]


def _fault(case: Case, hosts: list[str], bad: list[Rollup], covers: list[Rollup]) -> Claim | None:
    plain = [s for host in hosts for s in _plain(case).get(host, [])]
    working = [s for s in plain if _worked_us(s) > bad[0].first_us]
    ready = all((node := wording.nodes_by_name(case).get(host)) and node.ready for host in hosts)
    if not working and (not ready or any(s.outcome == Outcome.UNANSWERED for s in plain)):
        return None  # the node may simply be down
    nodes = _parties(case, hosts, bad)
    kind = next((s.tunnel for s in bad if s.tunnel), None)
    where = wording.listing(map(wording.label, nodes))
    pods = counted(len({final_destination(s)[0] for s in bad}), "pod")
    return claim(
        case,
        ID,
        f"The {printable(kind).upper() + ' ' if kind else ''}overlay to {where} is blocked: "
        f"{tally(case, bad, lasting=True)}, to {pods}, while "
        + ("plain TCP with that node works" if working else "the node is Ready"),
        bad,
        culprits=nodes,
        evidence=[
            *path_evidence(case, bad),
            seen(f"{counted(total(working), 'connection')} outside the overlay worked meanwhile.", working)
            if working
            else inferred("No plain connection shows that the node is up, but its Node is Ready."),
        ],
        next_steps=[
            "Allow "
            f"{_CARRIERS.get(kind or '', 'the tunnel (UDP 8472, 4789 or 6081, or IP protocol 4)')} both ways "
            f"between {where} and the other nodes, in security groups and host firewalls.",
            f"If it is allowed, check the CNI's pod on that node, and the tunnel device's checksum offload: "
            "kubectl get pods -A -o wide --field-selector "
            f"{quoted(f'spec.nodeName={nodes[0].name or hosts[0]}')}",
        ],
        confidence=Confidence.OBSERVED if working and kind else Confidence.INFERRED,
        covers=covers,
    )


def claims(case: Case) -> Iterator[Claim]:
    if not case.failing or not _has_overlay(case):
        return
    tunnelled = [(ends, s) for s in case.rollups if (ends := _ends(case, s))]
    broken: dict[HostPair, list[Rollup]] = {}
    covers: dict[frozenset[str], list[Rollup]] = {}
    working: set[HostPair] = set()
    for hosts, link in grouped(tunnelled, lambda pair: frozenset(pair[0])).items():
        rollups = [s for _, s in link]
        # An application's dials show the state of the tunnel as well as any.
        silent = [
            s
            for s in rollups
            if s.outcome == Outcome.UNANSWERED and (s in applications(case) or case.unclaimed([s]))
        ]
        worked_us = max(map(_worked_us, rollups))
        bad = [s for s in silent if s.last_us > worked_us]
        if bad and worked_us < bad[0].first_us + SECOND_US and _is_every_pod(case, bad, rollups):
            for s in bad:
                broken.setdefault(_ends(case, s) or link[0][0], []).append(s)
            covers[hosts] = [s for s in rollups if case.is_trouble(s) and s.active_us > worked_us]
        elif worked_us and not bad:
            working.add(link[0][0])
            yield from _healed(case, link[0][0][1], silent, rollups)
    for pairs in apart(sorted(broken, key=lambda pair: -total(broken[pair]))):
        bad = in_order(s for pair in pairs for s in broken[pair])
        own = [s for link in set(map(frozenset, pairs)) for s in covers[link]]
        yield from filter(None, [_fault(case, cut_off(pairs, working), bad, own)])


def _healed(case: Case, far: str, silent: list[Rollup], rollups: list[Rollup]) -> Iterator[Claim]:
    """A gap in which nothing crossed the tunnel is over once anything does, whichever pod was dialled."""
    if not silent or not _is_every_pod(case, silent, []):
        return
    began_us, ended_us = silent[0].first_us, max(s.last_us for s in silent)
    crossed = (s for s in rollups if s.outcome == Outcome.CONNECTED and not s.retried)
    if not any(began_us < moment < ended_us for s in crossed for moment in (s.first_us, s.last_us)):
        (node,) = _parties(case, [far], silent)
        summary = (
            f"The overlay to {wording.label(node)} was blocked {period(silent)}: "
            f"{tally(case, silent)}; it is over"
        )
        yield claim(case, ID, summary, silent, culprits=[node], severity=Severity.NOTE, dismisses=True)
