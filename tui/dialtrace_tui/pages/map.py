"""Who dials whom: clients down the side, servers along the top, so that a bad row or column stands out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import pyarrow as pa
from rich.cells import cell_len

from dialtrace.report.ends import Row
from dialtrace.report.grouping import (
    CLIENT_ORDER,
    MAP_COLUMNS,
    NO_ROLE,
    OTHER_GROUP,
    SERVER_ORDER,
    MapEnd,
    MapSlot,
    fold,
    map_ends,
)
from dialtrace.report.peers import percent
from dialtrace_tui.lines import Ink, Line, Span, brief, elide, joined, linked, padded, width_of
from dialtrace_tui.page import Page
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.paths import PathsPage, path_page
from dialtrace_tui.view import WIDE, View

_HEAD_LINES = 2
_LEAST_COLUMN = 9
_COUNTS = ("attempts", "decided", "failed", "broke", "pending", "connected", "unseen", "fault")
_FIGURES = {"latency_us": "round trip", "loss": "resent"}


class PathMap:
    def __init__(self, paths: pa.Table, view: View, height: int) -> None:
        self._view = view
        self._paths: list[Row] = paths.select(MAP_COLUMNS).to_pylist()
        self._label_limit = 40 if view.width >= WIDE else 16
        self._row_limit = self._label_limit + 4
        clients, servers = self._members()
        longest = max(len(member.address) for member in (*clients, *servers))
        self._with_addresses = view.width >= WIDE and (len(servers) + 3) * (longest + 2) <= view.width
        self._rows = fold(clients, max(2, height - _HEAD_LINES - self._with_addresses), CLIENT_ORDER)
        self._group_width = max(len(band.group) for band in self._rows) + 1
        self._row_width = min(self._row_limit, max(cell_len(band.label) for band in self._rows)) + 2
        self._address_width = max(len(self._address(band)) for band in self._rows) + 2 * self._with_addresses
        self._row_of = {path: band for band in self._rows for one in band.members for path in one.paths}
        self.lines: list[Line] = []
        self._figures_shown: set[str] = set()
        self.cells: dict[Page, tuple[MapSlot, MapSlot, list[Row]]] = {}
        room = view.width - self._group_width - self._row_width - self._address_width
        slots = max(1, room // _LEAST_COLUMN)
        # Every cell has its round trip and loss where there is room. Else only those on a port where one
        # stands out do, so that it has its peers beside it.
        for everywhere in (True, False):
            self._timed = {path["server_port"] for path in self._paths if everywhere or path["slow"]}
            self._lossy = {path["server_port"] for path in self._paths if everywhere or path["lossy"]}
            if len(servers) <= slots and self._fits(fold(servers, slots, SERVER_ORDER), room):
                return
        # Healthy traffic outside the control plane is the first to lose its own columns.
        if not all(member.group.startswith(NO_ROLE) for member in servers):
            for member in servers:
                if member.group.startswith(NO_ROLE) and not any(member.badness):
                    member.group = OTHER_GROUP
        while not self._fits(columns := fold(servers, slots, SERVER_ORDER), room) and len(columns) > 1:
            slots = len(columns) - 1

    @property
    def legend(self) -> Line:
        figures = ["tries", *(title for name, title in _FIGURES.items() if name in self._figures_shown)]
        meanings = {wording.FAULT: "fault", wording.FAILING: "failed/tries", wording.FINE: ", ".join(figures)}
        return joined(([mark, Span(f" {text}", Ink.FAINT)] for mark, text in meanings.items()), "  ")

    def _fits(self, columns: Sequence[MapSlot], room: int) -> bool:
        self.lines = self._draw(columns, room)
        return max(map(width_of, self.lines)) <= self._view.width + 2

    def _members(self) -> tuple[list[MapEnd], list[MapEnd]]:
        view = self._view
        clients, servers = map_ends(self._paths, view.snapshot.faults, view.cluster, view.names)
        for end in (*clients, *servers):
            end.label = wording.short_name(None if end.label == end.host else end.label, end.host, view)
        for end in servers:
            if end.label in end.group and (":" not in end.host or view.width >= WIDE):
                end.label = end.host  # the heading already says "API VIP"
        return (
            _told_apart(clients, self._row_limit),
            _told_apart(servers, self._label_limit),
        )

    def _draw(self, columns: Sequence[MapSlot], room: int) -> list[Line]:
        self.cells.clear()
        self._figures_shown.clear()
        grid = [self._column(band) for band in columns]
        limit = max(self._label_limit, room // len(columns) - 2)
        widths = [
            max(
                min(limit, cell_len(band.label)),
                len(self._address(band)),
                *map(width_of, cells.values()),
            )
            + 2
            for band, cells in zip(columns, grid, strict=True)
        ]
        margin = Span(" " * (self._group_width + self._row_width + self._address_width))
        groups, labels = [margin], [margin]
        for group, run in groupby(range(len(columns)), key=lambda index: columns[index].group):
            indexes = list(run)
            widths[indexes[-1]] += max(0, cell_len(group) + 2 - sum(widths[index] for index in indexes))
            rule = "─" * (sum(widths[index] for index in indexes) - cell_len(group) - 3)
            groups += padded(
                [Span(group, Ink.ACCENT), Span(f" {rule}", Ink.FAINT)], sum(widths[i] for i in indexes)
            )
        for band, width in zip(columns, widths, strict=True):
            labels += padded([_label(band, width - 2)], width)
        lines: list[Line] = [groups, labels]
        if any(addresses := [self._address(band) for band in columns]):
            lines.append([margin, Span("".join(map(str.ljust, addresses, widths)), Ink.FAINT)])
        for above, row in zip([None, *self._rows], self._rows, strict=False):
            group = "" if above and above.group == row.group else row.group
            line = [Span(group.ljust(self._group_width), Ink.ACCENT)]
            line += padded([_label(row, self._row_width - 2)], self._row_width)
            line.append(Span(self._address(row).ljust(self._address_width), Ink.FAINT))
            for cells, width in zip(grid, widths, strict=True):
                line += padded(cells.get(row, [wording.NEUTRAL]), width)
            lines.append(line)
        return lines

    def _address(self, band: MapSlot) -> str:
        """Beside a name, where there is room for both."""
        address = band.members[0].address
        return (
            address if self._with_addresses and len(band.members) == 1 and band.label not in address else ""
        )

    def _column(self, column: MapSlot) -> dict[MapSlot, Line]:
        by_row: dict[MapSlot, list[Row]] = defaultdict(list)
        for member in column.members:
            for index in member.paths:
                by_row[self._row_of[index]].append(self._paths[index])
        return {row: self._cell(row, column, paths) for row, paths in by_row.items()}

    def _cell(self, row: MapSlot, column: MapSlot, paths: list[Row]) -> Line:
        total = {name: sum(path[name] for path in paths) for name in _COUNTS}
        attempts, failed, pending = total["attempts"], total["failed"] + total["broke"], total["pending"]
        mark = wording.path_mark(bool(total["fault"]), failed, pending, total["connected"] + total["unseen"])
        if failed:
            text = f"{brief(failed)}/{brief(attempts if total['broke'] else total['decided'])}"
        elif mark is wording.WAITING:
            text = f"{brief(pending)}/{brief(attempts)}"
        elif mark is wording.FAULT:
            # A bare number after the cross would read as that many failures.
            text = f"{brief(attempts)} seen"
        else:
            text = brief(attempts)
        page: Page = path_page(paths[0], self._view)
        if len(paths) > 1:
            page = PathsPage(f"{_title(row)} → {_title(column)}", tuple(path["path"] for path in paths))
        self.cells[page] = (row, column, paths)
        return linked([Span(f"{mark.text} {text}", mark.ink), *self._quality(paths)], page)

    def _quality(self, paths: list[Row]) -> Iterator[Span]:
        """The worst of these paths."""
        for name, flag, ports, written in (
            ("latency_us", "slow", self._timed, wording.latency),
            ("loss", "lossy", self._lossy, percent),
        ):
            known = [path[name] for path in paths if path[name] is not None and path["server_port"] in ports]
            if known:
                self._figures_shown.add(name)
                ink = Ink.WARN if any(path[flag] for path in paths) else Ink.FAINT
                yield Span(f" {written(max(known)).replace(' ', '')}", ink)


def _told_apart(members: list[MapEnd], width: int) -> list[MapEnd]:
    """Two addresses of one node would otherwise have the same label."""
    uses = Counter((member.group, member.label) for member in members)
    for member in members:
        if uses[member.group, member.label] > 1:
            named = f"{member.label} {member.address}"
            fits = member.label not in member.address and cell_len(named) <= width
            member.label = named if fits else member.address
    return members


def _label(band: MapSlot, width: int) -> Span:
    alone = len(band.members) == 1
    ink = Ink.BAD if alone and band.members[0].culprit else Ink.PLAIN if alone else Ink.FAINT
    return Span(elide(band.label, width), ink)


def _title(band: MapSlot) -> str:
    return f"{band.label} ({band.group})"


def describe(band: MapSlot) -> Line:
    if len(band.members) > 1:
        return [Span(f"{band.group}: {band.label}", Ink.STRONG)]
    return wording.named_address(band.members[0].name, band.members[0].address)
