"""A tiny real capture."""

from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

CLIENT, SERVER = "192.0.2.10", "192.0.2.20"


def refusal_and_success(folder):
    """Frames 1 and 2 are a refusal on port 6443; 3 to 5 are a handshake on 2379."""
    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    out, back = ethernet / IP(src=CLIENT, dst=SERVER), ethernet / IP(src=SERVER, dst=CLIENT)
    packets = [
        out / TCP(sport=40001, dport=6443, flags="S", seq=100),
        back / TCP(sport=6443, dport=40001, flags="RA", ack=101),
        out / TCP(sport=40002, dport=2379, flags="S", seq=200),
        back / TCP(sport=2379, dport=40002, flags="SA", seq=900, ack=201),
        out / TCP(sport=40002, dport=2379, flags="A", seq=201, ack=901),
    ]
    for number, packet in enumerate(packets):
        packet.time = 1_790_000_000 + number / 100
    path = str(folder / "trace.pcap")
    wrpcap(path, packets)
    return path
