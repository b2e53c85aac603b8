"""The parts of a diagnosis in words, for every kind of report."""

import re
from collections.abc import Iterator, Sequence

from dialtrace.flows.schema import Location
from dialtrace.flows.summary import RESULTS
from dialtrace.rules.diagnosis import Confidence, Diagnosis, Evidence, Finding, Incident, Party, Unexplained
from dialtrace.rules.wording import listing
from dialtrace.text import duration, moment, printable, utc

Facts = Iterator[tuple[str, list[str]]]  # each is a heading and its items

LOCATIONS: dict[str, str] = {
    Location.CLIENT_NODE: "never left the client's node",
    Location.FORWARD_PATH: "left the client's node and never arrived",
    Location.SERVER_NODE: "arrived at the server's node and was dropped there",
    Location.RETURN_PATH: "was answered, and the answer was lost on the way back",
}
# A path's counts, the worst first, and the words for each. Those that broke are among the connected too.
COUNTED = {**{result: result for result in RESULTS}, "broke": "then broke"}
_PARTIES_LISTED = 5
_CLOCK_NOTICED_US = 10_000
_PROGRAMS = "conntrack|curl|dialtrace|dig|getent|ip|journalctl|kubectl|nft|oc|openssl|ping|ss|sudo|tcpdump"
_STEP_AND_COMMAND = re.compile(rf"(|.*?:) ?((?:{_PROGRAMS}) .*[^.])")


def iso(time_us: int | None) -> str | None:
    return None if time_us is None else moment(time_us).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def step_and_command(step: str) -> tuple[str, str]:
    """A next step's words, and the command that ends it, which must survive being copied."""
    match = _STEP_AND_COMMAND.fullmatch(step)
    return (match[1], match[2]) if match else (step, "")


def label(party: Party) -> str:
    named = party.name and party.address and party.name != party.address
    return printable(f"{party.name} ({party.address})" if named else party.name or party.address)


def by_zone(parties: Sequence[Party]) -> dict[str | None, list[Party]]:
    zones: dict[str | None, list[Party]] = {}
    for party in parties:
        zones.setdefault(party.zone, []).append(party)
    return zones


def parties(some: Sequence[Party]) -> str:
    """Such as "a (192.0.2.1) and b (192.0.2.2) in zone east; c (192.0.2.3) in zone west"."""
    return "; ".join(
        listing(map(label, own), _PARTIES_LISTED) + (f" in zone {printable(zone)}" if zone else "")
        for zone, own in by_zone(some).items()
    )


def where(location: str) -> str:
    return f"The connect {LOCATIONS[location]} ({location})."


def citation(evidence: Evidence) -> str:
    """Where to check it, such as "frames 7, 9 on master-0" or "kubelet.log:12"."""
    cited = []
    if evidence.frames:
        whose = f" on {evidence.node}" if evidence.node else ""
        cited.append(f"frame{'s' * (len(evidence.frames) > 1)} {', '.join(map(str, evidence.frames))}{whose}")
    if evidence.origin:
        cited.append(evidence.origin + ":" * bool(evidence.lines) + ", ".join(map(str, evidence.lines)))
    return printable("; ".join(cited))


def period(incident: Incident) -> str:
    if incident.end_us is None:
        return f"since {utc(incident.start_us)}, and not over"
    start, end = utc(incident.start_us).removesuffix(" UTC"), utc(incident.end_us)
    until = end.removeprefix(f"{start.split()[0]} ")
    return f"{start} to {until} ({duration(incident.end_us - incident.start_us)})"


def sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."


def _cited(evidence: Evidence) -> str:
    cited = citation(evidence)
    if not cited:
        return evidence.text
    return f"{evidence.text} {'F' + cited[1:] if evidence.frames else 'See ' + cited}."


def _present(sections: dict[str, list[str]]) -> Facts:
    return ((heading, items) for heading, items in sections.items() if any(items))


def culprit_title(trouble: Finding | Incident) -> str:
    """Where the fault is on the way, the server only marks which way."""
    if trouble.location in (Location.FORWARD_PATH, Location.RETURN_PATH):
        return "Path to"
    return "Culprits" if len(trouble.culprits) > 1 else "Culprit"


def blame(trouble: Finding | Incident) -> Facts:
    return _present(
        {
            culprit_title(trouble): [parties(trouble.culprits)],
            "Affected": [parties(trouble.affected)],
            "Location": [where(trouble.location) if trouble.location else ""],
        }
    )


def finding_facts(finding: Finding) -> Facts:
    def evidence(confidence: Confidence) -> list[str]:
        return [_cited(item) for item in finding.evidence if item.confidence == confidence]

    yield from blame(finding)
    yield from _present(
        {
            "Explains": [", ".join(finding.absorbed)],
            "Seen": evidence(Confidence.OBSERVED),
            "Inferred": evidence(Confidence.INFERRED),
            "Next": list(finding.next_steps),
            "Filter": [finding.display_filter or ""],
            "More": [f"dialtrace explain {finding.id}"],
        }
    )


def unexplained_facts(trouble: Unexplained) -> Facts:
    return _present({"Next": list(trouble.next_steps)})


def not_checked(diagnosis: Diagnosis) -> dict[str, list[str]]:
    """The ids of the rules that could not run, by what they need."""
    by_need: dict[str, list[str]] = {}
    for entry in diagnosis.skipped:
        by_need.setdefault(entry.needs, []).append(entry.id)
    return by_need


def trace_facts(diagnosis: Diagnosis) -> Facts:
    """What the verdict rests on, and what it leaves out."""
    if diagnosis.start_us is not None and diagnosis.end_us is not None:
        yield "Traced", [f"{duration(diagnosis.end_us - diagnosis.start_us)} from {utc(diagnosis.start_us)}"]
    if len(diagnosis.clock_offsets_us) > 1:
        yield "Clocks", [_clocks(diagnosis.clock_offsets_us)]
    yield from _present(
        {
            "Incomplete": list(diagnosis.incomplete),
            "Not checked": [
                f"{', '.join(ids)}: needs {need}" for need, ids in not_checked(diagnosis).items()
            ],
        }
    )


def _clocks(offsets_us: Sequence[tuple[str, int | None]]) -> str:
    """The nodes whose clocks are furthest off, and those whose offset is unknown."""
    known = sorted(((us, node) for node, us in offsets_us if us is not None), key=lambda pair: -abs(pair[0]))
    off = [f"{printable(node)} {us / 1e6:+.3f} s" for us, node in known if abs(us) >= _CLOCK_NOTICED_US]
    unknown = [printable(node) for node, us in offsets_us if us is None]
    parts = [f"corrected for {listing(off, _PARTIES_LISTED)}"] if off else []
    if len(known) > 1 and not off:
        parts.append(f"agree to within {duration(_CLOCK_NOTICED_US)}")
    if unknown:
        parts.append(f"unknown for {listing(unknown, _PARTIES_LISTED)}, with no handshake to match")
    return "; ".join(parts)
