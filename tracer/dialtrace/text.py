"""How untrusted text, addresses, times and counts are written for people."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def printable(text: str) -> str:
    """Spell out control and formatting characters, so that a name cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def endpoint(address: str, port: int | None) -> str:
    if port is None:
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def moment(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)


def utc(time_us: int) -> str:
    return moment(time_us).strftime("%Y-%m-%d %H:%M:%S UTC")


def duration(span_us: float) -> str:
    """Two or three significant digits, in ASCII: 310 us, 4.2 ms, 18 s, 7 min."""
    if span_us < 1000:
        return f"{span_us:.0f} us"
    for unit, size_us, below in (("ms", 1e3, 1000), ("s", 1e6, 180), ("min", 6e7, 180), ("h", 3.6e9, 72)):
        value = span_us / size_us
        if value < below:
            return f"{value:.1f} {unit}" if value < 9.95 else f"{value:.0f} {unit}"
    return f"{span_us / 8.64e10:.0f} d"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
