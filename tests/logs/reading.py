"""Text in, rows and verdicts out, and log lines to build text from."""

from pathlib import Path

import pyarrow as pa

from dialtrace.cluster.model import Cluster
from dialtrace.logs.reader import read_logs
from dialtrace.logs.transcript import decoded
from dialtrace.pipeline import diagnose_ticks


def ticks_of(*paths):
    names = [str(path) for path in paths]
    return list(read_logs(names, names))


def diagnosis_of(*paths):
    return diagnose_ticks(ticks_of(*paths), Cluster())


def rows_of(*paths):
    return pa.concat_tables(tick.final for tick in ticks_of(*paths)).to_pylist()


def context_of(*paths):
    return decoded(ticks_of(*paths)[-1].info.transcript)


def faults(diagnosis):
    return [
        (finding.id, sorted(culprit.address for culprit in finding.culprits))
        for finding in diagnosis.findings
        if finding.severity == "fault"
    ]


def saved(folder, text, name="ticket.txt"):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def klog(second, message, level="E"):
    return (
        f"{level}0514 {10 + second // 3600}:{second // 60 % 60:02}:{second % 60:02}.250000     812 "
        f"node.go:44] {message}\n"
    )


def lease_failure(second, error="connect: connection refused", server="192.0.2.10:6443"):
    url = f"https://{server}/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n1"
    return klog(second, rf'"Failed to update lease" err="Put \"{url}\": dial tcp {server}: {error}"')


def chatter(second):
    return klog(second, '"Volume attached" pod="shop/till-0"', "I")
