"""DNS: who asked which resolver for what, summed for each question; and one question's lookups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.lookups import LookupResult
from dialtrace.flows.summary import UNKNOWN
from dialtrace.flows.tick import Capability
from dialtrace.report.ends import Row
from dialtrace.report.questions import question_keys, questions
from dialtrace.report.recent import ArrowRow, each_row, position_of
from dialtrace.report.snapshot import LOOKUP_FAILURES, lookup_failed
from dialtrace.rules.diagnosis import RowRef
from dialtrace.text import counted, printable, utc
from dialtrace_tui.lines import (
    BLANK,
    Ink,
    Line,
    Span,
    brief,
    clock,
    heading,
    joined,
    labelled,
    linked,
    wrapped,
)
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.ends import foot_line
from dialtrace_tui.pages.listing import ListColumn, Listing, by, fit, widest
from dialtrace_tui.view import TALL, SortOrder, View

_MEASURED_ROWS = 200


@dataclass(frozen=True)
class LookupsPage(Page):
    @property
    def title(self) -> str:
        return "Lookups"

    def lay_out(self, view: View) -> PageContent:
        table = questions(view.narrowed.lookups, view.snapshot.faults)
        if view.settings.failures_only:
            table = table.filter(pc.or_(table["fault"], pc.greater(table["failed"], 0)))
        return _Questions(table, view) if table.num_rows else StaticContent(_why_empty(view))


@dataclass(frozen=True)
class QuestionPage(Page):
    key: str
    asked: Row = field(compare=False)

    @property
    def title(self) -> str:
        return str(self.asked["name"] or UNKNOWN)

    def display_filter(self) -> str:
        name = printable(self.title).replace("\\", "\\\\").replace('"', '\\"')
        return f'dns.qry.name == "{name}"'

    def lay_out(self, view: View) -> PageContent:
        lookups = view.narrowed.lookups
        lookups = lookups.filter(pc.equal(question_keys(lookups), self.key))
        if view.settings.failures_only:
            lookups = lookups.filter(lookup_failed(lookups))
        above = [*(foot_line(*fact, view.width) for fact in _question(self.asked, view)), BLANK]
        return (
            _Lookups(lookups, view, above) if lookups.num_rows else StaticContent([*above, *_why_empty(view)])
        )


@dataclass(frozen=True)
class LookupPage(Page):
    reference: tuple[object, ...]
    lookup: Row = field(compare=False)

    @classmethod
    def of(cls, lookup: Row) -> "LookupPage":
        return cls((lookup["node"], lookup["id"], lookup["start_time"]), lookup)

    @property
    def title(self) -> str:
        return clock(self.lookup["start_time"])

    def lay_out(self, view: View) -> PageContent:
        row = self.lookup
        facts = {
            "Asked": row["start_time"] and utc(row["start_time"]),
            "Answers": (row["answers"] or "").replace(",", ", "),
            "Took": row["latency_us"] and wording.latency(row["latency_us"]),
            "Retries": row["retries"],
            "DNAT to": row["backend_ip"],
            "Over": row["transport"],
            "Process": row["comm"],
            "Seen on": row["node"],
            "Frames": row["first_frame"] and f"{row['first_frame']} to {row['last_frame']}",
            "Logged": row["origin"] and f"{row['origin']}:{row['origin_line']}",
        }
        told = [*_question(row, view), ("Result", [_result(row)])]
        told += [(label, [Span(str(value))]) for label, value in facts.items() if value]
        return StaticContent([line for label, value in told for line in labelled(label, value, view.width)])


def failing_lookups(view: View) -> list[Line]:
    """For the overview. Where a name does not resolve, no connect is made that the map could show."""
    asked = questions(view.narrowed.lookups, view.snapshot.faults)
    failing = asked.filter(lookup_failed(asked))
    # A name with a search suffix on it is longer, and its failing is usual.
    order = pa.table({"fault": failing["fault"], "length": pc.binary_length(failing["name"])})
    failing = failing.take(pc.sort_indices(order, [("fault", "descending"), ("length", "ascending")]))
    lines: list[Line] = []
    for row in each_row(failing.slice(0, 6 if view.height >= TALL else 2)):
        mark = wording.spaced(wording.FAULT if row["fault"] else wording.FAILING)
        text = f"{row['name']} {row['type'] or ''}  {brief(row['failed'])}/{brief(row['asked'])} "
        lines.append(linked([mark, Span(printable(text)), _result(row)], QuestionPage(row["question"], row)))
    more = [Span(f"{failing.num_rows:,} in all: press 4", Ink.FAINT)] if failing.num_rows > len(lines) else []
    return [BLANK, heading("Failing lookups", view.width, more), *lines] if lines else []


def _why_empty(view: View) -> list[Line]:
    info = view.snapshot.info
    if view.snapshot.lookups.num_rows:
        text = "No lookup is left by what narrows the view. Esc shows them all."
    elif info and any(Capability.LOOKUPS in part.capabilities for part in (info, *info.parts)):
        text = "No DNS lookups were seen. A capture needs UDP port 53 in its filter."
    else:
        text = "This trace holds no DNS lookups."
    return [BLANK, *wrapped([Span(text, Ink.STRONG)], view.width, [Span("  ")])]


def _question(row: Row, view: View) -> list[tuple[str, Line]]:
    def end(address: str | None, name: str | None = None) -> Line:
        return wording.named_address(name or view.names.of(address or UNKNOWN), address or UNKNOWN)

    name = [Span(printable(row["name"] or UNKNOWN), Ink.STRONG), Span(f" {printable(row['type'] or '')}")]
    return [
        ("Name", name),
        ("Client", end(row["client_ip"], row["pod"])),
        ("Resolver", end(row["resolver_ip"])),
    ]


def _result(row: Row) -> Span:
    result = row["result"] or UNKNOWN
    good = Ink.GOOD if result == LookupResult.ANSWERED else Ink.PLAIN
    return Span(result, Ink.BAD if result in LOOKUP_FAILURES else good)


def _text_column(
    table: pa.Table, title: str, text: Callable[[Row], str], rank: int, sort: str, least: int
) -> ListColumn:
    sample = (text(ArrowRow(table, index)) for index in range(min(table.num_rows, _MEASURED_ROWS)))
    width = widest(title, sample)
    return ListColumn(title, width, text, rank, by(sort), least=min(width, least))


class _Questions(Listing):
    def __init__(self, table: pa.Table, view: View) -> None:
        def end(column: str) -> Callable[[Row], str]:
            return lambda row: wording.short_name(view.names.of(row[column] or ""), row[column] or "-", view)

        def rank(column: str) -> int:
            """One that is the same in every row is in the foot, and gives way to the names."""
            return 1 if len(pc.unique(table[column])) > 1 else 6

        def failed(row: Row) -> Span:
            share = f"{brief(row['failed'])}/{brief(row['asked'])}"
            return Span(share, Ink.BAD if row["fault"] else Ink.WARN if row["failed"] else Ink.FAINT)

        def latest(row: Row) -> Span:
            return Span(row["answers"], Ink.GOOD) if row["answers"] else _result(row)

        columns = [
            _text_column(table, "NAME", lambda row: row["name"] or "-", 0, "name", 30),
            _text_column(table, "TYPE", lambda row: row["type"] or "-", 2, "type", 5),
            _text_column(table, "CLIENT", end("client_ip"), rank("client_ip"), "client_ip", 9),
            _text_column(table, "RESOLVER", end("resolver_ip"), rank("resolver_ip"), "resolver_ip", 9),
            ListColumn("FAILED", 7, failed, 0, by("fault", "failed", "asked"), True, right=True),
            ListColumn("LATEST", 24, latest, 0, by("result", "answers"), least=11),
            ListColumn(
                "P50", 6, lambda row: wording.latency(row["p50_us"]), 3, by("p50_us"), True, right=True
            ),
            ListColumn("LAST", 8, lambda row: clock(row["last_seen"]), 5, by("last_seen"), True),
        ]
        super().__init__(
            table, None, fit(columns, view.width - 3), view.order or SortOrder("FAILED", True), ()
        )
        self._view = view

    def mark(self, row: Row) -> Span:
        return wording.spaced(wording.path_mark(row["fault"], row["failed"], 0, row["asked"]))

    def link(self, row: Row) -> Page:
        return QuestionPage(row["question"], row)

    def position(self, page: Page) -> int | None:
        position = (
            pc.index(self._table["question"], page.key).as_py() if isinstance(page, QuestionPage) else -1
        )
        return None if position < 0 else int(position)

    def foot(self, selected: Page | None) -> Sequence[Line]:
        if not isinstance(selected, QuestionPage):
            return ()
        row, width, gone = selected.asked, self._view.width, self._view.snapshot.evicted_lookups
        aside = f" {counted(gone, 'older lookup')} left the view" if gone else ""
        latest = joined([[_result(row)], [Span(printable(row["answers"]))] if row["answers"] else []])
        facts = [*_question(row, self._view), ("Latest", latest)]
        return [[Span(aside.rjust(width, "─"), Ink.FAINT)], *(foot_line(*fact, width) for fact in facts)]


class _Lookups(Listing):
    def __init__(self, table: pa.Table, view: View, above: Sequence[Line]) -> None:
        def took(row: Row) -> str:
            return wording.latency(row["latency_us"])

        columns = [
            ListColumn(
                "TIME", 12, lambda row: clock(row["start_time"], milliseconds=True), 0, by("start_time"), True
            ),
            ListColumn("RESULT", 10, _result, 0, by("result")),
            ListColumn("TOOK", 6, took, 1, by("latency_us"), True, right=True),
            ListColumn(
                "RETRIES", 8, lambda row: str(row["retries"] or "-"), 2, by("retries"), True, right=True
            ),
            _text_column(table, "ANSWERS", lambda row: row["answers"] or "", 0, "answers", 15),
        ]
        super().__init__(
            table, None, fit(columns, view.width - 3), view.order or SortOrder("TIME", True), above
        )

    def mark(self, row: Row) -> Span:
        return wording.spaced(wording.FAULT if row["result"] in LOOKUP_FAILURES else wording.FINE)

    def link(self, row: Row) -> Page:
        return LookupPage.of(row)

    def position(self, page: Page) -> int | None:
        if not isinstance(page, LookupPage) or page.lookup["id"] is None:
            return None
        return position_of(self._table, RowRef(page.lookup["node"], page.lookup["id"]))
