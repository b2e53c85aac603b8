"""The spells of trouble in a trace, on the overview."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dialtrace.report.wording import period
from dialtrace.rules.diagnosis import Incident
from dialtrace.text import duration, moment
from dialtrace_tui.lines import BLANK, Ink, Line, Span, heading, joined, labelled, linked, padded, wrapped
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.finding import parties
from dialtrace_tui.pages.manual import explain_link
from dialtrace_tui.view import TALL, View


@dataclass(frozen=True)
class IncidentPage(Page):
    """The session does not open it: it narrows every page to the incident, and this heads the overview."""

    key: tuple[object, ...]
    incident: Incident = field(compare=False)

    @classmethod
    def of(cls, incident: Incident) -> "IncidentPage":
        return cls((incident.id, incident.start_us, incident.culprits[:1]), incident)

    @property
    def title(self) -> str:
        return self.incident.id

    @property
    def fault_id(self) -> str:
        return self.incident.id

    def lay_out(self, view: View) -> StaticContent:
        incident, width = self.incident, view.width
        lines = [BLANK, joined([[_title(incident)], [Span(period(incident))]], "  ")]
        lines += [*wrapped(incident.summary, width), *parties(incident, width, 3)]
        if incident.affected:
            lines += labelled("Affected", wording.parties(incident.affected, 3), width)
        return StaticContent([*lines, explain_link(incident.id)])


@dataclass(frozen=True)
class IncidentsPage(Page):
    @property
    def title(self) -> str:
        return "Incidents"

    def lay_out(self, view: View) -> PageContent:
        diagnosis = view.snapshot.diagnosis
        return StaticContent(list(_lines(diagnosis.incidents if diagnosis else (), view.width)))


def incident_list(incidents: Sequence[Incident], view: View) -> list[Line]:
    """The latest few, oldest first."""
    if not incidents:
        return []
    most = 12 if view.height >= TALL else 5
    shown = incidents[-(most if len(incidents) <= most else most - 1) :]
    lines = [BLANK, heading("Incidents", view.width, [Span("UTC; Enter narrows to one", Ink.FAINT)])]
    if earlier := len(incidents) - len(shown):
        lines.append([Span(f"▸ {earlier:,} earlier ones", Ink.ACCENT, IncidentsPage())])
    return [*lines, *_lines(shown, view.width)]


def _title(incident: Incident) -> Span:
    over = incident.end_us is not None
    return Span(f"{'!' if over else '✗'} {incident.id}", Ink.WARN if over else Ink.BAD)


def _lines(incidents: Sequence[Incident], width: int) -> Iterator[Line]:
    size = max((len(incident.id) for incident in incidents), default=0) + 2
    for one in incidents:
        lasted = "not over" if one.end_us is None else duration(one.end_us - one.start_us)
        when = Span(f" {moment(one.start_us):%m-%d %H:%M:%S} {lasted:>8}  ")
        blamed = joined([wording.parties(one.culprits, 2), [Span(one.location)] if one.location else []])
        yield linked(padded([*padded([_title(one)], size), when, *blamed], width), IncidentPage.of(one))
