"""Keys, marks and the filter's grammar."""

from dataclasses import dataclass

from dialtrace_tui.lines import BLANK, Ink, Line, Span, beside, heading, wrapped
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages.wording import FAILING, FAULT, FINE, WAITING
from dialtrace_tui.view import WIDE, View

_MOVING = {
    "Enter, Esc": "open, go back",
    "↑ ↓ j k": "move, or scroll",
    "← → h l": "move in the map",
    "PgUp PgDn": "move by a screen",
    "g G": "first, last line",
    "1 to 4, Tab": "change tab",
    "+ - < >": "zoom, pan in time",
    "mouse": "click twice to open",
    "q, Ctrl-C": "quit",
}
_DOING = {
    "/": "filter",
    "f": "failures only",
    "s, r": "sort by next column, reverse",
    "n": "names or addresses",
    "p, Space": "pause (the trace goes on)",
    "e": "export rows, report, packets",
    "c": "copy the Wireshark filter",
    "x": "explain the fault",
    "?": "this help",
}
_FILTERS = {
    "etcd 192.0.2.10": "plain words match names, addresses, SNI and processes",
    "port:6443,443": "either value; every word must hold",
    "handshake:timeout": "or any outcome below, or failed",
    "node:master-1": "at either end, or where it was seen; * is a wildcard",
    "client: server: ip:": "a name, role, address, address:port or CIDR",
    "latency>100ms": "also retries>0, and any column: sni: pod: errno:",
    "-port:10250": "leave out",
}
_OUTCOMES = {
    "connected": "a SYN-ACK answered (OK in tables)",
    "refused": "a reset answered: nothing is listening",
    "unreachable": "an ICMP error answered, or there was no route",
    "timeout": "no answer, and the client stopped after a second or more",
    "abandoned": "no answer, and the client stopped sooner; not a failure",
    "local_error": "it failed before a packet was sent",
    "pending": "no answer yet",
    "unanswered": "no answer after 3 s of retries, though the client still waits",
    "broke": "connected, then stalled, was turned away or was never answered",
    "unseen": "it was made before the trace began",
}
_MARKS = {
    FAULT: "a path that a fault lies on; a connect that failed",
    FAILING: "a path with failures but no fault; a connection that broke",
    WAITING: "still waiting for an answer",
    FINE: "nothing failed",
    Span("3/14"): "in the map, 3 failed of the 14 tries whose outcome is known",
    Span("420ms 9%", Ink.WARN): "in the map, a round trip or a share resent that is far above its peers'",
    Span("▂▅", Ink.GOOD): "in a timeline, how many connected",
    Span("x X", Ink.BAD): "in a timeline, some or all failed",
    Span("!", Ink.BAD): "in a timeline, one broke",
}


@dataclass(frozen=True)
class HelpPage(Page):
    @property
    def title(self) -> str:
        return "Help"

    def lay_out(self, view: View) -> PageContent:
        width = view.width // 2 - 2 if view.width >= WIDE else view.width
        half = min(35, width // 2)
        left = [heading("Keys", width), *beside(_terms(_MOVING, half), _terms(_DOING, width - half), half)]
        left += [BLANK, heading("Filter", width), *_terms(_FILTERS, width)]
        right = [heading("Marks", width), *_list(_MARKS, width), BLANK]
        right += [heading("Outcomes", width), *_terms(_OUTCOMES, width)]
        return StaticContent(beside(left, right, width + 4) if view.width >= WIDE else [*left, BLANK, *right])


def _terms(meanings: dict[str, str], width: int) -> list[Line]:
    return _list({Span(term, Ink.ACCENT): meaning for term, meaning in meanings.items()}, width)


def _list(meanings: dict[Span, str], width: int) -> list[Line]:
    size = max(len(term.text) for term in meanings) + 2
    leads = [[term._replace(text=term.text.ljust(size))] for term in meanings]
    return [
        line
        for lead, text in zip(leads, meanings.values(), strict=True)
        for line in wrapped(text, width, lead)
    ]
