"""A large healthy cluster with one filtered kubelet: its objects, as bulky as real ones, and its flows."""

import ipaddress
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import yaml

from dialtrace.flows.schema import SCHEMA, conform
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store.parquet import write_flows

MASTERS = 3
FILTERED_NODE = 7
START_US = 1_790_000_000_000_000
SPAN_US = 600_000_000
TIME = "2026-01-01T00:00:00Z"
IMAGE = "registry.example/release@sha256:" + "0123456789abcdef" * 4


def node_ip(number: int) -> str:
    return str(ipaddress.ip_address("172.16.0.10") + number)


def pod_subnet(node: int) -> ipaddress.IPv4Address:
    return ipaddress.IPv4Address("10.128.0.0") + 256 * node


def _conditions(*types: str) -> list[dict]:
    return [{"lastTransitionTime": TIME, "reason": "AsExpected", "status": "True", "type": t} for t in types]


NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {
        "annotations": {"k8s.ovn.org/node-subnets": '{"default":["_SUBNET_/24"]}'}
        | {f"machineconfiguration.openshift.io/setting-{n}": "rendered-worker-0123456789" for n in range(8)},
        "labels": {f"node.kubernetes.io/label-{n}": "value" for n in range(8)},
        "name": "_NODE_",
        "uid": "uid-_NODE_",
    },
    "status": {
        "addresses": [{"address": "_HOST_", "type": "InternalIP"}, {"address": "_NODE_", "type": "Hostname"}],
        "allocatable": {"cpu": "7500m", "memory": "31708388Ki", "pods": "250"},
        "conditions": _conditions("MemoryPressure", "DiskPressure", "PIDPressure", "Ready"),
        "images": [{"names": [IMAGE], "sizeBytes": 400_000_000 + n} for n in range(30)],
    },
}
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "creationTimestamp": TIME,
        "labels": {"app": "shop", "pod-template-hash": "64d8b7c95"},
        "name": "_POD_",
        "namespace": "shop",
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-64d8b7c95"}],
        "uid": "uid-_POD_",
    },
    "spec": {
        "containers": [
            {
                "args": ["--listen=:8443", "--v=2"],
                "command": ["/usr/bin/shop"],
                "env": [{"name": f"SETTING_{n}", "value": "on"} for n in range(4)],
                "image": IMAGE,
                "name": "shop",
                "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}},
                "volumeMounts": [{"mountPath": f"/etc/shop/{n}", "name": f"v{n}"} for n in range(4)],
            }
        ],
        "dnsPolicy": "ClusterFirst",
        "nodeName": "_NODE_",
        "tolerations": [{"effect": "NoExecute", "key": f"node.kubernetes.io/taint-{n}"} for n in range(3)],
        "volumes": [{"configMap": {"defaultMode": 420, "name": "shop"}, "name": f"v{n}"} for n in range(4)],
    },
    "status": {
        "conditions": _conditions("Initialized", "Ready", "ContainersReady", "PodScheduled"),
        "containerStatuses": [{"image": IMAGE, "imageID": IMAGE, "state": {"running": {"startedAt": TIME}}}],
        "hostIP": "_HOST_",
        "phase": "Running",
        "podIP": "_IP_",
        "podIPs": [{"ip": "_IP_"}],
    },
}


@dataclass(frozen=True)
class LargeCluster:
    nodes: int
    pods: int
    connections: int

    def pod_ip(self, number: int) -> str:
        return str(pod_subnet(number % self.nodes) + 2 + number // self.nodes)

    def write_yaml(self, path: Path) -> None:
        items = self._items(*(yaml.safe_dump([template]) for template in (NODE, POD)))
        path.write_text(f"apiVersion: v1\nitems:\n{''.join(items)}kind: List\n")

    def write_json(self, path: Path) -> None:
        items = self._items(
            *(textwrap.indent(json.dumps(template, indent=4), " " * 8) for template in (NODE, POD))
        )
        with path.open("w") as file:
            file.write('{"apiVersion": "v1", "items": [\n' + next(items))
            file.writelines(f",\n{item}" for item in items)
            file.write('\n], "kind": "List"}\n')

    def _items(self, node: str, pod: str) -> Iterator[str]:
        def filled(template: str, on: int, **values: str) -> str:
            values |= {"NODE": f"node-{on}", "HOST": node_ip(on), "SUBNET": str(pod_subnet(on))}
            return re.sub("_(NODE|HOST|SUBNET|POD|IP)_", lambda blank: values[blank[1]], template)

        yield from (filled(node, n) for n in range(self.nodes))
        yield from (filled(pod, n % self.nodes, POD=f"shop-{n}", IP=self.pod_ip(n)) for n in range(self.pods))

    def write_flows(self, path: Path) -> None:
        """Half are API servers dialling every kubelet, and half are every pod dialling an API server."""
        rows = []
        for number in range(self.connections):
            turn, start_us = number // 2, START_US + number * SPAN_US // self.connections
            master = node_ip(turn % MASTERS)
            if number % 2:
                client, server, port = self.pod_ip(turn % self.pods), master, 6443
            else:
                client, server, port = master, node_ip(turn % self.nodes), 10250
            failed = server == node_ip(FILTERED_NODE)
            end_us = start_us + (10_000_000 if failed else 5000)
            rows.append(
                {"id": number, "client_ip": client, "client_port": 32768 + number % 28000}
                | {"server_ip": server, "server_port": port}
                | {"start_time": start_us, "end_time": end_us, "last_activity": end_us}
                | {"handshake": "timeout" if failed else "connected", "syn_retries": 3 if failed else 0}
                | {"end_reason": "client_gave_up" if failed else "client_fin"}
            )
        schema = pa.schema([SCHEMA.field(name) for name in rows[0]])
        capabilities = frozenset({Capability.PACKETS, Capability.STALLS, Capability.INBOUND, Capability.NAT})
        info = TraceInfo(
            Source.CAPTURE, start_us=START_US, clock_us=START_US + SPAN_US, capabilities=capabilities
        )
        write_flows(path, conform(pa.Table.from_pylist(rows, schema)), info)
