"""Peel what loggers put around a message, from the outside in: journald, CRI, klog, logrus and zap."""

import re
import time
from calendar import timegm
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

_CLOCK = r"\d\d:\d\d:\d\d"
_FRACTION = r"(?:[.,]\d{1,9})?"
_ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}{_FRACTION}(?:Z| ?[+-]\d\d:?\d\d| UTC)?"
_SYSLOG = rf"(?:[^\W\d]{{3,9}}\.?|\d{{1,2}}\u6708) {{1,2}}\d{{1,2}} {_CLOCK}{_FRACTION}"
_UNIT = (
    r" (?![IWEF]\d{4} |std(?:out|err) )(?P<host>[\w.-]{1,253}) (?P<unit>[A-Za-z(/][\w.@/()-]{0,63})"
    r"(?:\[\d{1,10}\])?:(?: |$)"
)
_KLOG = (
    rf"[IWEF](?P<klog>[01]\d[0-3]\d {_CLOCK}\.\d{{1,9}}) {{1,9}}"
    rf"(?P<pid>\d{{1,10}}) [\w.-]{{1,80}}:\d{{1,6}}\] ?"
)
_FRAME = re.compile(
    r"(?:\[pod/(?P<pod>[\w.-]{1,253})/[\w.-]{1,63}\] )?"  # kubectl logs --prefix
    rf"(?:(?:(?:[A-Z][a-z]{{2}} )?(?P<iso>{_ISO})|(?P<syslog>{_SYSLOG}))(?:{_UNIT}|[ \t]|$))?"
    r"(?:std(?:out|err) (?P<part>[FP]) )?"
    rf"(?:{_KLOG}|time=\"(?P<logrus>{_ISO})\" "
    rf"|\{{\"level\": ?\"\w{{1,8}}\", ?\"ts\": ?\"?(?P<zap>{_ISO}|\d{{10}}{_FRACTION}))?"
)
_JSON_TIME = re.compile(rf'"(?:ts|time|timestamp|@timestamp)": ?"?({_ISO}|\d{{10}}(?:\d{{3}})?{_FRACTION})')
_INNER_KLOG = re.compile(rf'level=\w{{1,8}} msg="{_KLOG}')  # k0s
_COMPONENT = re.compile(r" component=([\w-]{1,40})")
# Where another line starts inside one that a tracker has flattened.
LINE_START = (
    rf"(?:{_ISO}|{_SYSLOG}) [\w.-]{{1,253}} [\w.@/()-]{{1,64}}(?:\[\d{{1,10}}\])?: "
    rf"|{_ISO} (?:std(?:out|err) |[IWEF]\d{{4}} "
    rf"|\{{)|[IWEF]\d{{4}} {_CLOCK}\.\d|time=\"\d{{4}}-|\{{\"level\":"
)
# journald writes the month in the reader's language. These are the stems in the commonest.
_MONTHS = {
    stem: number
    for number, stems in enumerate(
        (
            "jan ene gen sty янв",
            "feb fév fev lut фев",
            "mar mär mrz mrt maa мар",
            "apr avr abr kwi апр",
            "may mai mag mei maj мая май",
            "jun juin giu cze июн",
            "jul juil lug lip июл",
            "aug aoû ago sie авг",
            "sep set wrz сен",
            "oct okt ott out paź окт",
            "nov lis ноя",
            "dec dez déc dic gru дек",
        ),
        1,
    )
    for stem in stems.split()
}
_WRAPPERS = {"kubenswrapper": "kubelet"}  # OpenShift starts the kubelet through it
_TWO_DAYS_S = 2 * 86400


class Frame(NamedTuple):
    length: int  # of all that comes before the message
    time_us: int | None = None
    time_assumed: bool = False
    host: str | None = None
    program: str | None = None
    pid: int | None = None
    pod: str | None = None
    partial: bool = False  # the next line goes on with it


class Calendar:
    """Turns stamps into times. One with no year falls near the last dated line, or in the past year."""

    def __init__(self) -> None:
        self._near_s = int(time.time()) - 181 * 86400
        self._minutes: dict[str, int | None] = {}

    def dated(self, stamp: str) -> tuple[int | None, bool]:
        """The time, and whether its zone had to be assumed."""
        if stamp[4] not in "-/":
            value = float(stamp.replace(",", "."))
            return round(value * (1e3 if value > 1e11 else 1e6)), False
        try:
            moment = datetime.fromisoformat(stamp.replace("/", "-").replace(" UTC", "Z").replace(" +", "+"))
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            return None, False
        if not 0 < seconds < 2**33:
            return None, False
        if abs(seconds - self._near_s) > _TWO_DAYS_S:
            self._near_s = int(seconds)
            self._minutes.clear()
        return round(seconds * 1e6), moment.tzinfo is None

    def yearless(self, stamp: str) -> int | None:
        """Of `MMDD hh:mm:ss.ffffff`."""
        minute = stamp[:10]
        if minute not in self._minutes:
            if len(self._minutes) > 4096:
                self._minutes.clear()
            self._minutes[minute] = self._minute_us(minute)
        start_us = self._minutes[minute]
        return None if start_us is None else start_us + round(float(stamp[11:]) * 1e6)

    def _minute_us(self, minute: str) -> int | None:
        month, day, hour, minutes = int(minute[:2]), int(minute[2:4]), int(minute[5:7]), int(minute[8:10])
        year = time.gmtime(self._near_s).tm_year
        years = [each for each in range(year - 3, year + 2) if _exists(each, month, day)]
        moments = [timegm((each, month, day, hour, minutes, 0)) for each in years]
        return min(moments, key=lambda s: abs(s - self._near_s)) * 1_000_000 if moments else None


@lru_cache(1024)
def _exists(year: int, month: int, day: int) -> bool:
    try:
        date(year, month, day)
    except ValueError:
        return False
    return True


def _as_klog(syslog: str) -> str | None:
    word, day, clock = syslog.lower().split()
    month = int(word[:-1]) if word[0].isdecimal() else _MONTHS.get(word[:4]) or _MONTHS.get(word[:3])
    return f"{month:02}{int(day):02} {clock.replace(',', '.')}" if month else None


def peel(line: str, calendar: Calendar) -> Frame | None:
    """None for a line that no logger framed."""
    found = _FRAME.match(line)
    assert found  # every part of it is optional
    length = found.end()
    pod, iso, syslog, host, program, part, klog, pid, logrus, zap = found.groups()
    if not length:
        if not line.startswith('{"') or not (stamp := _JSON_TIME.search(line)):
            return None
        zap = stamp[1]
    if logrus and (inner := _INNER_KLOG.match(line, length)):
        length = inner.end()
        component = _COMPONENT.search(line, length)
        program = component[1] if component else program
    time_us, assumed = None, True
    if dated := zap or iso or logrus:
        time_us, assumed = calendar.dated(dated)
    elif yearless := klog or (syslog and _as_klog(syslog)):
        time_us = calendar.yearless(yearless)
    return Frame(
        length,
        time_us,
        assumed,
        host,
        _WRAPPERS.get(program, program),
        int(pid) if pid else None,
        pod,
        part == "P",
    )


def frame_length(line: str) -> int:
    found = _FRAME.match(line)
    return found.end() if found else 0
