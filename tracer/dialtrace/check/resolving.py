"""The first stage: names are looked up as any client on this host would."""

import queue
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dialtrace.check.attempt import Row
from dialtrace.check.tally import FEWEST_TRIES_AFTER_A_FAILURE
from dialtrace.cluster.ip import canonical
from dialtrace.flows.lookups import LookupResult

_POLL_S = 0.1
_ERRORS = {socket.EAI_NONAME: LookupResult.NXDOMAIN, socket.EAI_NODATA: LookupResult.NO_DATA}


@dataclass
class Resolution:
    addresses: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # why, for each
    rows: list[Row] = field(default_factory=list)  # of the lookups table


def resolve(
    names: Sequence[str], interval_s: float, timeout_s: float, stop: threading.Event
) -> dict[str, Resolution]:
    """Look them all up at once, and again those that fail."""
    resolutions = {name: Resolution() for name in names}
    for turn in range(FEWEST_TRIES_AFTER_A_FAILURE):
        unknown = [name for name, resolution in resolutions.items() if not resolution.addresses]
        if not unknown or stop.wait(interval_s if turn else 0):
            break
        _look_up(unknown, resolutions, timeout_s, stop)
    return resolutions


def _look_up(
    names: list[str], resolutions: dict[str, Resolution], timeout_s: float, stop: threading.Event
) -> None:
    start_us, deadline_s = time.time_ns() // 1000, time.monotonic() + timeout_s
    answers: queue.SimpleQueue[tuple[str, LookupResult, str, list[str]]] = queue.SimpleQueue()
    for name in names:
        # getaddrinfo can be neither cancelled nor given a deadline.
        threading.Thread(target=lambda own: answers.put((own, *_ask(own))), args=[name], daemon=True).start()
    waiting = set(names)

    def note(name: str, result: LookupResult, why: str, addresses: list[str]) -> None:
        waiting.remove(name)
        end_us, resolution = time.time_ns() // 1000, resolutions[name]
        resolution.addresses = addresses
        resolution.failures += [] if addresses else [why]
        resolution.rows.append(
            {
                "client_ip": "0.0.0.0",
                "client_port": 0,
                "resolver_ip": None if addresses else _only_resolver(),  # an answer may be from /etc/hosts
                "name": name.removesuffix("."),
                "start_time": start_us,
                "end_time": end_us,
                "result": result,
                "answers": ",".join(sorted(addresses)) or None,
                "latency_us": None if result is LookupResult.UNANSWERED else end_us - start_us,
            }
        )

    while waiting and time.monotonic() < deadline_s:
        if stop.is_set():
            return
        with suppress(queue.Empty):
            note(*answers.get(timeout=_POLL_S))
    for name in sorted(waiting):
        note(name, LookupResult.UNANSWERED, "no answer", [])


def _ask(name: str) -> tuple[LookupResult, str, list[str]]:
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except OSError as error:
        return _ERRORS.get(error.errno or 0, LookupResult.ERROR), str(error.strerror).lower(), []
    except UnicodeError:
        return LookupResult.ERROR, "not a valid name", []
    addresses = list(dict.fromkeys(filter(None, (canonical(str(each[4][0])) for each in found))))
    # Clients fall back from one family to the other, so a name that works need not work in both.
    return LookupResult.ANSWERED, "", [each for each in addresses if ":" not in each] or addresses


def _only_resolver() -> str | None:
    """The C library does not say whom it asked, so that is known only where it has no choice."""
    try:
        listed = set(
            re.findall(r"(?m)^nameserver\s+(\S+)", Path("/etc/resolv.conf").read_text(errors="replace"))
        )
    except OSError:
        return None
    return canonical(listed.pop()) if len(listed) == 1 else None
