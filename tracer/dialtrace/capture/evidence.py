"""Write the packets of some rows as a small pcapng, with comments that Wireshark shows."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dialtrace.capture.packets import Packet, packets_of
from dialtrace.files import atomic_output, cannot_write, refuse_overwrite
from dialtrace.text import printable

PACKETS_EACH = 200  # a handshake and a stall, with four copies of each packet
COMMENT_BYTES = 4096

_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_COMMENT, _INTERFACE_DESCRIPTION, _APPLICATION = 1, 3, 4


def write_evidence(out: Path, sources: Sequence[tuple[Sequence[str], Mapping[int, str]]]) -> int:
    """Each source is one node's captures, and a comment for each row id. Returns the number of packets."""
    refuse_overwrite(out, [Path(path) for paths, _ in sources for path in paths])
    found = [
        (packet, source, comment)
        for source, (paths, comments) in enumerate(sources)
        for packet, comment in _commented(paths, comments)
    ]
    if not found:
        return 0
    found.sort(key=lambda each: (each[0].time_us, each[1], each[0].frame))
    interfaces: dict[tuple[int, int], int] = {}
    blocks = [_block(_SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1), _APPLICATION, "dialtrace")]
    for packet, source, comment in found:
        if (source, packet.link_type) not in interfaces:
            interfaces[source, packet.link_type] = len(interfaces)
            names = ", ".join(Path(path).name for path in sources[source][0])
            blocks.append(
                _block(_INTERFACE, struct.pack("<HHI", packet.link_type, 0, 0), _INTERFACE_DESCRIPTION, names)
            )
        fields = (interfaces[source, packet.link_type], *divmod(packet.time_us, 1 << 32))
        header = struct.pack("<5I", *fields, len(packet.data), packet.wire_length)
        blocks.append(_block(_PACKET, header + packet.data, _COMMENT, comment))
    with atomic_output(out) as file:
        try:
            file.writelines(blocks)
        except OSError as error:
            raise cannot_write(out, error) from error
    return len(found)


def _commented(paths: Sequence[str], comments: Mapping[int, str]) -> Iterator[tuple[Packet, str]]:
    """The findings cite frame numbers of the original, so each packet keeps its own."""
    written = set()
    for row_id, packets in packets_of(paths, comments.keys(), PACKETS_EACH).items():
        for packet in packets:
            if packet.frame not in written:
                written.add(packet.frame)
                yield packet, f"{comments[row_id]} (frame {packet.frame} of the original)"


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _block(kind: int, body: bytes, option: int, text: str) -> bytes:
    value = printable(text).encode()[:COMMENT_BYTES].decode(errors="ignore").encode()
    content = _padded(body) + struct.pack("<HH", option, len(value)) + _padded(value) + bytes(4)
    length = struct.pack("<I", len(content) + 12)
    return struct.pack("<I", kind) + length + content + length
