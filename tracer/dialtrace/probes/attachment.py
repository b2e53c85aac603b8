"""Choosing a loader, and holding the probes in the kernel.

Only descriptors hold them, and nothing is pinned. However the process ends, they go with it.
"""

import ctypes
import os
import re
import struct
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.probes import bcc_loader, libbpf_loader
from dialtrace.probes.btf import kernel_types
from dialtrace.probes.drop_reasons import drop_reasons
from dialtrace.probes.events import probe_settings
from dialtrace.probes.features import ESSENTIAL, TRACEPOINTS
from dialtrace.probes.loaded import Loaded
from dialtrace.probes.privilege import allow_locked_memory, require_privilege

_LOADERS = {"libbpf": libbpf_loader.load, "bcc": bcc_loader.load}  # best first
_ONLY_KEY = bytes(4)


class Attachment:
    """The loaded probes, until `stack` closes."""

    def __init__(self, stack: ExitStack, loader: str, buffer_bytes: int) -> None:
        require_privilege()
        allow_locked_memory()
        self.passed_over: dict[str, str] = {}  # why each better loader could not be used
        self.loader, self.loaded = self._load(stack, loader, buffer_bytes)
        with kernel_types() as types:
            self.reasons: Mapping[int, str] = drop_reasons(types) if types else {}
        self.attached: tuple[str, ...] = ()
        self._links = stack.enter_context(ExitStack())

    def _load(self, stack: ExitStack, loader: str, buffer_bytes: int) -> tuple[str, Loaded]:
        if loader != "auto" and loader not in _LOADERS:
            raise DialtraceError(f"there is no loader called {loader!r}. Use auto, libbpf or bcc")
        for name in _LOADERS if loader == "auto" else [loader]:
            try:
                return name, stack.enter_context(_LOADERS[name](buffer_bytes))
            except DialtraceError as error:
                self.passed_over[name] = str(error)
        reasons = ". ".join(f"With {name}: {reason}" for name, reason in self.passed_over.items())
        raise DialtraceError(f"cannot load the probes. {reasons}")

    def attach(self, ports: frozenset[int] | None, namespaces: Collection[int] | None) -> None:
        self._set("settings", _ONLY_KEY, probe_settings(ports, namespaces, self.reasons))
        for inode in namespaces or ():
            self._set("namespaces", struct.pack("=I", inode), bytes(4))
        for tracepoint in TRACEPOINTS:
            program = self.loaded.programs.get(tracepoint)
            if program is None or (link := self.loaded.attach(tracepoint.encode(), program)) < 0:
                continue
            self._links.callback(os.close, link)
            if tracepoint != "kfree_skb" or self.reasons:  # without them it reports no drops
                self.attached += (tracepoint,)
        if ESSENTIAL not in self.attached:
            raise DialtraceError(
                f"cannot attach to the {ESSENTIAL} tracepoint. Live tracing needs Linux 4.17 or later, "
                "built with CONFIG_BPF_EVENTS"
            )

    def detach(self) -> None:
        self._links.close()

    def lost_events(self) -> int:
        """Those that found the buffer full, and those that interrupted the probe that would report them."""
        count = ctypes.c_uint64()
        self.loaded.lookup(self.loaded.maps["lost"], _ONLY_KEY, ctypes.byref(count))
        program = Path(f"/proc/self/fdinfo/{self.loaded.programs[ESSENTIAL]}").read_bytes()
        misses = re.search(rb"recursion_misses:\s*(\d+)", program)
        return count.value + (int(misses[1]) if misses else 0)

    def _set(self, name: str, key: bytes, value: bytes) -> None:
        if self.loaded.update(self.loaded.maps[name], key, value, 0):
            raise DialtraceError(f"cannot fill the probes' {name} map: {os.strerror(ctypes.get_errno())}")
