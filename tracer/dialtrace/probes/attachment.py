"""Choosing a loader and hooks, and holding the probes in the kernel.

Only descriptors hold them, and nothing is pinned. However the process ends, they go with it.
"""

import os
import re
import struct
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.probes import bcc_loader, bpf_calls, events, hooks, libbpf_loader
from dialtrace.probes.btf import kernel_types
from dialtrace.probes.cgroups import root_cgroup
from dialtrace.probes.drop_reasons import drop_reasons
from dialtrace.probes.hooks import Hook
from dialtrace.probes.loaded import LoadedProbes
from dialtrace.probes.options import LiveOptions
from dialtrace.probes.privilege import allow_locked_memory, require_privilege

_LOADERS = {"libbpf": libbpf_loader.load, "bcc": bcc_loader.load}  # best first
_ONLY_KEY = bytes(4)
_SOCKET_KEY_BYTES = 8
_BORROWED_FOR_S = 120.0  # client-go retries at least once a minute


class Attachment:
    """The probes, attached until `stack` closes. They report nothing before `start`."""

    def __init__(self, stack: ExitStack, options: LiveOptions, buffer_bytes: int) -> None:
        require_privilege()
        allow_locked_memory()
        self.passed_over: dict[str, str] = {}  # why each better loader could not be used
        self.loader, self.loaded = self._load(stack, options, buffer_bytes)
        with kernel_types() as types:
            self.reasons: Mapping[int, str] = drop_reasons(types) if types else {}
        self.attached: tuple[Hook, ...] = ()
        self.notices: tuple[str, ...] = ()  # what the trace lacks or pays, and why
        self._links = stack.enter_context(ExitStack())
        self._borrowed, self._borrowed_until = self._links.enter_context(ExitStack()), 0.0
        self._attach_all(options)

    def _load(self, stack: ExitStack, options: LiveOptions, buffer_bytes: int) -> tuple[str, LoadedProbes]:
        if options.loader != "auto" and options.loader not in _LOADERS:
            raise DialtraceError(f"there is no loader called {options.loader!r}. Use auto, libbpf or bcc")
        choices = hooks.programs_to_load(options.payload, connect_hooks=not options.system_calls)
        for name in _LOADERS if options.loader == "auto" else [options.loader]:
            try:
                return name, stack.enter_context(_LOADERS[name](choices, buffer_bytes))
            except DialtraceError as error:
                self.passed_over[name] = str(error)
        reasons = ". ".join(f"With {name}: {reason}" for name, reason in self.passed_over.items())
        raise DialtraceError(f"cannot load the probes. {reasons}")

    def _attach_all(self, options: LiveOptions) -> None:
        is_typed = hooks.SENT_WITH_PAYLOAD in self.loaded.programs
        sent = hooks.SENT_WITH_PAYLOAD if is_typed else hooks.SENT
        for hook in (*hooks.ALWAYS, sent):
            self._attach_or_say([hook])
        if hooks.STATE not in self.attached:
            raise DialtraceError(
                f"cannot attach to the {hooks.STATE.name} tracepoint. Live tracing needs Linux 4.17 or "
                "later, built with CONFIG_BPF_EVENTS"
            )
        # It still shows NAT and ICMPv6 errors. Linux 5.17 has a few reasons, and none for a firewall.
        if "NETFILTER_DROP" not in self.reasons.values() and hooks.DROPPED in self.attached:
            self.attached = tuple(hook for hook in self.attached if hook != hooks.DROPPED)
            self.notices += (f"this trace does not show {hooks.DROPPED.gives}: the kernel gives no reasons",)
        if options.payload and sent in self.attached:
            self._attach_or_say([hooks.INGRESS] if is_typed else [hooks.INGRESS, hooks.EGRESS])
        if options.system_calls:
            self._attach_or_say([hooks.SYSTEM_CALLS])
        elif (why := self._attach(hooks.CONNECTS)) and self._attach_or_say([hooks.SYSTEM_CALLS]):
            self.notices += (f"using {hooks.SYSTEM_CALLS.name}, which {hooks.SYSTEM_CALLS.cost}: {why}",)

    def _attach_or_say(self, together: Sequence[Hook]) -> bool:
        if why := self._attach(together):
            self.notices += (f"this trace does not show {together[0].gives}: {why}",)
        return not why

    def _attach(self, together: Sequence[Hook]) -> str | None:
        """All or none. Returns why not."""
        with ExitStack() as links:
            for hook in together:
                if hook not in self.loaded.programs:
                    return f"the {hook.name} probe cannot run here"
                try:
                    links.callback(os.close, _link(hook, self.loaded.programs[hook]))
                except OSError as error:
                    return f"the {hook.name} probe cannot be attached ({error.strerror})"
            self._links.enter_context(links.pop_all())
        self.attached += tuple(together)
        return None

    @property
    def reads_payload(self) -> bool:
        return hooks.INGRESS in self.attached

    def start(self, ports: frozenset[int] | None, namespaces: Collection[int] | None) -> None:
        for inode in namespaces or ():
            self._set("namespaces", struct.pack("=I", inode), bytes(4))
        self._set(
            "settings", _ONLY_KEY, events.probe_settings(ports, namespaces, self.reasons, self.reads_payload)
        )

    def add_ports(self, ports: frozenset[int]) -> None:
        """The probes add to them too, where they find a proxy."""
        settings = bpf_calls.lookup(self.loaded.maps["settings"], _ONLY_KEY, events.SETTINGS_BYTES)
        self._set("settings", _ONLY_KEY, events.with_ports(settings, ports))

    def borrow_system_calls(self, needed: bool) -> None:
        """Call often. Hooks them all for a while, once a connect has failed at once for no known reason."""
        if time.monotonic() < self._borrowed_until:
            return
        self._borrowed.close()
        hook = hooks.SYSTEM_CALLS
        if needed and hook not in self.attached and hook in self.loaded.programs:
            self._borrowed_until = time.monotonic() + _BORROWED_FOR_S
            with suppress(OSError):  # then the rows go on lacking their errno
                self._borrowed.callback(os.close, _link(hook, self.loaded.programs[hook]))

    def detach(self) -> None:
        self._links.close()

    def exchanges(self) -> bytes:
        """When each traced socket last sent and received, as events."""
        if not self.reads_payload:
            return b""
        table = self.loaded.maps["exchanges"]
        return b"".join(bpf_calls.values(table, _SOCKET_KEY_BYTES, events.EXCHANGE_BYTES))

    def lost_events(self) -> int:
        """Those that found the buffer full, and those that interrupted the probe that would report them."""
        [count] = struct.unpack("=Q", bpf_calls.lookup(self.loaded.maps["lost"], _ONLY_KEY, 8))
        program = Path(f"/proc/self/fdinfo/{self.loaded.programs[hooks.STATE]}").read_bytes()
        misses = re.search(rb"recursion_misses:\s*(\d+)", program)
        return int(count) + (int(misses[1]) if misses else 0)

    def _set(self, name: str, key: bytes, value: bytes) -> None:
        try:
            bpf_calls.update(self.loaded.maps[name], key, value)
        except OSError as error:
            raise DialtraceError(f"cannot fill the probes' {name} map: {error.strerror}") from error


def _link(hook: Hook, program: int) -> int:
    if hook.cgroup is None:
        return bpf_calls.attach_to_tracepoint(program, None if hook.reads_payload else hook.name)
    with root_cgroup() as cgroup:
        return bpf_calls.attach_to_cgroup(program, cgroup, hook.cgroup)
