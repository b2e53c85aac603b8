"""Display filters for what is on the screen. Findings bring their own."""

from collections.abc import Sequence

from dialtrace.cluster.ip import canonical
from dialtrace.report.ends import Row
from dialtrace.text import printable

_MOST_PATHS = 12  # a longer filter is of no use to paste


def _host(address: str) -> str:
    return f"{'ipv6' if ':' in address else 'ip'}.addr == {printable(address)}"


def connection_filter(row: Row) -> str | None:
    """Every leg of it, before and after NAT."""
    if not (row["client_ip"] and row["server_ip"] and row["client_port"] is not None):
        return None
    clients = [end for end in ("client", "snat") if row[f"{end}_ip"]]
    servers = " || ".join(_host(row[f"{end}_ip"]) for end in ("server", "backend") if row[f"{end}_ip"])
    ports = " || ".join(dict.fromkeys(f"tcp.port == {row[f'{end}_port']}" for end in clients))
    hosts = " || ".join(_host(row[f"{end}_ip"]) for end in clients)
    return " && ".join(f"({part})" if "||" in part else part for part in (hosts, ports, servers))


def paths_filter(keys: Sequence[str]) -> str | None:
    ends = [key.split(" ") for key in keys]
    ends = [end for end in ends if len(end) == 3 and canonical(end[0]) and canonical(end[1])]
    if not 0 < len(ends) <= _MOST_PATHS:
        return None
    parts = [f"{_host(client)} && {_host(server)} && tcp.port == {port}" for client, server, port in ends]
    return parts[0] if len(parts) == 1 else " || ".join(f"({part})" for part in parts)
