"""What the data lacks, and whether that is too much to call anything healthy."""

from collections.abc import Iterator

from dialtrace.flows.lookups import FORGOTTEN_LOOKUPS, LOOKUPS_MISSING
from dialtrace.flows.rewind import UNDATED
from dialtrace.flows.tick import TraceInfo
from dialtrace.text import counted, duration, printable, utc

MOST_MISSING_SHARE = 0.1
# A hole this close to the end leaves too little after it to show how things stand.
NEAR_THE_END_US = 1_000_000
HOLES_NAMED = 3


def _traces(info: TraceInfo) -> tuple[TraceInfo, ...]:
    return (info, *info.parts) if not any(part.gaps for part in info.parts) else info.parts


def missing_us(info: TraceInfo, since_us: int, until_us: int) -> int:
    return sum(max(0, min(end_us, until_us) - max(start_us, since_us)) for start_us, end_us in info.gaps)


def _holes(trace: TraceInfo) -> str:
    spans = "; ".join(f"{utc(start)} to {utc(end)}" for start, end in trace.gaps[:HOLES_NAMED])
    more = f"; and {len(trace.gaps) - HOLES_NAMED:,} more" * (len(trace.gaps) > HOLES_NAMED)
    whose = f" from {printable(trace.node)}" if trace.node else ""
    length_us = sum(end_us - start_us for start_us, end_us in trace.gaps)
    return f"{duration(length_us)} missing{whose}, in {counted(len(trace.gaps), 'gap')}: {spans}{more}"


def what_is_missing(info: TraceInfo) -> Iterator[str]:
    yield from (f"{printable(reason)}: {count:,}" for reason, count in info.lost.items() if count)
    yield from (_holes(trace) for trace in _traces(info) if trace.gaps)
    if steps := sorted({step for trace in (info, *info.parts) for step in trace.clock_steps}):
        time_us, size_us = steps[0]
        more = f", and {counted(len(steps) - 1, 'more time')}" * (len(steps) > 1)
        way = "ahead" if size_us > 0 else "back"
        yield f"the clock jumped {way} by {duration(abs(size_us))} at {utc(time_us)}{more}"


def lost_traffic(info: TraceInfo) -> bool:
    """Whether a connect may have happened that the trace does not show."""
    harmless = (UNDATED, LOOKUPS_MISSING, FORGOTTEN_LOOKUPS)
    return any(count for reason, count in info.lost.items() if reason not in harmless)


def why_too_little(info: TraceInfo) -> str | None:
    if info.lost.get(UNDATED):
        return "some connections resent much, and it is not known whether before --until"
    if info.lost.get(LOOKUPS_MISSING):
        return "its lookups are in a file that is missing"
    for trace in _traces(info):
        if not trace.gaps or trace.start_us is None or trace.clock_us is None:
            continue
        share = missing_us(trace, trace.start_us, trace.clock_us) / max(1, trace.clock_us - trace.start_us)
        whose = f"{printable(trace.node)}'s trace" if trace.node and info.parts else "the trace"
        if share > MOST_MISSING_SHARE:
            return f"{min(share, 0.99):.0%} of {whose} is missing"
        if max(end_us for _, end_us in trace.gaps) >= trace.clock_us - NEAR_THE_END_US:
            return f"the end of {whose} is missing"
    return None
