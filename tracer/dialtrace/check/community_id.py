"""Community ID version 1 with seed 0. The trackers have theirs from flows/native/community_id.c."""

import base64
import hashlib
import socket
import struct

from dialtrace.check.targets import Target


def _packed(address: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address.partition("%")[0])


def community_id(client_ip: str, client_port: int, server: Target) -> str:
    ends = sorted([(_packed(client_ip), client_port), (_packed(server.address), server.port)])
    addresses, ports = zip(*ends, strict=True)
    message = bytes(2) + b"".join(addresses) + struct.pack("!BxHH", socket.IPPROTO_TCP, *ports)
    return "1:" + base64.b64encode(hashlib.sha1(message, usedforsecurity=False).digest()).decode()
