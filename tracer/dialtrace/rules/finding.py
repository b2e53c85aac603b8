"""What the rules conclude."""

from dataclasses import dataclass
from enum import StrEnum

from dialtrace.flows.schema import Location


class Verdict(StrEnum):
    FAULT = "fault"
    HEALTHY = "healthy"
    INCONCLUSIVE = "inconclusive"


class Severity(StrEnum):
    FAULT = "fault"
    NOTE = "note"  # worth knowing; changes no verdict


class Confidence(StrEnum):
    OBSERVED = "observed"
    INFERRED = "inferred"


class Scope(StrEnum):
    """The shape of a fault across nodes."""

    CLIENT = "client"  # one node reaches nobody
    SERVER = "server"  # nobody reaches one node
    PAIR = "pair"  # both ends are fine with everyone else


@dataclass(frozen=True)
class Party:
    address: str
    name: str | None = None


@dataclass(frozen=True)
class Evidence:
    """One statement that a reader can check."""

    text: str
    confidence: Confidence = Confidence.OBSERVED
    time_us: int | None = None
    frames: tuple[int, ...] = ()
    node: str | None = None  # whose capture has those frames


@dataclass(frozen=True)
class Path:
    """The connects from one address to one address and port, as dialled."""

    client_ip: str
    server_ip: str
    server_port: int


@dataclass(frozen=True)
class RowRef:
    node: str | None
    id: int


@dataclass(frozen=True)
class Tunnels:
    """How many konnectivity servers one agent holds a tunnel to, fault or not."""

    agent: Party
    dialled: Party
    held: int
    wanted: int | None
    servers: tuple[Party, ...] = ()  # which ones, where the trace shows it


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    confidence: Confidence
    summary: str
    culprits: tuple[Party, ...]
    affected: tuple[Party, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    next_steps: tuple[str, ...] = ()
    location: Location | None = None
    scope: Scope | None = None
    display_filter: str | None = None  # for Wireshark
    paths: tuple[Path, ...] = ()  # where its connections are
    examples: tuple[RowRef, ...] = ()  # a few of them that show the fault


@dataclass(frozen=True)
class Skipped:
    id: str
    needs: str


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    headline: str  # the verdict in a sentence
    findings: tuple[Finding, ...] = ()  # faults first
    skipped: tuple[Skipped, ...] = ()
    checked: tuple[str, ...] = ()  # ids of the rules that had something to judge
    incomplete: tuple[str, ...] = ()  # what the trace lost, in sentences
    tunnels: tuple[Tunnels, ...] = ()
    clock_offsets_us: tuple[tuple[str, int | None], ...] = ()  # by node; None where nothing matched
    connections: int = 0
    start_us: int | None = None
    end_us: int | None = None
