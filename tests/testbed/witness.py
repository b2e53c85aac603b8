"""Playing an episode, and keeping all that a user could have collected during it."""

import json
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dialtrace.rules.advice import CAPTURE_FILTER, SNAP_BYTES
from tests.lab import tools
from tests.lab.tools import LabError
from tests.testbed import api, workloads
from tests.testbed.episodes import Episode
from tests.testbed.layout import CACHE, STATE
from tests.testbed.node import CONTROL_PLANE, NODES, Node, wait_until

EVIDENCE = CACHE / "evidence"
_KINDS = "nodes,pods,services,endpointslices,apiservices,validatingwebhookconfigurations"


@dataclass(frozen=True)
class Evidence:
    """In `folder`: truth.json, cluster.yaml, and for each node NODE/{capture.pcap.gz,ip-addr.txt,logs/}.

    The nodes that the episode is seen from also have live.parquet.
    """

    episode: Episode
    folder: Path
    since: str
    until: str
    culprits: tuple[str, ...]

    def context(self, node: Node) -> list[str]:
        files = {
            "cluster": self.folder / "cluster.yaml",
            "addresses": self.folder / node.name / "ip-addr.txt",
        }
        return [
            *(f"--{flag}={path}" for flag, path in files.items()),
            f"--node={node.name}",
            *self.episode.flags,
        ]


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _dump_objects(path: Path) -> None:
    """Through any API server that answers. If none does, an earlier dump stays."""
    for node in filter(api.serves, reversed(CONTROL_PLANE)):
        get = [f"--server=https://{node.address}:6443", "--request-timeout=20s", "get", "--output=yaml"]
        objects = api.kubectl(*get, _KINDS, "--all-namespaces").stdout
        configuration = api.kubectl(*get, "configmap/kubeadm-config", "--namespace=kube-system").stdout
        path.write_text(f"{objects}---\n{configuration}")
        return


def _await_line(process: subprocess.Popen, log: Path, words: str) -> None:
    wait_until(lambda: words in log.read_text() or process.poll() is not None, f"'{words}' in {log}")
    if process.poll() is not None:
        raise LabError(f"{log}: {log.read_text()}")


@contextmanager
def _watching(folder: Path, seen_from: tuple[Node, ...], booted: bool) -> Iterator[None]:
    """tcpdump on every node, as the findings suggest it, and `dialtrace live` on some."""
    watchers = []
    try:
        for node in NODES.values():
            own = folder / node.name
            own.mkdir()
            tcpdump = [
                "tcpdump",
                "-Z",
                "root",
                "--immediate-mode",
                "-B",
                "16384",
                "-i",
                "any",
                "-s",
                SNAP_BYTES,
            ]
            with (own / "capture.pcap").open("wb") as output, (own / "tcpdump.txt").open("w") as said:
                process = node.spawn(*tcpdump, "-w", "-", CAPTURE_FILTER, stdout=output, stderr=said)
            watchers.append((process, own / "tcpdump.txt", "listening on"))
            if node in seen_from:
                flags = workloads.NETNS_FLAGS[:1]
                if booted:
                    flags = (*workloads.NETNS_FLAGS, f"--cluster={folder / 'cluster.yaml'}")
                live = ["dialtrace", "live", *flags, f"--node={node.name}", "-o", "none"]
                with (own / "live.txt").open("w") as said:
                    process = node.spawn(*live, "-w", own / "live.parquet", stderr=said)
                watchers.append((process, own / "live.txt", "tracing"))
        for watcher in watchers:
            _await_line(*watcher)
        yield
    finally:
        for process, _, _ in watchers:
            process.send_signal(signal.SIGINT)
        for process, _, _ in watchers:
            process.wait(60)
    for process, log, _ in watchers:
        if process.returncode:
            raise LabError(f"{log}: {log.read_text()}")


def _log_files(node: Node) -> list[Path]:
    pods = sorted((node.folder / "var/log/pods").glob("*/*/*.log"))
    return [*node.folder.glob("kube*.log"), *node.folder.glob("haproxy.log"), *pods]


def _keep_logs(node: Node, read_up_to: dict[Path, int], folder: Path) -> None:
    """What each component has logged since, as the kubelet and the runtime wrote it."""
    folder.mkdir()
    for path in _log_files(node):
        name = path.name if path.parent == node.folder else f"{path.parent.name}.log"
        if (
            path.exists()
            and name != "dialtrace.log"
            and (added := path.read_bytes()[read_up_to.get(path, 0) :])
        ):
            with (folder / name).open("ab") as kept:
                kept.write(added)


def play(episode: Episode) -> Evidence:
    """The evidence of a fault ends before it is mended, and that of life once the cluster is well."""
    folder = STATE / "evidence" / episode.name  # where the nodes can write
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    _dump_objects(folder / "cluster.yaml")
    log_sizes = {path: path.stat().st_size for node in NODES.values() for path in _log_files(node)}
    with ExitStack() as mending, (folder / "kubectl.log").open("w") as complaints:
        mending.callback(api.await_well)
        with (
            _watching(folder, episode.seen_from, booted=(folder / "cluster.yaml").exists()),
            ExitStack() as user,
        ):
            since = _now()
            if episode.finds:
                culprits = mending.enter_context(episode.happening())
                user.enter_context(episode.provoked(complaints))
            else:
                user.enter_context(episode.provoked(complaints))
                culprits = mending.enter_context(episode.happening())
                api.await_well()
            time.sleep(episode.lasts_s)
            until = _now()
        _dump_objects(folder / "cluster.yaml")
        for node in NODES.values():
            (folder / node.name / "ip-addr.txt").write_text(node.run("ip", "address").stdout)
            _keep_logs(node, log_sizes, folder / node.name / "logs")
    truth = {"fault": episode.finds, "culprits": culprits or [], "story": episode.story}
    truth |= {"vantage": [node.name for node in episode.seen_from], "since": since, "until": until}
    (folder / "truth.json").write_text(json.dumps(truth, indent=2) + "\n")
    tools.run("gzip", "--fast", *folder.glob("*/capture.pcap"))
    kept = EVIDENCE / episode.name
    shutil.rmtree(kept, ignore_errors=True)
    EVIDENCE.mkdir(exist_ok=True)
    shutil.move(folder, kept)
    return Evidence(episode, kept, since, until, tuple(culprits or ()))
