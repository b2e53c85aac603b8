"""A page says what to show. Laid out for a view, it gives content that the UI thread can paint at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dialtrace.rules.diagnosis import Finding
from dialtrace_tui.lines import Line
from dialtrace_tui.view import SortOrder, View


class Page(ABC):
    """Immutable. Equal pages show the same thing, which is how the cursor finds its row in new data."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def fault_id(self) -> str | None:
        """Whose page of the manual explains this one."""
        return None

    @abstractmethod
    def lay_out(self, view: View) -> "PageContent": ...

    def rows(self, view: View) -> pa.Table:
        """The connections in view, for export."""
        return view.rows()

    def findings(self, view: View) -> Sequence[Finding] | None:
        """The findings whose packets are this page's evidence; None where its own rows are."""
        return None

    def display_filter(self) -> str | None:
        """For Wireshark."""
        return None


class PageContent(ABC):
    """Lines that scroll, between a fixed head and a fixed foot. No method may take long."""

    head: Sequence[Line] = ()
    order: SortOrder | None = None
    sortable: Sequence[SortOrder] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def line(self, index: int) -> Line: ...

    @abstractmethod
    def find(self, page: Page) -> int | None:
        """The line that links to `page`."""

    def foot(self, selected: Page | None) -> Sequence[Line]:
        return ()

    def links(self, index: int) -> list[Page]:
        return list(dict.fromkeys(span.link for span in self.line(index) if isinstance(span.link, Page)))


@dataclass(frozen=True)
class StaticContent(PageContent):
    lines: Sequence[Line]
    describe: Callable[[Page | None], Sequence[Line]] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def line(self, index: int) -> Line:
        return self.lines[index]

    def find(self, page: Page) -> int | None:
        return next((index for index in range(len(self)) if page in self.links(index)), None)

    def foot(self, selected: Page | None) -> Sequence[Line]:
        return self.describe(selected) if self.describe else ()
