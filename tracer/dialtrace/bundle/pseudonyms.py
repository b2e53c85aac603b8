"""Stand-ins for addresses and names. One key always gives the same ones, and only it undoes them."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Iterable

from dialtrace.cluster.ip import NODE_LOCAL_API, canonical

# An address stays within its block, so that it is still private, multicast or link-local.
_BLOCKS = [
    ipaddress.ip_network(block)
    for block in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.168.0.0/16", "224.0.0.0/4", "::/64", "2000::/3", "fd00::/8", "fe80::/64", "ff00::/8"),
    )
]
# These mean the same in every cluster.
_UNIVERSAL = frozenset({*NODE_LOCAL_API, "0.0.0.0", "::", "::1"})
_WELL_KNOWN_LABEL = re.compile(
    r"""api | api-int | apps | kubernetes | default | svc | cluster | local | localhost | internal | k8s | io
    | com | net | org | arpa | in-addr | ip6 | metrics | v\d((alpha|beta)\d)? | https? | \* | etcd
    | kube-(system|flannel|apiserver|dns) | calico-(system|apiserver) | tigera-operator | hypershift
    | konnectivity(-server|-agent)? | proxy-server | dialtrace-check | invalid | log | txt""",
    re.VERBOSE,
)
_WELL_KNOWN_PREFIX = re.compile(
    r"(konnectivity(-server|-agent)?|kube-(apiserver|controller-manager|scheduler|proxy|vip)|etcd|openshift)-"
)
_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", re.IGNORECASE)
_WITH_PORT = re.compile(r"(\[.+\]|[^:]+):(\d{0,9})")
_SUBNET = re.compile(r"([0-9a-fA-F:.]+)/(\d{1,3})")
_SEPARATORS = re.compile(r"([,/\s]+)")


class Pseudonyms:
    def __init__(self, key: bytes, node_names: Iterable[str] = ()) -> None:
        self._key = key
        self._nodes = {name.lower().partition(".")[0] for name in node_names}
        self.given: dict[str, str] = {}  # by what each stands for

    def of(self, value: str) -> str:
        """For an address, subnet, MAC address, name, URL or path, or a list of them."""
        if not value or value in _UNIVERSAL:
            return value
        if address := canonical(value):
            return f"[{self._address(address)}]" if value[0] == "[" else self._address(address)
        if (subnet := _SUBNET.fullmatch(value)) and (address := canonical(subnet[1])):
            return self._subnet(address, int(subnet[2]))
        if _MAC.fullmatch(value):
            octets = b"\x02" + self._digest(value.lower().replace("-", ":"))[:5]
            return self.given.setdefault(value, octets.hex(":"))
        if len(parts := _SEPARATORS.split(value)) > 1:
            return "".join(part if number % 2 else self.of(part) for number, part in enumerate(parts))
        if with_port := _WITH_PORT.fullmatch(value):
            return f"{self.of(with_port[1])}:{with_port[2]}"
        return ".".join(map(self._label, value.lower().split(".")))

    def _digest(self, text: str) -> bytes:
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256")

    def _label(self, label: str) -> str:
        if not label or _WELL_KNOWN_LABEL.fullmatch(label):
            return label
        if label not in self._nodes and (prefix := _WELL_KNOWN_PREFIX.match(label)):
            return prefix[0] + self._label(label[prefix.end() :])
        if label not in self.given:
            code = base64.b32encode(self._digest(label)[:5]).decode().lower()
            self.given[label] = f"{'node' if label in self._nodes else 'name'}-{code}"
        return self.given[label]

    def _address(self, address: str) -> str:
        if address in _UNIVERSAL or address.startswith("127."):
            return address
        if address not in self.given:
            self.given[address] = str(self._scrambled(ipaddress.ip_address(address)))
        return self.given[address]

    def _subnet(self, address: str, length: int) -> str:
        ip = ipaddress.ip_address(address)
        if length >= ip.max_prefixlen:
            return f"{self._address(address)}/{length}"
        return str(ipaddress.ip_network((self._scrambled(ip), length), strict=False))

    def _scrambled(
        self, ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    ) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        """Whether a bit is flipped depends only on those before it, so every subnet becomes a subnet.

        That is Crypto-PAn's method. The bits that tell the blocks apart stay, and the first one after them
        always flips, so that no address stands for itself.
        """
        number, size = int(ip), ip.max_prefixlen
        kept = max(
            min(block.prefixlen, size - (number ^ int(block.network_address)).bit_length() + 1)
            for block in _BLOCKS
            if block.version == ip.version
        )
        flips = 1 << (size - 1 - kept)
        for bit in range(kept + 1, size):
            flips |= (self._digest(f"{size} {bit} {number >> (size - bit)}")[0] & 1) << (size - 1 - bit)
        return type(ip)(number ^ flips)
