"""What a Parquet file's metadata says about it: the format version and the trace's `TraceInfo`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store.validation import LAST_TIME_US

# Goes up only when an older reader would misread a file. New columns and keys do not count.
FORMAT_VERSION = 2

VERSION_KEY = "dialtrace.format_version"
TRACE_KEY = "dialtrace.trace"
SEGMENT_KEY = "dialtrace.segment"
LOOKUPS_KEY = "dialtrace.lookups"
TABLE_KEY = "dialtrace.table"
EMPTY_KEY = "dialtrace.empty_columns"
# We write no such key, so another tool has rewritten a file that has it, and may have filled a column in.
_REWRITTEN_KEY = b"ARROW:schema"

_FIRST_TIME_US = -(1 << 50)  # a window may begin before a capture that is dated 1970

_T = TypeVar("_T")


@dataclass(frozen=True)
class SegmentMark:
    """A file's place in a recording."""

    recording: str
    sequence: int
    open_rows: int  # the file ends with this many rows that were still open, which the next one repeats
    # In a compacted one: the final rows and the lookups of each segment that it was made of.
    compacted: tuple[tuple[int, int], ...] = ()

    @property
    def first_sequence(self) -> int:
        return self.sequence - max(0, len(self.compacted) - 1)


@dataclass(frozen=True)
class Footer:
    info: TraceInfo
    segment: SegmentMark | None = None
    empty_columns: frozenset[str] = frozenset()  # all null, so not worth decoding; about half are
    lookups: int = 0  # how many are in the file beside it
    table: str = "flows"


def encode(footer: Footer) -> dict[str, str]:
    metadata = {VERSION_KEY: str(FORMAT_VERSION), TRACE_KEY: json.dumps(_info_as_json(footer.info))}
    if footer.empty_columns:
        metadata[EMPTY_KEY] = ",".join(sorted(footer.empty_columns))
    if footer.lookups:
        metadata[LOOKUPS_KEY] = str(footer.lookups)
    if footer.table != Footer.table:
        metadata[TABLE_KEY] = footer.table
    if footer.segment:
        metadata[SEGMENT_KEY] = json.dumps(vars(footer.segment))
    return metadata


def decode(metadata: Mapping[bytes, bytes] | None, location: str) -> Footer:
    if not metadata or VERSION_KEY.encode() not in metadata:
        raise DialtraceError(
            f"{location} is a Parquet file that dialtrace did not write, or that another tool has "
            f"rewritten: its metadata has no {VERSION_KEY}. Give a file from `-w` or `dialtrace record`."
        )
    try:
        version = int(metadata[VERSION_KEY.encode()])
        if version > FORMAT_VERSION:
            raise DialtraceError(
                f"{location} is in format version {version}, from a newer dialtrace; this one reads up to "
                f"version {FORMAT_VERSION}. Upgrade dialtrace to open it."
            )
        info = _info_from_json(json.loads(metadata[TRACE_KEY.encode()]))
        mark = metadata.get(SEGMENT_KEY.encode())
        empty = b"" if _REWRITTEN_KEY in metadata else metadata.get(EMPTY_KEY.encode(), b"")
        names = frozenset(empty.decode().split(",")) - {""}
        lookups = int(metadata.get(LOOKUPS_KEY.encode(), 0))
        table = metadata.get(TABLE_KEY.encode(), b"").decode() or Footer.table
        return Footer(info, _mark_from_json(json.loads(mark)) if mark else None, names, lookups, table)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise DialtraceError(
            f"{location} is damaged: its dialtrace metadata cannot be read ({error!r}). "
            "Copy it again from where it was written."
        ) from error


def _info_as_json(info: TraceInfo) -> dict[str, Any]:
    fields = {name: value for name, value in vars(info).items() if name != "capabilities"}
    return fields | {
        "ports": None if info.ports is None else sorted(info.ports),
        "senses": sorted(info.capabilities),
        "named_ports": sorted(info.named_ports),
        "exited_pids": sorted(info.exited_pids),
        "lost": dict(info.lost),
        "skipped": dict(info.skipped),
        "parts": [_info_as_json(part) for part in info.parts],
    }


def _info_from_json(fields: dict[str, Any]) -> TraceInfo:
    def optional(name: str, kind: type[_T]) -> _T | None:
        return None if fields.get(name) is None else _checked(fields[name], kind)

    def each(name: str, kind: type[_T]) -> tuple[_T, ...]:
        return tuple(_checked(item, kind) for item in _checked(fields.get(name, []), list))

    def counts(name: str) -> dict[str, int]:
        return {reason: _checked(count, int) for reason, count in fields.get(name, {}).items()}

    def time_us(name: str) -> int | None:
        return None if fields.get(name) is None else _time_us(fields[name], signed=name == "offset_us")

    def spans(name: str) -> tuple[tuple[int, int], ...]:
        return tuple(
            (_time_us(start), _time_us(end, signed=name == "clock_steps")) for start, end in each(name, list)
        )

    named = each("senses", str)
    (optional("node", str) or "").encode()  # it goes into rows, and JSON can hold half a character
    return TraceInfo(
        source=Source(fields["source"]),
        node=optional("node", str),
        inputs=each("inputs", str),
        start_us=time_us("start_us"),
        clock_us=time_us("clock_us"),
        gaps=spans("gaps"),
        ports=None if fields.get("ports") is None else frozenset(each("ports", int)),
        capabilities=frozenset(one for one in Capability if one in named),  # a later release may know more
        named_ports=frozenset(each("named_ports", int)),
        transcript=optional("transcript", str) or "",
        addresses=each("addresses", str),
        vrrp_addresses=each("vrrp_addresses", str),
        clock_steps=spans("clock_steps"),
        exited_pids=frozenset(each("exited_pids", int)),
        seen=optional("seen", int) or 0,
        lost=counts("lost"),
        lossy=spans("lossy"),
        skipped=counts("skipped"),
        warnings=each("warnings", str),
        progress=None if fields.get("progress") is None else float(fields["progress"]),
        parts=tuple(_info_from_json(part) for part in each("parts", dict)),
        offset_us=time_us("offset_us"),
    )


def _mark_from_json(fields: dict[str, Any]) -> SegmentMark:
    return SegmentMark(
        _checked(fields["recording"], str),
        _checked(fields["sequence"], int),
        _checked(fields["open_rows"], int),
        tuple((int(rows), int(lookups)) for rows, lookups in fields.get("compacted", ())),
    )


def _time_us(value: object, *, signed: bool = False) -> int:
    time_us = _checked(value, int)
    if not (-LAST_TIME_US if signed else _FIRST_TIME_US) <= time_us <= LAST_TIME_US:
        raise ValueError(f"{time_us} is not a time")
    return time_us


def _checked(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
