"""Statements that a reader can check, and a filter that finds their packets."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from dialtrace.rules import wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.diagnosis import Confidence, Evidence
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable, utc

MOST_PATHS_TOLD = 4
MOST_FRAMES = 4
MOST_FILTER_TERMS = 6  # past this, the addresses are listed as a set...
MOST_IN_FILTER = 200  # ...of at most this many


def by_server(rollups: Iterable[Rollup]) -> dict[tuple[str, int], list[Rollup]]:
    return grouped(rollups, lambda s: (s.server_ip, s.server_port))


def seen(text: str, rollups: Sequence[Rollup]) -> Evidence:
    node = next((s.node for s in rollups if s.first_frame), None)  # each node's frames count from 1
    frames = islice((s.first_frame for s in rollups if s.first_frame and s.node == node), MOST_FRAMES)
    return Evidence(text, time_us=min(s.first_us for s in rollups), frames=tuple(frames), node=node)


def inferred(text: str) -> Evidence:
    return Evidence(text, Confidence.INFERRED)


def period(rollups: Sequence[Rollup]) -> str:
    first, last = utc(min(s.first_us for s in rollups)), utc(max(s.last_us for s in rollups))
    if first == last:
        return f"at {first}"
    day = first.split()[0]
    return f"from {first.removesuffix(' UTC')} to {last.removeprefix(day + ' ')}"


def _waiting(bad: Sequence[Rollup]) -> str:
    waiting = total(s for s in bad if s.is_open)
    return f" ({waiting:,} still retrying)" if waiting else ""


def path_evidence(case: Case, bad: Sequence[Rollup]) -> list[Evidence]:
    """A line for each of the worst-hit servers, and what the kernel or the network said."""
    worst = sorted(by_server(bad).values(), key=lambda own: -total(own))
    lines = [
        seen(
            f"{wording.clients(case, own)} to {wording.server(case, own[0])}: "
            f"{counted(total(own), 'connect')} {wording.results(own)}{_waiting(own)}, {period(own)}.",
            own,
        )
        for own in worst[:MOST_PATHS_TOLD]
    ]
    if rest := worst[MOST_PATHS_TOLD:]:
        lines.append(
            Evidence(f"And {sum(map(total, rest)):,} more, to {counted(len(rest), 'other server')}.")
        )
    for (error, sender), own in islice(
        grouped(bad, lambda s: (s.icmp_error, s.icmp_from)).items(), MOST_PATHS_TOLD
    ):
        if error:
            source = f" from {wording.label(wording.party(case, sender))}" if sender else ""
            kind = printable(error).replace("_", " ")
            lines.append(seen(f"{counted(total(own), 'connect')} drew ICMP '{kind}'{source}.", own))
    for told, values in (
        ("connect() failed with", [s.errno for s in bad]),
        ("The kernel dropped their packets with the reason", [s.drop_reason for s in bad]),
    ):
        if any(values):
            lines.append(Evidence(f"{told} {wording.listing(printable(v) for v in values if v)}."))
    return lines


def _field(address: str) -> str:
    return "ipv6.addr" if ":" in address else "ip.addr"


def display_filter(rollups: Sequence[Rollup], culprits: Collection[str]) -> tuple[str | None, list[Evidence]]:
    """Wireshark's filter for these connections, and a warning if it leaves out any culprit."""
    ends = dict.fromkeys(by_server(rollups))
    ends |= dict.fromkeys((s.backend_ip, s.backend_port or s.server_port) for s in rollups if s.backend_ip)
    if not ends:
        return None, []
    covered = {address for address, _ in ends}
    if covered.isdisjoint(culprits):  # they are clients, or lie on the way
        covered.update(s.client_ip for s in rollups)
    others = [address for address in culprits if address not in covered]
    left_out = 0
    if len(ends) + len(others) <= MOST_FILTER_TERMS:
        terms = [f"{_field(ip)} == {printable(ip)} && tcp.port == {port}" for ip, port in ends]
        terms += (f"{_field(ip)} == {printable(ip)}" for ip in others)
    else:
        addresses = list(dict.fromkeys([*culprits, *(address for address, _ in ends)]))
        ports = sorted({port for _, port in ends})
        on_ports = f"tcp.port in {{{', '.join(map(str, ports))}}}" if len(ports) <= MOST_IN_FILTER else "tcp"
        terms = [
            f"{field} in {{{', '.join(map(printable, own))}}} && {on_ports}"
            for field, own in grouped(addresses[:MOST_IN_FILTER], _field).items()
        ]
        left_out = max(0, len(culprits) - MOST_IN_FILTER)
    warning = [Evidence(f"The display filter leaves out {counted(left_out, 'culprit')}.")] if left_out else []
    return " || ".join(f"({term})" for term in terms) if len(terms) > 1 else terms[0], warning
