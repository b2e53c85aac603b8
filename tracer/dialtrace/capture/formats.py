"""Tell from its first bytes what a file is, and what to do with one that cannot be read."""

import shlex

from dialtrace.errors import DialtraceError

MAGIC_BYTES = 12

_PCAP_MAGICS = tuple(bytes.fromhex(magic) for magic in ("a1b2c3d4", "a1b23c4d", "a1b2cd34"))
_CAPTURE_MAGICS = (b"\x0a\x0d\x0d\x0a", *_PCAP_MAGICS, *(magic[::-1] for magic in _PCAP_MAGICS))

_CONVERTIBLE = {
    b"snoop\0\0\0": "a Solaris snoop capture",
    b"GMBU": "a Microsoft Network Monitor capture",
    b"RTSS": "a Microsoft Network Monitor capture",
    b"XCP\0": "a NetXRay or Windows Sniffer capture",
    b"TRSNIFF data": "a Sniffer capture",
    b"iptrace ": "an AIX iptrace capture",
    b"\x7fver": "an OmniPeek capture",
    b"ObserverPkt": "a Viavi Observer capture",
    b"btsnoop\0": "a Bluetooth snoop log",
    b"\x04\x22\x4d\x18": "compressed with LZ4",
}

_LINK_NAMES = {
    6: "Token Ring",
    8: "SLIP",
    10: "FDDI",
    105: "IEEE 802.11",
    107: "Frame Relay",
    117: "PFLOG",
    119: "802.11 with Prism headers",
    127: "802.11 with radiotap",
    163: "802.11 with AVS headers",
    178: "Juniper Ethernet",
    187: "Bluetooth HCI",
    189: "USB",
    192: "PPI",
    195: "IEEE 802.15.4",
    197: "ERF",
    201: "Bluetooth HCI",
    220: "USB",
    227: "SocketCAN",
    249: "USBPcap",
    252: "Wireshark exported PDUs",
    253: "netlink",
    258: "PKTAP",
    **{147 + index: f"USER{index}" for index in range(16)},
}


def is_capture(head: bytes) -> bool:
    return head.startswith(_CAPTURE_MAGICS)


def not_a_capture(name: str, head: bytes) -> DialtraceError:
    convert = f"editcap -F pcapng {shlex.quote(name)} converted.pcapng"
    if not head:
        return DialtraceError(f"{name} is empty. Check that the capture ran, and that it was copied whole.")
    for magic, kind in _CONVERTIBLE.items():
        if head.startswith(magic):
            return DialtraceError(f"{name} is {kind}, which dialtrace does not read. Convert it: {convert}")
    if head.startswith((b"\xff\xfe", b"\xef\xbb\xbf", b"\xef\xbf\xbd")):
        return DialtraceError(
            f"{name} is text, or a capture that was saved as text, as PowerShell's > does. "
            "Copy the capture again as binary, with scp or kubectl cp."
        )
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        return DialtraceError(f"{name} is an archive. Unpack it, and name the captures inside.")
    if head.isascii() and b"\0" not in head:
        return DialtraceError(
            f"{name} is text, not a pcap or pcapng capture. Save the packets themselves: tcpdump -w FILE"
        )
    return DialtraceError(f"{name} is not a pcap or pcapng capture. If Wireshark opens it, run: {convert}")


def unknown_link_advice(name: str, link_type: int) -> str:
    known_as = f" ({_LINK_NAMES[link_type]})" if link_type in _LINK_NAMES else ""
    return (
        f"{name} has link type {link_type}{known_as}, which dialtrace does not decode. If N bytes come "
        f"before each IP header, convert it: editcap -L -C N -T rawip {shlex.quote(name)} converted.pcapng"
    )
