"""The default loader: probes compiled at build time, fitted to the running kernel through its BTF."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.probes.btf import BTF_FOLDER, kernel_has_btf
from dialtrace.probes.hooks import HOOKS, INGRESS, STATE, Hook
from dialtrace.probes.libbpf import libbpf, pointer_or_none
from dialtrace.probes.loaded import MAPS, PROBE_FOLDER, LoadedProbes

_PORTABLE = PROBE_FOLDER / "probes.o"
_DIRECT = PROBE_FOLDER / "probes-direct.o"  # cheaper, on kernels that can; see bpf/reading.h


@contextmanager
def load(choices: Sequence[Sequence[Hook]], buffer_bytes: int) -> Iterator[LoadedProbes]:
    if not kernel_has_btf():
        raise DialtraceError(
            f"this kernel has no BTF ({BTF_FOLDER}/vmlinux). Use one built with CONFIG_DEBUG_INFO_BTF, or bcc"
        )
    library = libbpf()
    try:
        probes, programs = _load_what_works(choices, buffer_bytes)
    except OSError as error:
        raise DialtraceError(
            f"the kernel would not load the probes: {error.strerror}. They need BPF ring buffers "
            "(Linux 5.8, RHEL 8.5) and no lockdown or seccomp rule against bpf()"
        ) from error
    try:
        yield LoadedProbes(
            programs=programs,
            maps={name: library.bpf_map__fd(_map(probes, name)) for name in MAPS},
            buffer_bytes=buffer_bytes,
            perf_cpus=0,
        )
    finally:
        library.bpf_object__close(probes)


def _load_what_works(choices: Sequence[Sequence[Hook]], buffer_bytes: int) -> tuple[int, dict[Hook, int]]:
    """libbpf loads all or nothing, so after every choice has failed each program is tried alone."""
    for path, wanted in (*((_DIRECT, wanted) for wanted in choices), (_PORTABLE, choices[-1])):
        with suppress(OSError):
            return _load(path, wanted, buffer_bytes)
    return _load(
        _PORTABLE, [hook for hook in choices[-1] if hook == STATE or _loads_alone(hook)], buffer_bytes
    )


def _loads_alone(hook: Hook) -> bool:
    try:
        probes, _ = _load(_PORTABLE, [hook], os.sysconf("SC_PAGESIZE"))
    except OSError:
        return False
    libbpf().bpf_object__close(probes)
    return True


def _load(path: Path, wanted: Collection[Hook], buffer_bytes: int) -> tuple[int, dict[Hook, int]]:
    library = libbpf()
    probes = pointer_or_none(library.bpf_object__open_file(bytes(path), None))
    if probes is None and path == _DIRECT:
        raise OSError("this libbpf is too old for calls to kernel functions")
    if probes is None:
        raise DialtraceError(f"libbpf cannot read the compiled probes, {path}. Install dialtrace again")
    library.bpf_map__set_max_entries(_map(probes, "events"), buffer_bytes)
    if INGRESS not in wanted:
        library.bpf_map__set_max_entries(_map(probes, "exchanges"), 1)
    chosen = {}
    for hook in HOOKS:
        if program := library.bpf_object__find_program_by_name(probes, hook.program.encode()):
            library.bpf_program__set_autoload(program, hook in wanted)
            if hook in wanted:
                chosen[hook] = program
    if error := -library.bpf_object__load(probes):
        library.bpf_object__close(probes)
        raise OSError(error, os.strerror(error))
    return probes, {hook: library.bpf_program__fd(program) for hook, program in chosen.items()}


def _map(probes: int, name: str) -> int:
    return int(libbpf().bpf_object__find_map_by_name(probes, name.encode()))
