"""IP addresses in the flow table's spelling, so that context and rows compare as strings."""

import ipaddress
import socket
from functools import lru_cache
from urllib.parse import urlsplit

# HyperShift gives every guest node a local proxy to the API at one of these.
NODE_LOCAL_API = frozenset({"172.20.0.1", "fd00::1"})


@lru_cache(1 << 14)  # every pod repeats its node's address
def canonical(text: str) -> str | None:
    """The RFC 5952 form, with v4-mapped addresses as IPv4. None if it is not an address."""
    text = text.strip().removeprefix("[").removesuffix("]").partition("%")[0]
    try:
        if ":" not in text:
            return socket.inet_ntoa(socket.inet_pton(socket.AF_INET, text))
        address = ipaddress.IPv6Address(text)
    except (OSError, ValueError):
        return None
    return str(address.ipv4_mapped or address)


def canonical_subnet(text: str) -> str | None:
    try:
        return str(ipaddress.ip_network(text.strip(), strict=False))
    except ValueError:
        return None


def in_subnet(address: str, cidr: str) -> bool:
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return False


def is_on_every_node(address: str) -> bool:
    """Whether many hosts hold this address at once, so that it identifies none."""
    parsed = ipaddress.ip_address(address)
    return parsed.is_loopback or parsed.is_link_local or address in NODE_LOCAL_API


def host_and_port(url: str, default_port: int) -> tuple[str, int] | None:
    """Of a URL or a bare `host:port`. A name comes back in lower case, an address in its canonical form."""
    if address := canonical(url):
        return address, default_port
    try:
        parts = urlsplit(url.strip() if "://" in url else f"//{url.strip()}")
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    return (canonical(host) or host.rstrip("."), port or default_port) if host else None
