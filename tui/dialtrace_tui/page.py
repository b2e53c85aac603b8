"""A page says what to show. Laid out for a scene, it gives a sheet, which the UI thread can paint at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dialtrace.rules.diagnosis import Finding
from dialtrace_tui.lines import Line
from dialtrace_tui.scene import Order, Scene


class Page(ABC):
    """Immutable. Equal pages show the same thing, which is how the cursor finds its row in new data."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def lay_out(self, scene: Scene) -> "Sheet": ...

    def rows(self, scene: Scene) -> pa.Table:
        """The connections in view, for export."""
        return scene.rows()

    def findings(self, scene: Scene) -> Sequence[Finding] | None:
        """The findings whose packets are this page's evidence; None where its own rows are."""
        return None

    def display_filter(self) -> str | None:
        """For Wireshark."""
        return None


class Sheet(ABC):
    """Lines that scroll, between a fixed head and a fixed foot. No method may take long."""

    head: Sequence[Line] = ()
    order: Order | None = None
    sortable: Sequence[Order] = ()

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
class Document(Sheet):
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
