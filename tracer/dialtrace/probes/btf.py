"""The running kernel's description of its own types."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.probes.libbpf import libbpf, pointer_or_none

BTF_FOLDER = Path("/sys/kernel/btf")

_STRUCT, _UNION, _ENUM = 4, 5, 6
_HEADER_WORDS = 3  # name, info and size; the members follow (Documentation/bpf/btf.rst)


def kernel_has_btf() -> bool:
    return (BTF_FOLDER / "vmlinux").exists()


class KernelTypes:
    def __init__(self, handle: int) -> None:
        self._library, self._handle = libbpf(), handle

    def enum(self, name: str, module: str | None = None) -> dict[int, str]:
        """An enum's names by value; none if the kernel lacks it."""
        if module is None or not (BTF_FOLDER / module).exists():
            return self._enum_in(self._handle, name)
        split = pointer_or_none(self._library.btf__parse_raw_split(bytes(BTF_FOLDER / module), self._handle))
        if split is None:
            return {}
        try:
            return self._enum_in(split, name)
        finally:
            self._library.btf__free(split)

    def _enum_in(self, handle: int, name: str) -> dict[int, str]:
        type_id = self._library.btf__find_by_name_kind(handle, name.encode(), _ENUM)
        if type_id <= 0:
            return {}
        words = self._library.btf__type_by_id(handle, type_id)
        entries = range(_HEADER_WORDS, _HEADER_WORDS + 2 * (words[1] & 0xFFFF), 2)
        return {
            words[at + 1]: self._library.btf__name_by_offset(handle, words[at]).decode() for at in entries
        }

    def offset(self, struct: str, field: str) -> int | None:
        """The byte offset of a field such as `tuplehash[1].tuple`."""
        type_id = self._library.btf__find_by_name_kind(self._handle, struct.encode(), _STRUCT)
        total = 0
        for name, index in re.findall(r"(\w+)(?:\[(\d+)\])?", field):
            member = self._member(type_id, name.encode()) if type_id > 0 else None
            if member is None:
                return None
            type_id, offset = member
            total += offset
            if index:
                type_id = self._resolved(self._library.btf__type_by_id(self._handle, type_id)[_HEADER_WORDS])
                total += int(index) * self._library.btf__resolve_size(self._handle, type_id)
        return total

    def _resolved(self, type_id: int) -> int:
        return int(self._library.btf__resolve_type(self._handle, type_id))

    def _member(self, type_id: int, name: bytes) -> tuple[int, int] | None:
        words = self._library.btf__type_by_id(self._handle, type_id)
        if words[1] >> 24 & 0x1F not in (_STRUCT, _UNION):
            return None
        for at in range(_HEADER_WORDS, _HEADER_WORDS + 3 * (words[1] & 0xFFFF), 3):
            found = self._library.btf__name_by_offset(self._handle, words[at])
            offset = (words[at + 2] & 0xFFFFFF) // 8
            if found == name:
                return self._resolved(words[at + 1]), offset
            if not found and (inner := self._member(self._resolved(words[at + 1]), name)):
                return inner[0], offset + inner[1]
        return None


@contextmanager
def kernel_types() -> Iterator[KernelTypes | None]:
    """None without BTF, or without libbpf to read it."""
    try:
        handle = pointer_or_none(libbpf().btf__parse_raw(bytes(BTF_FOLDER / "vmlinux")))
    except DialtraceError:
        handle = None
    try:
        yield KernelTypes(handle) if handle else None
    finally:
        if handle:
            libbpf().btf__free(handle)
