"""python -m tests.testbed.keep: make pcaps/kubeadm-* from the evidence of the last `make test-cluster`.

They ship in every wheel, so each keeps one node's capture, cut to the headers on a few ports, and only the
fields of the objects that say who is where.
"""

import gzip
import json
import shutil

import yaml

from tests.lab import tools
from tests.testbed.layout import ADDRESSES, VIP
from tests.testbed.witness import EVIDENCE

KEPT = {
    "kubelet-port-filtered": "master-0",
    "apiserver-crash-loop": "master-2",
    "kube-proxy-rules-flushed": "worker-0",
    "vip-failover": "worker-0",
}
_FILTER = "icmp or arp or tcp port (443 or 6443) or (tcp port 10250 and not net 10.244.0.0/16)"
_SNAP_BYTES = 96
_BULK = {
    *("annotations", "uid", "resourceVersion", "generation", "generateName", "ownerReferences", "caBundle"),
    *("volumes", "volumeMounts", "tolerations", "affinity", "resources", "securityContext", "env"),
    *("livenessProbe", "readinessProbe", "startupProbe", "containerStatuses", "images", "nodeInfo"),
    *("allocatable", "capacity", "lastProbeTime", "lastHeartbeatTime", "observedGeneration"),
    *("terminationMessagePath", "terminationMessagePolicy", "imagePullPolicy", "schedulerName", "dnsPolicy"),
    *("preemptionPolicy", "enableServiceLinks", "terminationGracePeriodSeconds", "qosClass", "priority"),
}


def _slim(value):
    if isinstance(value, dict):
        return {key: _slim(inner) for key, inner in value.items() if key not in _BULK}
    if isinstance(value, list):
        return [_slim(each) for each in value if not _is_bulk(each)]
    return value


def _is_bulk(each) -> bool:
    if isinstance(each, str):  # a flag that names a file
        return each.startswith("--") and "=/" in each
    other_condition = "lastTransitionTime" in each and each["type"] not in ("Ready", "Available")
    return other_condition or (each.get("kind") == "APIService" and not each["spec"].get("service"))


def keep(name: str, node: str) -> None:
    source, folder = EVIDENCE / name, tools.REPOSITORY / "pcaps" / f"kubeadm-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    capture = gzip.decompress((source / node / "capture.pcap.gz").read_bytes())
    packets = tools.run(
        "tcpdump", "-Z", "root", "-r", "-", "-w", "-", _FILTER, input=capture, text=False
    ).stdout
    packets = tools.run(
        "editcap", "-F", "pcap", "-s", _SNAP_BYTES, "-", "-", input=packets, text=False
    ).stdout
    (folder / "capture.pcap.gz").write_bytes(gzip.compress(packets, mtime=0))
    objects = map(_slim, yaml.safe_load_all((source / "cluster.yaml").read_text()))
    (folder / "cluster.yaml").write_text(yaml.safe_dump_all(objects, default_flow_style=None, width=400))
    shutil.copy(source / node / "ip-addr.txt", folder)
    played = json.loads((source / "truth.json").read_text())
    truth = {
        "fault": played["fault"],
        "culprits": played["culprits"],
        "innocent": [address for address in (*ADDRESSES.values(), VIP) if address not in played["culprits"]],
        "vantage": f"{node}; `tcpdump -i any -s {_SNAP_BYTES} -w FILE '{_FILTER}'`",
        "story": played["story"],
        "evidence": "Taken on a real kubeadm cluster while that was done to it.",
        "needs_context": played["fault"] == "service-not-translated",
    }
    (folder / "truth.json").write_text(json.dumps(truth, indent=2) + "\n")


if __name__ == "__main__":
    for name, node in KEPT.items():
        keep(name, node)
