"""What every source yields. A source is a generator of ticks; closing it releases all it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import pyarrow as pa

from dialtrace.flows.lookups import no_lookups


class Source(StrEnum):
    LIVE = "live"
    CAPTURE = "capture"
    CHECK = "check"
    TEXT = "text"
    MERGED = "merged"


class Capability(StrEnum):
    """A kind of fact that a trace could have seen. Without it, absence proves nothing."""

    PACKETS = "packets"  # MAC addresses, segment sizes
    ERRNO = "errno"
    DROPS = "drops"
    STALLS = "stalls"
    INBOUND = "inbound"  # connects that arrive here
    NAT = "nat"
    LOOKUPS = "lookups"
    PAYLOAD = "payload"  # TLS progress, CONNECTs, requests and their answers


@dataclass(frozen=True)
class TraceInfo:
    """A trace so far: every count is a total. Parquet files keep it in their metadata."""

    source: Source
    node: str | None = None
    inputs: tuple[str, ...] = ()
    start_us: int | None = None
    clock_us: int | None = None  # the source's own time, since the epoch; at the end, the end
    gaps: tuple[tuple[int, int], ...] = ()  # spans between those two that were not traced
    ports: frozenset[int] | None = None  # None is all ports
    named_ports: frozenset[int] = frozenset()  # those that the user asked about, which are always judged
    capabilities: frozenset[Capability] = frozenset()
    addresses: tuple[str, ...] = ()  # the observing host's own
    vrrp_addresses: tuple[str, ...] = ()  # those that VRRP advertised, which are VIPs
    clock_steps: tuple[tuple[int, int], ...] = ()  # when the source's clock jumped, and by how much
    exited_pids: frozenset[int] = frozenset()  # clients that had a connect fail and are gone
    seen: int = 0  # packets or events read
    lost: Mapping[str, int] = field(default_factory=dict)  # by reason; any of it makes the trace incomplete
    lossy: tuple[tuple[int, int], ...] = ()  # the spans that hold all those losses, where that is known
    skipped: Mapping[str, int] = field(default_factory=dict)  # packets not decoded, by reason
    warnings: tuple[str, ...] = ()  # only ever grows
    progress: float | None = None  # 0 to 1, where the size is known
    parts: tuple["TraceInfo", ...] = ()  # each node's own, in a merged trace, on the common clock
    offset_us: int | None = None  # how far a part's clock was ahead of the common one
    transcript: str = ""  # JSON: the cluster context that came with text


@dataclass(frozen=True)
class Tick:
    """One step of a trace.

    `final` rows are never sent again. `open` replaces the previous tick's, and is empty unless the
    source was asked for snapshots. A source's last tick moves all that is still open to `final`.
    """

    final: pa.Table
    open: pa.Table
    info: TraceInfo
    lookups: pa.Table = field(default_factory=no_lookups)  # final, like `final`
