"""The command that would settle what text only suggests."""

from itertools import islice

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee
from dialtrace.rules.advice import tcpdump, trace_nodes
from dialtrace.rules.logged.text_case import TextCase
from dialtrace.rules.logged.trouble import Trouble
from dialtrace.text import printable

_CONTROL_PLANE_NODES = "kubectl dialtrace -l node-role.kubernetes.io/control-plane"


def what_would_settle(text: TextCase, trouble: Trouble | None, blamed_nodes: list[str]) -> str:
    """`kubectl dialtrace` needs a working API, and a node that hears from it. Otherwise it takes tcpdump."""
    if trouble is None:
        command = trace_nodes(*blamed_nodes[:3]) if blamed_nodes else _CONTROL_PLANE_NODES
        return f"To see the traffic itself, while the trouble happens: {command}"
    dialling = [entry.client_node for entry in trouble.failures if entry.client_node]
    if trouble.callee in (Callee.API, Callee.ETCD, Callee.BACKEND):
        host = dialling[0] if dialling else None
        file = f"{host or 'client'}.pcap"
        where = printable(host) if host else "the host that logged this"
        return (
            f"To settle it, capture on {where} while it fails, and give the file to dialtrace diagnose: "
            f"{tcpdump(file)}"
        )
    if not dialling and trouble.callee is not Callee.KONNECTIVITY:
        dialling = [node.name for node in text.case.cluster.nodes if node.control_plane]
    serving = text.case.names.node_of(trouble.host) if canonical(trouble.host) else None
    if not dialling:
        return f"To settle it, run this while it fails: {_CONTROL_PLANE_NODES}" + (
            f", and {trace_nodes(serving)}" if serving else ""
        )
    nodes = [*islice(dict.fromkeys(dialling), 3), *filter(None, [serving])]
    return f"To settle it, run this while it fails: {trace_nodes(*nodes)}"
