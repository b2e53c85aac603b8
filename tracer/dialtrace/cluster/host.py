"""The host's own addresses, from what `ip addr` prints or from netlink."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dialtrace.cluster.ip import canonical
from dialtrace.cluster.json_stream import json_documents
from dialtrace.cluster.model import BRIEF, KEEPALIVED, HostAddress
from dialtrace.cluster.saved_text import Unreadable, bad_line, line_at, read_text
from dialtrace.text import printable

_EXPECTED = "--addresses takes the output of `ip addr` or `ip -j addr`."

_INTERFACE = re.compile(r"\d+:\s+([^\s@]{1,64}?)(?:@\S{1,64}?)?(?::\s|:$|\s+(?=inet))")
_BRIEF = re.compile(r"([^\s@]+)(?:@\S+)?\s+(?:UP|DOWN|UNKNOWN|LOWERLAYERDOWN|DORMANT)\s+(.*)")
_MAC = re.compile(r"link/ether\s+([0-9a-fA-F:]{17})")
_ADDRESS = re.compile(r"(?:^|\s)inet6?\s+([^\s/]+)(?:\s+peer\s+[^\s/]+)?(?:/(\d{1,3}))?([^\\]*)")

_NAMED_NAMESPACES = (Path("/run/netns"), Path("/host/run/netns"))  # a pod has the node's root at /host

# IFA_F_* in linux/if_addr.h, under the names that `ip addr` prints.
_FLAG_BITS = {
    "secondary": 0x01,
    "nodad": 0x02,
    "optimistic": 0x04,
    "dadfailed": 0x08,
    "home": 0x10,
    "deprecated": 0x20,
    "tentative": 0x40,
    "mngtmpaddr": 0x100,
    "noprefixroute": 0x200,
    "autojoin": 0x400,
    "stable-privacy": 0x800,
}
_PERMANENT_BIT = 0x80
_FLAGS = frozenset({*_FLAG_BITS, "dynamic", "temporary"})
# RTPROT_KEEPALIVED, with which newer versions sign the addresses that they add, as `ip` may spell it.
_KEEPALIVED_PROTOCOL = ("keepalived", "18", "0x12")
_WORDS_WITH_A_VALUE = frozenset({"brd", "scope", "metric", "proto", "any", "valid_lft", "preferred_lft"})


def read_host_addresses(path: Path, warn: Callable[[str], None]) -> tuple[HostAddress, ...]:
    """Every output in the file, where several were appended."""
    text = read_text(path, _EXPECTED)
    try:
        found = [*_from_text(text, strict=True), *_from_json(text)]
    except Unreadable as error:
        raise bad_line(path, error.line, error.problem, _EXPECTED) from None
    if not found:
        first_line = line_at(text, len(text) - len(text.lstrip())) if text.strip() else 1
        raise bad_line(path, first_line, "no interface address here or below", _EXPECTED)
    addresses = _fullest(found)
    if any(BRIEF in held.flags for held in addresses):
        warn(
            f"{printable(str(path))} is from `ip -br addr`, which hides the flags and labels that mark "
            "a VIP. Give the output of plain `ip addr`, or name the VIPs with --vip."
        )
    return addresses


def addresses_in(text: str) -> tuple[HostAddress, ...]:
    """Whatever `ip addr` printed, among any other text."""
    return _fullest(list(_from_text(text, strict=False)))


def _fullest(found: list[HostAddress]) -> tuple[HostAddress, ...]:
    in_full = {held.address for held in found if BRIEF not in held.flags}
    return tuple(dict.fromkeys(h for h in found if BRIEF not in h.flags or h.address not in in_full))


def _from_text(text: str, *, strict: bool) -> Iterator[HostAddress]:
    """Plain, `-oneline` and `-brief` output. Other lines are prompts, banners or details."""
    interface, mac = "", None
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.lstrip("> \t").rstrip()
        if header := _INTERFACE.match(line):
            interface, mac = header[1], None
        if link := _MAC.search(line):
            mac = link[1].lower()
        if (header or line.startswith("inet")) and (match := _ADDRESS.search(line)):
            address = canonical(match[1])
            if address is None or match[2] is None:
                if strict:
                    raise Unreadable(number, "expected an address with its prefix length")
                continue
            flags, label = _flags_and_label(match[3].split())
            yield HostAddress(
                address, int(match[2]), interface or label or "", flags, _alias(label, interface), mac
            )
        elif brief := _BRIEF.match(line):
            for word, length in re.findall(r"(?<!\S)(\S+)/(\d{1,3})", brief[2]):
                if address := canonical(word):
                    yield HostAddress(address, int(length), brief[1], frozenset({BRIEF}))


def _flags_and_label(words: list[str]) -> tuple[frozenset[str], str | None]:
    flags, label = set(), None
    remaining = iter(words)
    for word in remaining:
        if word in _WORDS_WITH_A_VALUE:
            if next(remaining, None) in _KEEPALIVED_PROTOCOL and word == "proto":
                flags.add(KEEPALIVED)
        elif word in _FLAGS:
            flags.add(word)
        else:
            label = word
    return frozenset(flags), label


def _alias(label: str | None, interface: str) -> str | None:
    """An IPv4 address with no label of its own is labelled with its interface's name."""
    return None if label == interface else label


