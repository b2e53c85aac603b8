"""What `live` and `doctor` say where something is missing."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Capability
from dialtrace.probes import bcc_loader, bpf_calls, cgroups, libbpf, libbpf_loader
from dialtrace.probes.live import buffer_bytes
from dialtrace.probes.namespaces import named_namespaces
from tests.probes.tracing import DIALTRACE, Trace, eventually, tracing_command

WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"] if os.geteuid() == 0 else []
WITHOUT_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]


def run(*arguments, under=()):
    done = subprocess.run([*under, *DIALTRACE, *arguments], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def test_without_privilege_live_says_so_and_keeps_the_old_output(tmp_path):
    old = tmp_path / "flows.parquet"
    old.write_text("precious")
    done = run("live", "-w", old, under=WITHOUT_PRIVILEGE)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "CAP_BPF" in done.stderr and "Run as root" in done.stderr
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "precious"


def test_without_privilege_doctor_says_what_to_change():
    done = run("doctor", under=WITHOUT_PRIVILEGE)
    assert done.returncode == 2
    assert done.stdout.startswith("Live tracing cannot work here") and "CAP_BPF" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("no-such-name", "ip netns list"),
        ("/dev/null", "not a network"),
        ("/proc/self/ns/uts", "not a network"),
    ],
)
def test_a_wrong_namespace_is_named(name, complaint):
    with pytest.raises(DialtraceError, match=f"{name}.*{complaint}"):
        named_namespaces([name])


@pytest.mark.parametrize("size", ["", "0", "-4", "8M", "99999999"])
def test_a_wrong_buffer_size_is_named(size, monkeypatch):
    monkeypatch.setenv("DIALTRACE_BUFFER_KIB", size)
    with pytest.raises(DialtraceError, match="DIALTRACE_BUFFER_KIB"):
        buffer_bytes()


@pytest.mark.live
@pytest.mark.parametrize(
    ("flags", "said"), [((), "libbpf, because the kernel has BTF"), (("--loader=bcc",), "bcc")]
)
def test_doctor_names_the_loader(flags, said):
    done = run("doctor", *flags)
    assert done.returncode == 0 and done.stdout.startswith("Live tracing works here") and said in done.stdout


@pytest.mark.live
def test_without_btf_libbpf_says_so(worker):
    done = run("live", "--loader=libbpf", f"--netns={worker.netns}", under=WITHOUT_BTF)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "no BTF" in done.stderr


@pytest.mark.live
def test_without_libbpf_and_bcc_the_message_names_both(worker, monkeypatch):
    monkeypatch.setattr(libbpf, "_SONAMES", ("libbpf.so.none",))
    monkeypatch.setattr(bcc_loader, "_SYSTEM_PACKAGES", ())
    libbpf.libbpf.cache_clear()
    bcc_loader._import_bcc.cache_clear()
    with (
        pytest.raises(DialtraceError, match=r"apt install libbpf1.*apt install python3-bpfcc"),
        Trace(worker),
    ):
        pass


@pytest.mark.live
def test_auto_falls_back_to_bcc_and_says_why(worker, monkeypatch):
    monkeypatch.setattr(libbpf_loader, "kernel_has_btf", lambda: False)
    with Trace(worker) as trace:
        worker.request("127.0.0.1", 6443)
    [warning] = trace.info.warnings
    assert "using bcc" in warning and "no BTF" in warning
    assert trace.only()["handshake"] == "refused"


@pytest.mark.live
def test_a_missing_tracepoint_turns_off_its_feature_and_not_the_tracer(worker, monkeypatch):
    attach = bpf_calls.attach_to_tracepoint
    monkeypatch.setattr(
        bpf_calls, "attach_to_tracepoint", lambda fd, name: attach(fd, name and name.replace("kfree", "gone"))
    )
    with Trace(worker) as trace:
        worker.request("127.0.0.1", 6443)
    [warning] = trace.info.warnings
    assert "drop reasons" in warning and Capability.DROPS not in trace.info.capabilities
    assert trace.only()["handshake"] == "refused"


@pytest.mark.live
def test_without_cgroup_v2_it_says_what_it_lacks_and_what_it_pays(worker, monkeypatch):
    monkeypatch.setattr(cgroups, "_MOUNTS", ())
    with Trace(worker) as trace:
        worker.request("203.0.113.1", 6443)
    lacks, pays = trace.info.warnings
    assert "lookups" in lacks and "cgroup v2" in lacks and "slows every system call" in pays
    assert Capability.LOOKUPS not in trace.info.capabilities
    assert trace.only()["errno"] == "ENETUNREACH"


def attached_hooks(pid):
    """Each link's tracepoint, or `cgroup`."""
    links = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):  # it was closed meanwhile
            links.append(path.read_text())
    return {
        name for link in links for name in re.findall(r"(?:tp_name:|link_type:(?=\s*cgroup))\s*(\w+)", link)
    }


@pytest.mark.live
def test_the_recorder_leaves_system_calls_alone_and_doctor_says_what_each_hook_costs(lab, worker):
    with tracing_command([worker], "record", lab.directory / "recording") as process:
        hooked = attached_hooks(process.pid)
    assert {"cgroup", "inet_sock_set_state"} <= hooked and "sys_exit" not in hooked
    said = run("doctor").stdout
    assert all(re.search(rf"hook +{name}\S*: .*call", said) for name in hooked)


@pytest.mark.live
def test_the_recorder_hooks_system_calls_only_while_it_cannot_explain_a_failure(worker, monkeypatch):
    monkeypatch.setattr("dialtrace.probes.attachment._BORROWED_FOR_S", 5)
    worker.ip("rule add ipproto tcp dport 6443 prohibit")
    with Trace(worker) as trace:
        worker.request("192.0.2.10", 6443)
        eventually(lambda: "sys_exit" in attached_hooks(os.getpid()))
        for _ in range(3):
            worker.request("192.0.2.10", 6443)
        eventually(lambda: "sys_exit" not in attached_hooks(os.getpid()))
    assert [row["errno"] for row in trace.rows] == [None, "EACCES", "EACCES", "EACCES"]
