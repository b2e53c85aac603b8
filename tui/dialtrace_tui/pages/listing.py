"""A sortable table that turns only the rows on the screen from Arrow into text."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from dialtrace.report.ends import Row
from dialtrace.report.grouping import natural
from dialtrace.report.recent import ArrowRow
from dialtrace.text import printable
from dialtrace_tui.lines import Ink, Line, Span, elide, linked
from dialtrace_tui.page import Page, PageContent
from dialtrace_tui.view import SortOrder

GAP = 2
_LUXURY = 5  # a column of this rank or higher is not worth squeezing a name for
_CACHED_LINES = 512


@dataclass(frozen=True)
class ListColumn:
    title: str
    width: int
    cell: Callable[[Row], Span | str]
    rank: int = 0  # a narrow screen loses the highest first, and never rank 0
    sort: Callable[[pa.Table], Sequence[Any]] | None = None
    descending: bool = False  # the first direction it sorts in
    right: bool = False
    least: int | None = None  # how far it may be squeezed before any column is lost


def widest(title: str, texts: Iterable[str], limit: int = 60) -> int:
    return min(limit, max([len(title) + 1, *map(cell_len, texts)]))


def by(*names: str) -> Callable[[pa.Table], Sequence[Any]]:
    return lambda table: [table[name] for name in names]


def by_label(name: str, label: Callable[[str], str], *then: str) -> Callable[[pa.Table], Sequence[Any]]:
    """Sort by what is shown for a value."""

    def keys(table: pa.Table) -> Sequence[Any]:
        ordered = sorted(
            pc.unique(table[name]).drop_null().to_pylist(), key=lambda value: natural(label(value))
        )
        return [pc.index_in(table[name], pa.array(ordered, pa.string())), *(table[other] for other in then)]

    return keys


def total_width(columns: Sequence[ListColumn]) -> int:
    return sum(column.width + GAP for column in columns) - GAP


def fit(columns: Sequence[ListColumn], width: int) -> list[ListColumn]:
    """Take columns in order of rank while they fit, and give what is left to those that were squeezed."""
    kept = {index: replace(c, width=min(c.width, c.least or c.width)) for index, c in enumerate(columns)}
    chosen = {index: column for index, column in kept.items() if not column.rank}
    for index, column in sorted(kept.items(), key=lambda item: item[1].rank):
        owed = sum(columns[n].width - c.width for n, c in chosen.items() if not c.rank)
        if column.rank and total_width([*chosen.values(), column]) + owed * (column.rank >= _LUXURY) <= width:
            chosen[index] = column
    while (spare := width - total_width(list(chosen.values()))) != 0:
        if spare > 0:
            movable = [index for index in chosen if chosen[index].width < columns[index].width]
        else:
            movable = [index for index in chosen if columns[index].least and chosen[index].width > 6]
        if not movable:
            break
        index = (min if spare > 0 else max)(movable, key=lambda index: chosen[index].width)
        chosen[index] = replace(chosen[index], width=chosen[index].width + (1 if spare > 0 else -1))
    return [chosen[index] for index in sorted(chosen)]


def cells(columns: Sequence[ListColumn], row: Row) -> list[Span]:
    spans = []
    for column in columns:
        cell = column.cell(row)
        span = Span(cell) if isinstance(cell, str) else cell
        spans.append(span._replace(text=_aligned(printable(span.text), column)))
    return spans


def _aligned(text: str, column: ListColumn) -> str:
    text = elide(text, column.width)
    padding = " " * (column.width - cell_len(text))
    return (padding + text if column.right else text + padding) + " " * GAP


def sorted_indices(mask: Any | None, keys: Sequence[Any], descending: bool) -> pa.Array:
    """The positions of the rows that pass `mask`, in order. Ties keep the table's order."""
    sortable = pa.table({str(number): key for number, key in enumerate(keys)})
    if mask is not None:
        sortable = sortable.filter(mask)
    direction = "descending" if descending else "ascending"
    order = pc.sort_indices(sortable.combine_chunks(), [(name, direction) for name in sortable.column_names])
    return order if mask is None else positions(mask).take(order)


def positions(mask: Any) -> pa.Array:
    return pc.indices_nonzero(mask.combine_chunks() if isinstance(mask, pa.ChunkedArray) else mask)


class Listing(PageContent):
    """Subclasses say what a row links to and how to find it again."""

    def __init__(
        self,
        table: pa.Table,
        mask: Any | None,
        columns: Sequence[ListColumn],
        order: SortOrder,
        above: Sequence[Line],
    ) -> None:
        self._table, self._columns = table, columns
        self.sortable = [SortOrder(column.title, column.descending) for column in columns if column.sort]
        # The column sorted by may have gone with a narrower screen.
        self.order = order if any(one.column == order.column for one in self.sortable) else self.sortable[0]
        sort = next(column.sort for column in columns if column.sort and column.title == self.order.column)
        self._indices = sorted_indices(mask, sort(table), self.order.descending)
        self._lines: dict[int, Line] = {}
        *most, last = map(self._title, columns)
        self.head = [*above, [Span("  "), *most, last._replace(text=last.text[:-1])]]

    def __len__(self) -> int:
        return len(self._indices)

    def line(self, index: int) -> Line:
        if index not in self._lines:
            if len(self._lines) >= _CACHED_LINES:
                self._lines.clear()
            row = ArrowRow(self._table, self._indices[index].as_py())
            *most, last = cells(self._columns, row)
            spans = [self.mark(row), *most, last._replace(text=last.text[:-1])]
            self._lines[index] = [*linked(spans, self.link(row)), *self.tail(row)]
        return self._lines[index]

    def find(self, page: Page) -> int | None:
        position = self.position(page)
        index = -1 if position is None else pc.index(self._indices, position).as_py()
        return None if index < 0 else int(index)

    @abstractmethod
    def mark(self, row: Row) -> Span:
        """Two cells before the first column."""

    @abstractmethod
    def link(self, row: Row) -> Page: ...

    @abstractmethod
    def position(self, page: Page) -> int | None:
        """Where in the table the row that links to `page` is."""

    def tail(self, row: Row) -> Line:
        """What follows the last column, and keeps its colours under the cursor."""
        return ()

    def _title(self, column: ListColumn) -> Span:
        if self.order and column.title == self.order.column:
            title = column.title + ("↓" if self.order.descending else "↑")
            return Span(
                _aligned(title, column), Ink.HEADING, SortOrder(column.title, not self.order.descending)
            )
        order = SortOrder(column.title, column.descending) if column.sort else None
        return Span(_aligned(column.title, column), Ink.STRONG, order)