def _from_json(text: str) -> Iterator[HostAddress]:
    for line, link, _ in json_documents(iter([text])):
        try:
            yield from [_json_address(link, e) for e in link.get("addr_info") or () if e.get("local")]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Unreadable(line, "this JSON is not a list of links") from None


def _json_address(link: Any, entry: Any) -> HostAddress:
    address = canonical(entry["local"])
    if address is None:
        raise ValueError(entry["local"])
    interface, label = str(link.get("ifname") or ""), entry.get("label")
    flags = {flag for flag in _FLAGS if entry.get(flag)}
    if "scope" not in entry and "flags" not in link and "operstate" in link:
        flags.add(BRIEF)
    if entry.get("protocol") in _KEEPALIVED_PROTOCOL:
        flags.add(KEEPALIVED)
    return HostAddress(
        address,
        int(entry["prefixlen"]),
        interface,
        frozenset(flags),
        _alias(label and str(label), interface),
        link["address"].lower() if link.get("link_type") == "ether" else None,
    )


def netlink_addresses(netns: str | None) -> tuple[HostAddress, ...]:
    """The addresses of this network namespace, or of the one with that name or path."""
    from concurrent.futures import ThreadPoolExecutor

    # setns moves only the calling thread, so a thread that ends here leaves nothing to undo.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_dump_addresses, netns).result()


def _dump_addresses(netns: str | None) -> tuple[HostAddress, ...]:
    from pyroute2 import IPRoute
    from pyroute2.netns import setns

    if netns is not None:
        places = [Path(netns)] if "/" in netns else [folder / netns for folder in _NAMED_NAMESPACES]
        path = next((place for place in places if place.exists()), None)
        if path is None:
            return ()  # the probes refuse it next, with a better message
        with path.open("rb") as namespace:
            setns(namespace.fileno(), flags=0, fork=False)
    with IPRoute() as netlink:
        links = {link["index"]: link for link in netlink.get_links()}
        messages = list(netlink.get_addr())
    return tuple(
        _netlink_address(links[message["index"]], message, address)
        for message in messages
        if message["index"] in links
        and (address := canonical(message.get_attr("IFA_LOCAL") or message.get_attr("IFA_ADDRESS") or ""))
    )


def _netlink_address(link: Any, message: Any, address: str) -> HostAddress:
    bits = message.get_attr("IFA_FLAGS") or message["flags"]
    flags = {name for name, bit in _FLAG_BITS.items() if bits & bit}
    if not bits & _PERMANENT_BIT:
        flags.add("dynamic")
    interface = link.get_attr("IFLA_IFNAME")
    is_ethernet = link["ifi_type"] == 1
    return HostAddress(
        address,
        message["prefixlen"],
        interface,
        frozenset(flags),
        _alias(message.get_attr("IFA_LABEL"), interface),
        link.get_attr("IFLA_ADDRESS") if is_ethernet else None,
    )
