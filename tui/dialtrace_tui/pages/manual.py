"""A fault's page of the manual, as `dialtrace explain` prints it."""

from dataclasses import dataclass

from rich.console import Console
from rich.markdown import Markdown

from dialtrace.manual import fault_pages
from dialtrace_tui.lines import BLANK, Ink, Line, Span, heading, wrapped
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.view import View

_WIDEST = 100


@dataclass(frozen=True)
class ManualPage(Page):
    """With no `id`, or one that has no page, the list of them."""

    id: str | None = None

    @property
    def title(self) -> str:
        return f"explain {self.id}" if self.id else "Faults"

    def lay_out(self, view: View) -> PageContent:
        pages, width = fault_pages(), min(view.width, _WIDEST)
        lines: list[Line] = []
        if self.id in pages:
            for title, body in pages[self.id].sections:
                lines += [heading(title, width), *_rendered(body, width), BLANK]
            return StaticContent(lines)
        size = max(map(len, pages), default=0) + 2
        for id, page in pages.items():
            lead = [Span(id, Ink.ACCENT, ManualPage(id)), Span(" " * (size - len(id)))]
            lines += wrapped(page.gist, view.width, lead)
        return StaticContent(lines)


def explain_link(id: str) -> Line:
    return [Span(f"▸ Causes and fixes: dialtrace explain {id}", Ink.ACCENT, ManualPage(id))]


def _rendered(markdown: str, width: int) -> list[Line]:
    console = Console(width=width)
    return [
        [Span(text, Ink.STRONG if style and style.bold else Ink.PLAIN) for text, style, _ in segments]
        for segments in console.render_lines(Markdown(markdown, hyperlinks=False), pad=False)
    ]
