"""The second loader: the distribution's bcc compiles the same probes against the kernel's headers."""

import importlib.util
import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from glob import glob
from pathlib import Path
from typing import IO, Any

from dialtrace.errors import DialtraceError
from dialtrace.probes.btf import KernelTypes, kernel_types
from dialtrace.probes.drop_reasons import drop_reasons
from dialtrace.probes.hooks import CONNECTS, STATE, Hook
from dialtrace.probes.loaded import MAPS, PROBE_FOLDER, LoadedProbes

# A virtual environment cannot see these. bcc is pure Python over libbcc, so any Python 3 can run it.
_SYSTEM_PACKAGES = ("/usr/lib/python3/dist-packages", "/usr/lib*/python3*/site-packages")
_SMALLEST_PERF_BUFFER = 1 << 20  # unless less is asked for in all


@contextmanager
def load(choices: Sequence[Sequence[Hook]], buffer_bytes: int) -> Iterator[LoadedProbes]:
    bcc = _import_bcc()
    with kernel_types() as types:
        source = _source(types)
        has_drop_reasons = bool(types and drop_reasons(types))
    flags = ["-DLOADER_BCC", f"-DMACHINE_{platform.machine()}", "-w"]
    flags.append(f"-DHAS_DROP_REASONS={int(has_drop_reasons)}")
    if types:
        flags.append("-DOFFSETS_FROM_BTF")
    if b" bpf_jiffies64\n" in Path("/proc/kallsyms").read_bytes():
        flags.append("-DHAS_JIFFIES_HELPER")
    programs = {}
    with _captured_stderr() as complaints, _headers(any_will_do=types is not None) as header_flags:
        try:
            module = bcc.BPF(text=source.encode(), cflags=flags + header_flags)
        except Exception as error:  # bcc raises nothing narrower
            raise DialtraceError(
                f"bcc could not compile the probes ({_first_complaint(complaints)}). Install this kernel's "
                f"headers: linux-headers-{platform.release()} or kernel-devel"
            ) from error
        for hook in choices[-1]:  # the others need what only libbpf can load
            with suppress(Exception):
                programs[hook] = _load_program(module, hook)
    try:
        if STATE not in programs:
            raise DialtraceError("the kernel would not load the probes. They need Linux 4.17 or later")
        cpus = int(re.findall(r"\d+", Path("/sys/devices/system/cpu/possible").read_text())[-1]) + 1
        share = buffer_bytes >> (cpus - 1).bit_length()
        yield LoadedProbes(
            programs=programs,
            maps={name: module[name.encode()].map_fd for name in MAPS},
            buffer_bytes=max(share, min(buffer_bytes, _SMALLEST_PERF_BUFFER)),
            perf_cpus=cpus,
        )
    finally:
        module.cleanup()


def _load_program(module: Any, hook: Hook) -> int:
    if hook.cgroup is None:
        return int(module.load_func(hook.program.encode(), module.RAW_TRACEPOINT).fd)
    if hook in CONNECTS:
        return int(module.load_func(hook.program.encode(), module.CGROUP_SOCK_ADDR, None, hook.cgroup).fd)
    return int(module.load_func(hook.program.encode(), module.CGROUP_SKB).fd)


@cache
def _import_bcc() -> Any:
    """The package called bcc on PyPI is something else, so look for the real one by its contents."""
    for folder in (*sys.path, *(found for pattern in _SYSTEM_PACKAGES for found in glob(pattern))):
        package = Path(folder, "bcc")
        spec = importlib.util.spec_from_file_location("bcc", package / "__init__.py")
        if not os.path.exists(package / "libbcc.py") or not spec or not spec.loader:
            continue
        sys.modules["bcc"] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except (ImportError, OSError, AttributeError) as error:
            del sys.modules["bcc"]
            raise DialtraceError(f"the bcc in {package} is broken: {error}. Install it again") from error
        return module
    raise DialtraceError(
        "bcc is not installed. Install the distribution's: apt install python3-bpfcc, "
        "or dnf install python3-bcc"
    )


def _source(types: KernelTypes | None) -> str:
    """bcc rewrites map calls only in the main file, so our headers are pasted into it."""

    def pasted(name: str) -> str:
        text = (PROBE_FOLDER / name).read_text()
        return re.sub(r'^#include "(.+)"$', lambda found: pasted(found[1]), text, flags=re.MULTILINE)

    def looked_up(found: re.Match[str]) -> str:
        offset = types.offset(found[2], found[3]) if types else None
        return str(int(offset is not None) if found[1] == "HAS" else offset or 0)

    try:
        source = pasted("probes.c")
    except OSError as error:
        raise DialtraceError(f"cannot read {error.filename}. Install dialtrace again") from error
    return re.sub(r"(?<!define )\b(AT|HAS)\((\w+), ([\w.\[\]]+)\)", looked_up, source) if types else source


@contextmanager
def _headers(any_will_do: bool) -> Iterator[list[str]]:
    """bcc always wants kernel headers. With offsets from BTF, they need not be the running kernel's."""
    own = (f"/lib/modules/{platform.release()}/build", "/sys/kernel/kheaders.tar.xz")
    others = sorted(glob("/lib/modules/*/build/include"))
    if "BCC_KERNEL_SOURCE" in os.environ or any(map(os.path.exists, own)) or not (any_will_do and others):
        yield []
        return
    build = Path(others[-1]).parent
    # Debian keeps the generated headers apart from the common ones.
    common = build.with_name("source") if build.with_name("source").exists() else build
    generated = glob(f"{build}/arch/*/include/generated")
    folders = [f"{build}/include", f"{build}/include/generated/uapi", *generated]
    os.environ["BCC_KERNEL_SOURCE"] = str(common)
    try:
        yield [f"-I{folder}" for folder in (*folders, *(f"{folder}/uapi" for folder in generated))]
    finally:
        del os.environ["BCC_KERNEL_SOURCE"]


@contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    """bcc and its clang write pages to the terminal."""
    sys.stderr.flush()
    with open(os.memfd_create("bcc"), "w+b") as capture:
        usual = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield capture
        finally:
            os.dup2(usual, 2)
            os.close(usual)


def _first_complaint(capture: IO[bytes]) -> str:
    capture.seek(0)
    lines = capture.read().decode(errors="replace").splitlines() or ["no reason given"]
    return next((line for line in lines if "error" in line), lines[-1]).strip()
