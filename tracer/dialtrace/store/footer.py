"""What a Parquet file's metadata says about it: the format version and the trace's `TraceInfo`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Capability, Source, TraceInfo

# Goes up only when an older reader would misread a file. New columns and keys do not count.
FORMAT_VERSION = 1

VERSION_KEY = "dialtrace.format_version"
TRACE_KEY = "dialtrace.trace"
SEGMENT_KEY = "dialtrace.segment"
EMPTY_KEY = "dialtrace.empty_columns"
# We write no such key, so another tool has rewritten a file that has it, and may have filled a column in.
_REWRITTEN_KEY = b"ARROW:schema"

_T = TypeVar("_T")


@dataclass(frozen=True)
class SegmentMark:
    """A file's place in a recording."""

    recording: str
    sequence: int
    open_rows: int  # the file ends with this many rows that were still open, which the next one repeats


@dataclass(frozen=True)
class Footer:
    info: TraceInfo
    segment: SegmentMark | None = None
    empty_columns: frozenset[str] = frozenset()  # all null, so not worth decoding; about half are


def encode(footer: Footer) -> dict[str, str]:
    metadata = {VERSION_KEY: str(FORMAT_VERSION), TRACE_KEY: json.dumps(_info_as_json(footer.info))}
    if footer.empty_columns:
        metadata[EMPTY_KEY] = ",".join(sorted(footer.empty_columns))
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
        return Footer(info, _mark_from_json(json.loads(mark)) if mark else None, names)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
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
        return None if fields.get(name) is None else _time_us(fields[name])

    def spans(name: str) -> tuple[tuple[int, int], ...]:
        return tuple((_time_us(start), _time_us(end)) for start, end in each(name, list))

    named = each("senses", str)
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
    )


def _time_us(value: object) -> int:
    time_us = _checked(value, int)
    if time_us.bit_length() > 63:
        raise ValueError(f"{time_us} is not a time")
    return time_us


def _checked(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
