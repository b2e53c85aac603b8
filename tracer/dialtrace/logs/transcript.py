"""All that text says besides its rows. It travels in `TraceInfo.transcript`, and so in Parquet files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

import msgspec

from dialtrace.cluster.model import Cluster, HostAddress
from dialtrace.errors import DialtraceError
from dialtrace.logs.phrases import Topic


@dataclass(frozen=True)
class Remark:
    topic: Topic
    value: str
    origin: str
    line: int
    host: str | None = None


@dataclass(frozen=True)
class AddressListing:
    """The output of `ip a` or `ipconfig`."""

    host: str | None
    addresses: tuple[HostAddress, ...]
    whole: bool  # every device is there, so it can show that an address is absent
    origin: str
    line: int


@dataclass(frozen=True)
class Transcript:
    cluster: Cluster = field(default_factory=Cluster)
    listings: tuple[AddressListing, ...] = ()
    remarks: tuple[Remark, ...] = ()
    ends: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # each file's blocks' latest times
    cited: Mapping[str, tuple[str, int]] = field(default_factory=dict)  # the row that gave an address or node
    long_blocks: Mapping[str, frozenset[int]] = field(default_factory=dict)

    def end_us(self, origin: str, block: int | None) -> int | None:
        return self.ends.get(origin, {}).get(block or 0)

    def is_long(self, origin: str, block: int | None) -> bool:
        return block in self.long_blocks.get(origin, ())

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


@lru_cache(4)
def decoded(transcript: str) -> Transcript:
    try:
        return msgspec.json.decode(transcript, type=Transcript)
    except msgspec.DecodeError as error:
        raise DialtraceError(
            f"cannot read the pasted tables that a Parquet file carries: {error}. Give the text itself."
        ) from None


def combined(transcripts: Iterable[Transcript]) -> Transcript:
    whole = Transcript()
    for part in transcripts:
        whole = Transcript(
            overlaid(whole.cluster, part.cluster),
            whole.listings + part.listings,
            whole.remarks + part.remarks,
            {**whole.ends, **part.ends},
            {**whole.cited, **part.cited},
            {**whole.long_blocks, **part.long_blocks},
        )
    return whole


_IDENTITY = {
    "nodes": ("name",),
    "pods": ("namespace", "name"),
    "services": ("namespace", "name"),
    "endpoints": ("namespace", "service", "address"),
    "vips": ("address",),
    "api_services": ("name",),
}


def overlaid(first: Cluster, second: Cluster) -> Cluster:
    """Both contexts. Where both describe a thing, the first is believed."""
    merged: dict[str, Any] = {}
    for name in (each.name for each in fields(Cluster)):
        ours, theirs = getattr(first, name), getattr(second, name)
        if not ours or not theirs:
            merged[name] = ours or theirs
        elif isinstance(ours, tuple):
            known = {_identity(name, item) for item in ours}
            merged[name] = (*ours, *(item for item in theirs if _identity(name, item) not in known))
        elif isinstance(ours, dict | frozenset):
            merged[name] = theirs | ours
    return replace(first, **merged)


def _identity(kind: str, item: object) -> object:
    return tuple(getattr(item, key) for key in _IDENTITY[kind]) if kind in _IDENTITY else item
