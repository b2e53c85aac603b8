"""What a scenario knows to be so, because it arranged it, and tshark's second opinion."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.lab.tools import run

SYN = "tcp.flags.syn == 1 && tcp.flags.ack == 0"
SYN_ACK = "tcp.flags.syn == 1 && tcp.flags.ack == 1"
RESET = "tcp.flags.reset == 1"
REFUSAL = f"{RESET} && tcp.seq_raw == 0"
RESENT = "tcp.analysis.retransmission"


def to(address: str, port: int | None = None) -> str:
    return f"{_ip(address)}.dst == {address}" + (f" && tcp.dstport == {port}" if port else "")


def sent_by(address: str, port: int | None = None) -> str:
    return f"{_ip(address)}.src == {address}" + (f" && tcp.srcport == {port}" if port else "")


def after(time_s: float) -> str:
    return f"frame.time_relative > {time_s}"


def _ip(address: str) -> str:
    return "ipv6" if ":" in address else "ip"


@dataclass(frozen=True)
class Truth:
    story: str
    evidence: str
    innocent: Sequence[str]
    fault: str | None = None
    culprits: Sequence[str] = ()
    needs_context: bool = False  # the packets alone cannot decide it
    shows: Mapping[str, int] = field(default_factory=dict)  # display filter: the fewest frames to match
    lacks: Sequence[str] = ()  # display filters that no frame may match
    extra: Mapping[str, str] = field(default_factory=dict)

    def as_json(self, vantage: str) -> str:
        answer = {
            "fault": self.fault,
            "culprits": list(self.culprits),
            "innocent": [address for address in self.innocent if address not in self.culprits],
            "vantage": vantage,
            "story": self.story,
            "evidence": self.evidence,
            "needs_context": self.needs_context,
            **self.extra,
        }
        return json.dumps(answer, indent=2) + "\n"

    def verify(self, capture: Path) -> None:
        for expression, fewest in self.shows.items():
            frames = count_frames(capture, expression)
            assert frames >= fewest, f"only {frames} frames match {expression}"
        for expression in self.lacks:
            frames = count_frames(capture, expression)
            assert frames == 0, f"{frames} frames match {expression}"


def count_frames(capture: Path, expression: str) -> int:
    # `-z io,stat` could count several filters in one run, but misses ICMP errors that are cut short.
    return len(run("tshark", "-n", "-r", capture, "-Y", expression).stdout.splitlines())
