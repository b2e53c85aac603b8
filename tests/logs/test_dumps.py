"""Whole dumps, in each layout and wrapping."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest
import yaml

from dialtrace.errors import DialtraceError
from dialtrace.logs import archives
from dialtrace.logs.recognise import is_dump
from tests.logs.reading import chatter, diagnosis_of, faults, lease_failure, rows_of, saved, ticks_of

NODE = {
    "metadata": {"name": "m0", "labels": {"node-role.kubernetes.io/control-plane": ""}},
    "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.10"}]},
}
POD = {
    "metadata": {"name": "kube-scheduler-x", "namespace": "kube-system"},
    "spec": {"nodeName": "m0", "containers": [{"name": "main"}]},
    "status": {"phase": "Running"},
}
FAILING = "".join(lease_failure(second) for second in range(0, 90, 10))
DOWN = [("listener-down", ["192.0.2.10"])]
SECRET = "apiVersion: v1\nkind: Secret\n" + lease_failure(0, server="192.0.2.66:6443") * 9


def listed(kind, *items, dump=json.dumps):
    return dump({"kind": f"{kind}List", "apiVersion": "v1", "items": list(items)})


def must_gather(log=FAILING):
    root = "must-gather.local.1/quay-io-image"
    pods = f"{root}/namespaces/kube-system"
    return {
        f"{root}/cluster-scoped-resources/core/nodes/m0.yaml": yaml.dump({"kind": "Node", **NODE}),
        f"{pods}/pods/kube-scheduler-x/main/main/logs/current.log": log,
        f"{pods}/pods/kube-scheduler-x/main/main/logs/previous.log": "",
        f"{pods}/pods/kube-scheduler-x/kube-scheduler-x.yaml": yaml.dump({"kind": "Pod", **POD}),
        f"{pods}/core/secrets.yaml": SECRET,
        f"{pods}/core/events.yaml": "apiVersion: v1\nitems: []\nkind: EventList\n",
        f"{root}/namespaces/shop/pods/till/app/app/logs/current.log": FAILING.replace(".10:", ".77:"),
        f"{root}/etcd_info/snapshot.db": "\0\1\2",
        f"{root}/timestamp": "2025-05-14 10:00:00 +0000 UTC\n",
    }


LAYOUTS = {
    "must-gather": must_gather(),
    "Insights": {
        "config/node/m0.json": json.dumps(NODE),
        "config/pod/kube-system/kube-scheduler-x.json": json.dumps(POD),
        "config/pod/kube-system/logs/kube-scheduler-x/main_current.log": FAILING,
        "config/id": "0000",
    },
    "troubleshoot": {
        "bundle/cluster-resources/nodes.json": listed("Node", NODE),
        "bundle/cluster-resources/pods/kube-system.json": listed("Pod", POD),
        "bundle/cluster-resources/pods/logs/kube-system/kube-scheduler-x/main.log": FAILING,
        "bundle/cluster-resources/events/kube-system.json": listed("Event"),
        "bundle/cluster-resources/pods-errors.json": '["timeout"]',
        "bundle/secrets/kube-system/token.json": SECRET,
    },
    "cluster-info": {
        "nodes.json": listed("Node", NODE),
        "kube-system/pods.json": listed("Pod", POD),
        "kube-system/kube-scheduler-x/logs.txt": (
            "==== START logs for container main of pod kube-system/kube-scheduler-x ====\n"
            f"{FAILING}==== END logs for container main of pod kube-system/kube-scheduler-x ====\n"
        ),
    },
}


def as_folder(tmp_path, files):
    for name, text in files.items():
        saved(tmp_path / "dump", text, name)
    return tmp_path / "dump"


def as_tar(tmp_path, files, mode="w:gz"):
    with tarfile.open(tmp_path / "dump.tar", mode) as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return tmp_path / "dump.tar"


def as_zip(tmp_path, files):
    with zipfile.ZipFile(tmp_path / "dump.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return tmp_path / "dump.zip"


@pytest.mark.parametrize("wrap", [as_folder, as_tar, as_zip])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_dumps_control_plane_logs_are_read_and_placed_on_their_pod_and_node(tmp_path, layout, wrap):
    dump = wrap(tmp_path, LAYOUTS[layout])
    assert faults(diagnosis_of(dump)) == DOWN
    assert {(row["pod"], row["client_node"]) for row in rows_of(dump)} == {("kube-scheduler-x", "m0")}
    assert ticks_of(dump)[-1].info.warnings == ()
    assert wrap is not as_folder or is_dump(str(dump))


def test_cluster_info_dump_on_standard_output_is_read_too(tmp_path):
    objects = "".join(
        json.dumps(json.loads(listed(*pair)), indent=4) + "\n" for pair in (("Node", NODE), ("Pod", POD))
    )
    dump = saved(tmp_path, objects + LAYOUTS["cluster-info"]["kube-system/kube-scheduler-x/logs.txt"])
    assert faults(diagnosis_of(dump)) == DOWN
    assert {(row["pod"], row["client_node"]) for row in rows_of(dump)} == {("kube-scheduler-x", "m0")}


def test_trouble_long_before_a_dump_was_taken_is_a_note(tmp_path):
    files = must_gather() | {
        "g/namespaces/kube-system/pods/etcd-m0/etcd/etcd/logs/current.log": chatter(9000)
    }
    diagnosis = diagnosis_of(as_tar(tmp_path, files))
    assert [(finding.id, finding.severity) for finding in diagnosis.findings] == [("listener-down", "note")]
    assert diagnosis.verdict == "inconclusive"


def check(target, *outcomes):
    def entry(minute, worked):
        words = (
            f"tcp connection to {target} succeeded"
            if worked
            else f"failed to establish a TCP connection to {target}: dial tcp {target}: i/o timeout"
        )
        reason = "TCPConnect" if worked else "TCPConnectError"
        return {
            "message": f"kubernetes-apiserver-endpoint: {words}",
            "reason": reason,
            "success": worked,
            "time": f"2025-05-14T10:{minute:02}:00Z",
        }

    entries = [entry(*pair) for pair in enumerate(outcomes)][::-1]
    return {
        "kind": "PodNetworkConnectivityCheck",
        "metadata": {"name": "check", "namespace": "openshift-kube-apiserver"},
        "spec": {"sourcePod": "kube-apiserver-m0", "targetEndpoint": target},
        "status": {
            "failures": [e for e in entries if not e["success"]],
            "successes": [e for e in entries if e["success"]],
        },
    }


@pytest.mark.parametrize("dump", [yaml.dump, json.dumps, lambda value: yaml.dump(value, sort_keys=False)])
def test_a_must_gathers_connectivity_checks_are_judged(tmp_path, dump):
    checks = listed(
        "PodNetworkConnectivityCheck",
        check("192.0.2.11:6443", True, False, False),
        check("192.0.2.12:6443", False, False, True),
        check("192.0.2.13:6443", False, True, False, True, False, True),
        dump=dump,
    )
    files = must_gather(log="") | {
        "g/pod_network_connectivity_check/podnetworkconnectivitychecks.yaml": checks
    }
    assert faults(diagnosis_of(as_folder(tmp_path, files))) == [
        ("port-filtered", ["192.0.2.11"]),
        ("intermittent-timeouts", ["192.0.2.13"]),
    ]


def test_an_event_stands_for_as_many_failures_as_it_counts(tmp_path):
    event = {
        "message": 'failed calling webhook "w.example": Post "https://w.gate.svc:443/": dial tcp '
        "10.96.9.9:443: "
        "i/o timeout",
        "count": 12,
        "lastTimestamp": "2025-05-14T10:00:00Z",
    }
    dump = as_zip(tmp_path, {"shop/events.json": listed("Event", event), "nodes.json": listed("Node", NODE)})
    [finding] = diagnosis_of(dump).findings
    assert (finding.id, finding.failed) == ("webhook-unreachable", 12)


def test_a_nodes_gzipped_journal_is_placed_on_that_node(tmp_path):
    dump = as_folder(tmp_path, {"g/nodes/w7/w7_logs_kubelet.gz": gzip.compress(FAILING.encode())})
    assert {row["client_node"] for row in rows_of(dump)} == {"w7"}


def test_an_archive_that_is_cut_off_gives_what_came_before_and_says_so(tmp_path):
    whole = as_tar(tmp_path, must_gather() | {"z/rest.log": "".join(map(chatter, range(9000)))}).read_bytes()
    diagnosis = diagnosis_of(saved(tmp_path, whole[:-2000], "cut.tgz"))
    assert faults(diagnosis) == DOWN
    assert diagnosis.incomplete


@pytest.mark.parametrize("wrap", [as_folder, as_tar, as_zip])
def test_a_dump_with_too_many_files_is_refused(tmp_path, monkeypatch, wrap):
    monkeypatch.setattr(archives, "MOST_MEMBERS", 3)
    with pytest.raises(DialtraceError, match="holds over 3 files"):
        ticks_of(wrap(tmp_path, must_gather()))


def test_a_tar_that_announces_a_huge_file_is_refused_unread(tmp_path):
    entry = tarfile.TarInfo("kubelet.log")
    entry.size = 1 << 40
    with pytest.raises(DialtraceError, match="unpacks to over 100 GiB"):
        ticks_of(saved(tmp_path, entry.tobuf(tarfile.GNU_FORMAT), "big.tar"))


@pytest.mark.parametrize("line", [b"x" * 2_000_000, b"one line, again and again"], ids=["long", "short"])
def test_what_inflates_beyond_reason_is_refused(tmp_path, line):
    bomb = gzip.compress((line + b"\n") * (10_000_000 // len(line))) * 20
    with pytest.raises(DialtraceError, match="times its size"):
        ticks_of(saved(tmp_path, bomb, "bomb.gz"))


def test_an_old_error_in_a_short_log_of_cluster_info_dump_is_no_fault(tmp_path):
    logs = {"kube-scheduler-x": lease_failure(1) + lease_failure(4), "etcd-m0": chatter(9000)}
    dump = "".join(
        f"==== START logs for container c of pod kube-system/{pod} ====\n{log}"
        f"==== END logs for container c of pod kube-system/{pod} ====\n"
        for pod, log in logs.items()
    )
    assert [finding.severity for finding in diagnosis_of(saved(tmp_path, dump)).findings] == ["note"]
