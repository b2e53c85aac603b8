"""A pod behind real OVN, laid out as OVN-Kubernetes' shared gateway is."""

import os
from pathlib import Path

import pytest

from tests.lab.host import Host
from tests.probes.tracing import Trace, diagnose_live, dial_many, eventually, faults, pick

pytestmark = pytest.mark.skipif(
    not os.environ.get("DIALTRACE_OVN"), reason="run these with `make test-kernels`"
)

SERVICE, NODE, POD, POD_MAC = "172.30.0.1", "192.0.2.1", "10.128.0.7", "0a:58:0a:80:00:07"
BACKENDS = ("192.0.2.10", "192.0.2.11")
HOST_ZONE = 64000  # where OVN-Kubernetes commits all that leaves br-ex

NORTHBOUND = f"""ls-add node -- lsp-add node pod -- lsp-set-addresses pod "{POD_MAC} {POD}"
-- lr-add gateway -- set logical_router gateway options:chassis=node
-- lrp-add gateway to-node 0a:58:0a:80:00:01 10.128.0.1/24
-- lrp-add gateway to-lan 02:00:00:00:00:01 {NODE}/24
-- lsp-add node from-node -- lsp-set-type from-node router -- lsp-set-addresses from-node router
-- lsp-set-options from-node router-port=to-node
-- ls-add lan -- lsp-add lan from-lan -- lsp-set-type from-lan router -- lsp-set-addresses from-lan router
-- lsp-set-options from-lan router-port=to-lan
-- lsp-add lan uplink -- lsp-set-type uplink localnet -- lsp-set-addresses uplink unknown
-- lsp-set-options uplink network_name=physnet
-- lr-nat-add gateway snat {NODE} 10.128.0.0/24
-- lb-add api {SERVICE}:443 {",".join(f"{backend}:6443" for backend in BACKENDS)} tcp -- ls-lb-add node api"""


def start_ovn(node, pod):
    root, run = Path(os.environ["DIALTRACE_OVN"]), node.lab.directory
    folders = [root / folder for folder in ("usr/bin", "usr/sbin", "usr/lib/openvswitch-switch")]
    environment = os.environ | {
        "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
        "LD_LIBRARY_PATH": str(root / "usr/lib/x86_64-linux-gnu"),
        "OVS_RUNDIR": str(run),
        "OVN_RUNDIR": str(run),
    }

    def shell(command):
        return node.run("sh", "-ec", command.replace("\n", " "), env=environment).stdout

    def daemon(command):
        node.spawn("sh", "-c", f"exec {command} -vconsole:err", env=environment)

    schemas = {"db": "openvswitch/vswitch", "ovnnb_db": "ovn/ovn-nb", "ovnsb_db": "ovn/ovn-sb"}
    for name, schema in schemas.items():
        shell(f"ovsdb-tool create {run}/{name} {root}/usr/share/{schema}.ovsschema")
        daemon(f"ovsdb-server {run}/{name} --remote=punix:{run}/{name}.sock")
        eventually((run / f"{name}.sock").exists)
    shell("ovs-vsctl --no-wait init; ovn-nbctl init; ovn-sbctl init")
    daemon("ovs-vswitchd")
    daemon("ovn-northd")
    node.ip(f"link add pod up type veth peer name eth0 address {POD_MAC} netns {pod.netns}")
    pod.bring_up("eth0", [f"{POD}/24"])
    pod.route("default", via="10.128.0.1")
    shell(
        f"""ovs-vsctl --timeout=90 set open . external_ids:system-id=node
        external_ids:ovn-remote=unix:{run}/ovnsb_db.sock
        external_ids:ovn-encap-type=geneve external_ids:ovn-encap-ip={NODE}
        external_ids:ovn-bridge-mappings=physnet:br-ex
        -- add-br br-ex -- add-port br-ex eth0 -- add-br br-int -- set bridge br-int fail-mode=secure
        -- add-port br-int pod -- set interface pod external_ids:iface-id=pod"""
    )
    daemon("ovn-controller")
    shell(f"ovn-nbctl --timeout=90 --wait=hv {NORTHBOUND}")
    shell(f"ovs-ofctl add-flow br-ex 'tcp,nw_src={NODE},actions=ct(commit,zone={HOST_ZONE}),NORMAL'")
    return shell


def test_the_backend_is_known_behind_the_gateway_and_a_dead_one_is_named(lab):
    node, pod = lab.host("node"), Host(lab, "pod")
    masters = [lab.host(f"master-{index}", f"{address}/24") for index, address in enumerate(BACKENDS)]
    for master in masters:
        master.serve(6443)
    shell = start_ovn(node, pod)
    for backend in BACKENDS:
        eventually(lambda backend=backend: pod.request(backend, 6443, timeout_s=2) == "ok")

    with pod.dial(SERVICE, 443), Trace(node, pod, ports=[443, 6443]) as trace:
        assert {pod.request(SERVICE, 443) for _ in range(16)} == {"ok"}
    assert f"zone={HOST_ZONE}" in shell("ovs-dpctl dump-conntrack")
    assert len(trace.rows) == 17
    assert {pick(row, "server_ip", "backend_ip", "backend_port") for row in trace.rows} == {
        (SERVICE, backend, 6443) for backend in BACKENDS
    }
    assert {row["snat_ip"] for row in trace.rows if row["handshake"] == "connected"} == {NODE}

    masters[1].filter("tcp dport 6443 drop")
    diagnosis = diagnose_live([node, pod], lambda: dial_many(pod, SERVICE, 443, count=24, timeout_s=2.5))
    assert faults(diagnosis) == {"stale-backend": [BACKENDS[1]]}
