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
    zone: str | None = None


@dataclass(frozen=True)
class Evidence:
    """One statement that a reader can check."""

    text: str
    confidence: Confidence = Confidence.OBSERVED
    time_us: int | None = None
    frames: tuple[int, ...] = ()
    node: str | None = None  # whose capture has those frames
    origin: str | None = None  # the file of text that says so
    lines: tuple[int, ...] = ()


@dataclass(frozen=True)
class DialPath:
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
    paths: tuple[DialPath, ...] = ()  # where its connections are
    examples: tuple[RowRef, ...] = ()  # a few of them that show the fault
    absorbed: tuple[str, ...] = ()  # the ids of the plainer faults that it explains
    names: tuple[str, ...] = ()  # the DNS names that it is about
    failed: int = 0  # connects that show it...
    attempts: int = 0  # ...of so many on its paths
    start_us: int | None = None  # the first and last of them
    end_us: int | None = None


@dataclass(frozen=True)
class Unexplained:
    """Control-plane trouble that no finding accounts for."""

    summary: str
    parties: tuple[Party, ...] = ()
    next_steps: tuple[str, ...] = ()
    paths: tuple[DialPath, ...] = ()


@dataclass(frozen=True)
class Incident:
    """One spell of trouble, over or not."""

    id: str  # the fault that it was
    summary: str
    start_us: int
    end_us: int | None  # None while it lasts
    culprits: tuple[Party, ...]
    affected: tuple[Party, ...] = ()
    location: Location | None = None
    paths: tuple[DialPath, ...] = ()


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
    unexplained: tuple[Unexplained, ...] = ()
    incidents: tuple[Incident, ...] = ()  # oldest first
    next_steps: tuple[str, ...] = ()  # what would settle a verdict that rests on text or on objects
