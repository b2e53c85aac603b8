"""The system's libbpf, through ctypes."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_long, c_uint32, c_void_p
from functools import cache
from typing import Any

from dialtrace.errors import DialtraceError

_SONAMES = ("libbpf.so.1", "libbpf.so.0")

_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "libbpf_set_print": (c_void_p, c_void_p),
    "libbpf_get_error": (c_long, c_void_p),
    "bpf_object__open_file": (c_void_p, c_char_p, c_void_p),
    "bpf_object__load": (c_int, c_void_p),
    "bpf_object__close": (None, c_void_p),
    "bpf_object__find_program_by_name": (c_void_p, c_void_p, c_char_p),
    "bpf_object__find_map_by_name": (c_void_p, c_void_p, c_char_p),
    "bpf_program__set_autoload": (c_int, c_void_p, c_bool),
    "bpf_program__fd": (c_int, c_void_p),
    "bpf_map__set_max_entries": (c_int, c_void_p, c_uint32),
    "bpf_map__fd": (c_int, c_void_p),
    "btf__parse_raw": (c_void_p, c_char_p),
    "btf__parse_raw_split": (c_void_p, c_char_p, c_void_p),
    "btf__free": (None, c_void_p),
    "btf__find_by_name_kind": (c_int, c_void_p, c_char_p, c_uint32),
    "btf__resolve_type": (c_int, c_void_p, c_uint32),
    "btf__resolve_size": (ctypes.c_int64, c_void_p, c_uint32),
    "btf__type_by_id": (ctypes.POINTER(c_uint32), c_void_p, c_uint32),
    "btf__name_by_offset": (c_char_p, c_void_p, c_uint32),
}


@cache
def libbpf() -> ctypes.CDLL:
    for soname in _SONAMES:
        try:
            library = ctypes.CDLL(soname, use_errno=True)
            for name, (result, *arguments) in _SIGNATURES.items():
                function = getattr(library, name)
                function.restype, function.argtypes = result, arguments
        except (OSError, AttributeError):
            continue
        library.libbpf_set_print(None)
        return library
    raise DialtraceError(
        "libbpf 0.3 or later is not installed. Install it: apt install libbpf1, or dnf install libbpf"
    )


def pointer_or_none(pointer: int | None) -> int | None:
    """Before 1.0, libbpf returned errors as pointers."""
    return None if not pointer or libbpf().libbpf_get_error(pointer) else pointer
