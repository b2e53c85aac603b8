"""A host's addresses, as `ip a`, `ip -br a` and Windows's `ipconfig` print them."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network

from dialtrace.cluster.host import addresses_in
from dialtrace.cluster.ip import canonical
from dialtrace.cluster.model import HostAddress
from dialtrace.logs.prompts import Command
from dialtrace.logs.section import Section
from dialtrace.logs.transcript import AddressListing

# Each match becomes a line again, as `ip` printed it.
_IP_LINE = re.compile(
    r"(?<!\S)(?:\d{1,6}: [\w.@-]{1,64}:(?= <)|link/ether \S{17}"
    r"|(?:\d{1,6}: [\w.@-]{1,64} )?inet6? \S{3,64}(?: peer \S{3,64})?(?: metric \d{1,10})?"
    r"(?: brd \S{7,15})? scope \w{1,8}"
    r"(?: (?!valid_lft|inet6? |\d{1,6}: )[a-z][\w.:-]{0,30}(?: (?<=proto )\w{1,12})?){0,8}"
    r"|[\w.@-]{1,64} (?:UP|DOWN|UNKNOWN)(?: [0-9a-fA-F.:]{2,45}/\d{1,3}(?: metric \d{1,10})?){1,200})"
)
_DOTS = r"[. ]{0,40}: "
_IPCONFIG = re.compile(
    r" adapter (?P<adapter>[^:]{1,100}):"
    rf"|IPv[46][ -]Ad{{1,2}}resse?{_DOTS}(?P<address>[0-9a-fA-F.:]{{3,45}})(?:\(\w{{1,20}}\))?"
    rf"(?: Subnet Mask{_DOTS}(?P<mask>[\d.]{{7,15}}))?"
)
_EVERY_DEVICE = re.compile(
    r"(?:^|\s)ip(?: -\S{1,10}){0,4} a\w{0,6}(?: (?:s|sh|show|l|ls|list))?['\"]?"
    r"(?: ?\| ?grep (?:-w )?['\"]?inet6? ?['\"]?)?$"
)
_HOST_NAME = re.compile(r"Host Name[. ]{0,40}: ([\w.-]{1,253})")
_CUT = re.compile(r"\[\.\.\.\]|\(\.\.\.\)|(?<!\S)\.\.\.(?!\S)|\u2026|<snip|\[snip")


def read_addresses(bare: Section, command: Command, origin: str, host: str | None) -> AddressListing | None:
    """`host` is the one that ran the command."""
    text = bare.text
    if "IPv" in text and (found := tuple(_ipconfig(text))):
        named = _HOST_NAME.search(text)
        host, whole = named[1] if named else host, command.program == "ipconfig" and "|" not in command.text
    elif "inet" in text or command.program == "ip" or " UNKNOWN 127.0.0.1/8" in text:
        found = addresses_in("\n".join(_IP_LINE.findall(text)))
        # People trim the output to one device, and `lo` is the first to go.
        whole = bool(_EVERY_DEVICE.search(command.text)) and any(
            held.address in ("127.0.0.1", "::1") for held in found
        )
    else:
        return None
    if not found:
        return None
    line = bare.line_at(max(0, text.find(found[0].address)))
    return AddressListing(host, found, whole and not _CUT.search(text), origin, line)


def _ipconfig(text: str) -> Iterator[HostAddress]:
    adapter = ""
    for found in _IPCONFIG.finditer(text):
        adapter = found["adapter"] or adapter
        if address := canonical(found["address"] or ""):
            # ipconfig gives no prefix for IPv6. Its usual one will do: only a lone /128 would mean anything.
            yield HostAddress(address, 64 if ":" in address else _prefix_length(found["mask"]), adapter)


def _prefix_length(mask: str | None) -> int:
    try:
        return IPv4Network(f"0.0.0.0/{mask}").prefixlen
    except ValueError:
        return 24
