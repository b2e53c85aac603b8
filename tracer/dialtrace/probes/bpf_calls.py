"""The bpf() commands that both loaders need once their programs are in the kernel (uapi/linux/bpf.h)."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator

from dialtrace.probes._tracker import SYS_bpf

_LOOKUP, _UPDATE, _RAW_TRACEPOINT_OPEN, _LOOKUP_BATCH, _LINK_CREATE = 1, 2, 17, 24, 28
_BATCH = struct.Struct("=QQQQII16x")
_BATCH_ENTRIES = 512

_libc = ctypes.CDLL(None, use_errno=True)

Buffer = ctypes.Array[ctypes.c_char]


def _buffer(content: bytes | int) -> Buffer:
    return ctypes.create_string_buffer(content, None if isinstance(content, int) else len(content))


def _bpf(command: int, attributes: Buffer) -> int:
    result = _libc.syscall(ctypes.c_long(SYS_bpf), command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def _on_entry(command: int, table: int, key: Buffer, value: Buffer) -> None:
    _bpf(command, _buffer(struct.pack("=I4xQQ8x", table, ctypes.addressof(key), ctypes.addressof(value))))


def lookup(table: int, key: bytes, value_bytes: int) -> bytes:
    _on_entry(_LOOKUP, table, _buffer(key), value := _buffer(value_bytes))
    return value.raw


def update(table: int, key: bytes, value: bytes) -> None:
    _on_entry(_UPDATE, table, _buffer(key), _buffer(value))


def values(table: int, key_bytes: int, value_bytes: int) -> Iterator[bytes]:
    """All that a hash table holds, end to end, a batch at a time."""
    place, keys = _buffer(8), _buffer(key_bytes * _BATCH_ENTRIES)
    found = _buffer(value_bytes * _BATCH_ENTRIES)
    start, is_last = 0, False
    while not is_last:
        addresses = map(ctypes.addressof, (place, keys, found))
        attributes = _buffer(_BATCH.pack(start, *addresses, _BATCH_ENTRIES, table))
        try:
            _bpf(_LOOKUP_BATCH, attributes)
        except OSError as error:
            if not (is_last := error.errno == errno.ENOENT):
                raise
        yield ctypes.string_at(found, _BATCH.unpack(attributes.raw)[4] * value_bytes)
        start = ctypes.addressof(place)


def attach_to_tracepoint(program: int, tracepoint: str | None) -> int:
    """A program that was loaded for one tracepoint's types needs no name. Returns the link."""
    name = _buffer(f"{tracepoint}\0".encode())
    address = ctypes.addressof(name) if tracepoint else 0
    return _bpf(_RAW_TRACEPOINT_OPEN, _buffer(struct.pack("=QI4x", address, program)))


def attach_to_cgroup(program: int, cgroup: int, attach_type: int) -> int:
    """A link only ever adds to a cgroup's programs: where one is there that must be alone, it fails."""
    return _bpf(_LINK_CREATE, _buffer(struct.pack("=IIII", program, cgroup, attach_type, 0)))
