"""The cluster's machines. All their state is on disk, so any process can pick a running cluster up."""

import os
import shlex
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.lab import tools
from tests.lab.namespaces import NETNS_DIRECTORY
from tests.lab.tools import LabError
from tests.testbed import cgroups
from tests.testbed.layout import ADDRESSES, FILES, GATEWAY, MASTERS, STATE
from tests.testbed.programs import BIN

VENV_BIN = Path(sys.executable).parent
_MACHINE_WIDE = (
    *("/proc/sys/vm/swappiness", "/proc/sys/kernel/pid_max", "/proc/sys/fs/file-max"),
    *("/proc/sys/net/netfilter/nf_conntrack_max", "/sys/module/nf_conntrack/parameters/hashsize", "/usr"),
)


def wait_until(condition: Callable[[], object], what: str, within_s: float = 180) -> None:
    deadline_s = time.monotonic() + within_s
    while not condition():
        if time.monotonic() > deadline_s:
            raise LabError(f"gave up waiting for {what}. The logs are under {STATE}")
        time.sleep(0.5)


def _alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@dataclass(frozen=True)
class Machine:
    """A network namespace on the LAN, with this machine's own files."""

    name: str
    address: str

    @property
    def netns(self) -> str:
        return f"dttestbed-{self.name}"

    @property
    def folder(self) -> Path:
        return STATE / self.name

    def inside(self, *command) -> list[str]:
        """The command line that runs `command` there."""
        settings = {
            "PATH": f"{VENV_BIN}:{BIN}:{os.environ['PATH']}",
            "KUBECONFIG": STATE / "kubeconfig",
            "KUBECACHEDIR": self.folder / "cache",
            "no_proxy": "*",
            "NO_PROXY": "*",
        }
        environment = (f"{name}={value}" for name, value in settings.items())
        return ["nsenter", f"--net={NETNS_DIRECTORY / self.netns}", "env", *environment, *map(str, command)]

    def run(self, *command, **options) -> subprocess.CompletedProcess:
        return tools.run(*self._joining(self.inside(*command)), **options)

    def spawn(self, *command, **options) -> subprocess.Popen:
        """A program that ends with this process, or with the cluster."""
        return tools.spawn(*self._joining(self.inside(*command)), **options)

    def ip(self, *commands: str) -> None:
        tools.run("ip", "-netns", self.netns, "-batch", "-", input="\n".join(commands) + "\n")

    def start(self, daemon: str, *command) -> None:
        """A program that outlives this process. Its output is added to DAEMON.log in the host's folder."""
        pid = self._detach(daemon, self._joining(self.inside(*command)))
        (self.folder / f"{daemon}.pid").write_text(str(pid))

    def stop(self, daemon: str) -> None:
        pid = int((self.folder / f"{daemon}.pid").read_text())
        if pid in cgroups.processes(self.name):
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda: not _alive(pid), f"{daemon} on {self.name} to stop")

    def _joining(self, command: list[str], cgroup: str = "system") -> list[str]:
        return ["sh", "-ec", cgroups.join_command(f"{self.name}/{cgroup}") + 'exec "$@"', "sh", *command]

    def _detach(self, daemon: str, command: list[str]) -> int:
        log = shlex.quote(str(self.folder / f"{daemon}.log"))
        return int(
            tools.run("sh", "-c", f'setsid "$@" >>{log} 2>&1 </dev/null & echo $!', "sh", *command).stdout
        )


class Node(Machine):
    """A host with its own mounts, host name and cgroups too, in which a kubelet can run."""

    @property
    def kubernetes(self) -> Path:
        """Its /etc/kubernetes."""
        return self.folder / "kubernetes"

    def inside(self, *command) -> list[str]:
        holder = (self.folder / "holder.pid").read_text().strip()
        path = f"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{VENV_BIN}"
        environment = [path, "HOME=/run/home", "TMPDIR=/run/tmp", "LANG=C.UTF-8"]
        environment.append(f"TERM={os.environ.get('TERM', 'dumb')}")
        namespaces = ["--mount", "--uts", "--net", "--ipc", "--cgroup"]
        return ["nsenter", f"--target={holder}", *namespaces, "env", "-i", *environment, *map(str, command)]

    def confine(self) -> None:
        for folder in ("etc/kubernetes", "etc-work", "kubernetes/manifests", "run/tmp", "var/lib", "var/log"):
            (self.folder / folder).mkdir(parents=True)
        (self.folder / "etc/resolv.conf").write_text(f"nameserver {GATEWAY}\noptions timeout:2\n")
        (self.folder / "etc/hosts").write_text(f"127.0.0.1 localhost\n{self.address} {self.name}\n")
        (self.folder / "etc/machine-id").write_text(uuid.uuid4().hex + "\n")
        mounts = "; ".join(hierarchy.mount_command for hierarchy in cgroups.hierarchies())
        # The cgroup namespace is rooted at the node's cgroup. The holder then leaves it for `system`,
        # since version 2 gives no controllers to the children of a cgroup that has processes.
        script = ["sh", str(FILES / "confine.sh"), self.name, str(STATE), str(BIN), mounts]
        unshare = ["unshare", "--mount", "--propagation=private", "--uts", "--ipc", "--cgroup"]
        network = ["nsenter", f"--net={NETNS_DIRECTORY / self.netns}"]
        pid = self._detach("confine", self._joining([*network, *unshare, *script], cgroup=""))
        wait_until(lambda: (self.folder / "holder.pid").exists() or not _alive(pid), f"{self.name} to start")
        if not _alive(pid):
            raise LabError(f"cannot set {self.name} up: {(self.folder / 'confine.log').read_text()}")
        for subtree in cgroups.subtrees():
            (subtree / self.name / "system/cgroup.procs").write_text(str(pid))
        if breaches := self.breaches():
            raise LabError(
                f"{self.name} could change this machine's {', '.join(breaches)}: no kubelet is started"
            )

    def breaches(self) -> list[str]:
        """What the node shares with this machine and could write to."""
        script = 'for path; do if test -w "$path"; then echo "$path"; fi; done'
        found = self.run("sh", "-c", script, "sh", *_MACHINE_WIDE).stdout.split()
        for kind in ("net", "mnt", "cgroup", "uts", "ipc"):
            link = f"/proc/self/ns/{kind}"
            if self.run("readlink", link).stdout.strip() == os.readlink(link):
                found.append(f"{kind} namespace")
        for hierarchy, subtree in zip(cgroups.hierarchies(), cgroups.subtrees(), strict=True):
            if (
                int(self.run("stat", "--format=%i", hierarchy.mount).stdout)
                != (subtree / self.name).stat().st_ino
            ):
                found.append(str(hierarchy.mount))
        return found

    def write(self, path: str, text: str) -> None:
        self.run("install", "-D", "--mode=644", "/dev/stdin", path, input=text)

    def pids(self, program: str) -> list[int]:
        """Of that program in the node's pods."""
        found = []
        for pid in cgroups.processes(f"{self.name}/kubepods"):
            with suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().strip() == program[:15]:
                    found.append(pid)
        return found


LAPTOP = Machine("laptop", GATEWAY)
NODES = {name: Node(name, address) for name, address in ADDRESSES.items()}
CONTROL_PLANE = [NODES[name] for name in MASTERS]
MASTER_0, MASTER_1, MASTER_2, WORKER = NODES.values()
