"""What to call the two ends of a connection or of a path. Every name is printable."""

from collections.abc import Mapping
from typing import Any

from dialtrace.cluster.model import Role
from dialtrace.cluster.names import Names, role_title
from dialtrace.flows.summary import OTHER, UNKNOWN
from dialtrace.text import endpoint, printable

Row = Mapping[str, Any]

# These are addresses, not processes: "API VIP on master-0" would be a guess.
FRONT_ROLES = frozenset({Role.API_VIP, Role.INGRESS_VIP, Role.SERVICE})


def place_of(row: Row, end: str, names: Names) -> str | None:
    """What owns the "client" or "server" address: by the cluster context, or else as the row remembers."""
    address = row[f"{end}_ip"] or UNKNOWN
    # The row's node may be a backend's, after DNAT, or only the one that runs the pod at the address.
    borrowed = row.get("backend_ip" if end == "server" else "pod") or names.node_of(address)
    return names.of(address) or (None if borrowed else row.get(f"{end}_node"))


def client_name(row: Row, names: Names) -> str | None:
    """Such as "kube-apiserver on master-0", or "namespace/pod"."""
    if row["pod"]:
        return printable("/".join(part for part in (row["namespace"], row["pod"]) if part))
    process = role_title(row["client_role"]) if row["client_role"] else row["comm"]
    place = place_of(row, "client", names)
    if place is None and row["client_node"]:
        return _process_at(process or "a pod", row["client_node"])
    return _process_at(process, place)


def server_name(row: Row, names: Names) -> str | None:
    """Such as "kubelet on worker-3", or "API VIP"."""
    place = place_of(row, "server", names)
    if place is None and server_host(row) == UNKNOWN:  # a log line may say only what was called
        place = row.get("subject") or (row.get("callee") or "").replace("_", " ") or None
    role = row["server_role"]
    return _process_at(role_title(role) if role and not (place and role in FRONT_ROLES) else None, place)


def client_address(row: Row) -> str:
    return printable(row["client_ip"] or UNKNOWN)


def server_host(row: Row) -> str:
    """Its address, or its name where a log line gives only that."""
    return printable(row["server_ip"] or row.get("server_name") or UNKNOWN)


def server_address(row: Row) -> str:
    return OTHER if row["server_ip"] == OTHER else endpoint(server_host(row), row["server_port"] or None)


def described(name: str | None, address: str) -> str:
    """Such as "kubelet on worker-3 (192.0.2.13:10250)"."""
    return name if name and address == UNKNOWN else f"{name} ({address})" if name else address


def _process_at(process: str | None, place: str | None) -> str | None:
    is_pod_or_service = place is not None and "/" in place
    both = process and place and process != place and not is_pod_or_service
    name = f"{process} on {place}" if both else place or process
    return printable(name) if name else None
