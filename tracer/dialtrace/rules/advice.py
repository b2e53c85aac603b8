"""Commands that findings and the manual suggest."""

import shlex

from dialtrace.text import printable

# All that the rules read: TCP, its ICMP errors, neighbour discovery, DNS, VRRP, and the usual overlays
# (IPIP, GRE, VXLAN on both of its ports, Geneve), whose inner packets no port filter can see.
CAPTURE_FILTER = (
    "tcp or icmp or icmp6 or arp or proto 112 or proto 4 or proto 47 or udp port (53 or 4789 or 8472 or 6081)"
)
SNAP_BYTES = 256


def quoted(word: str) -> str:
    """A name or address from the cluster or the wire, as one word of a shell command."""
    return shlex.quote(printable(word))


def tcpdump(file: str = "FILE") -> str:
    return f"tcpdump -i any -s {SNAP_BYTES} -w {quoted(file)} '{CAPTURE_FILTER}'"


def trace_nodes(*nodes: str) -> str:
    return " ".join(["kubectl dialtrace", *map(quoted, dict.fromkeys(nodes))])
