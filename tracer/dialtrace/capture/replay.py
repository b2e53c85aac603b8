"""Captures as a source of ticks."""

import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing

from dialtrace.capture.decoding import Decoding, Step
from dialtrace.capture.reader import name_of
from dialtrace.flows.batches import to_lookups, to_table
from dialtrace.flows.tick import Capability, Source, Tick, TraceInfo

CAPABILITIES = frozenset(
    {
        Capability.PACKETS,
        Capability.STALLS,
        Capability.INBOUND,
        Capability.NAT,
        Capability.LOOKUPS,
        Capability.PAYLOAD,
    }
)


def replay_captures(
    paths: Sequence[str],
    *,
    ports: frozenset[int] | None = None,
    until_us: int | None = None,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Generator[Tick, None, None]:
    """Read one node's captures, given in any order, as one trace. `-` is standard input.

    With `until_us`, the trace is as if capturing had stopped then.
    """
    yield from ticks_of(Decoding(paths, ports=ports, until_us=until_us, snapshots=snapshots, stop=stop))


def ticks_of(decoding: Decoding) -> Generator[Tick, None, None]:
    with closing(decoding):
        for step in decoding:
            yield Tick(
                to_table(step.final), to_table(step.open), _info(decoding, step), to_lookups(step.lookups)
            )


def _info(decoding: Decoding, step: Step) -> TraceInfo:
    totals = step.totals
    lost = {
        "packets dropped while capturing": totals["dropped"],
        "waiting connects evicted": totals["evicted_waiting"],
        "open connections evicted": totals["evicted_open"],
        "unanswered lookups evicted": totals["evicted_lookups"],
        "contested addresses evicted": totals["forgotten_contests"],
    }
    skipped = {
        "headers cut off by the snap length": totals["cut_short"],
        "malformed": totals["malformed"],
        "nested too deep": totals["too_deep"],
        "encrypted (ESP or MACsec)": totals["encrypted"],
        "unsupported link type": totals["unknown_link"],
        "incomplete IP fragments": totals["lone_fragments"],
        "after their connection's row was written": totals["stragglers"],
    }
    return TraceInfo(
        Source.CAPTURE,
        inputs=tuple(map(name_of, decoding.paths)),
        start_us=totals["start_us"] if totals["start_us"] >= 0 else None,
        clock_us=totals["clock_us"] if totals["clock_us"] >= 0 else None,
        gaps=step.gaps,
        ports=decoding.ports,
        capabilities=CAPABILITIES,
        vrrp_addresses=step.vrrp_addresses,
        clock_steps=step.clock_steps,
        seen=totals["frames"],
        lost=_nonzero(lost),
        skipped=_nonzero(skipped),
        warnings=step.warnings,
        progress=step.progress,
    )


def _nonzero(counts: Mapping[str, int]) -> dict[str, int]:
    return {reason: count for reason, count in counts.items() if count}
