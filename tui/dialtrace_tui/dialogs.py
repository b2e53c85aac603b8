"""The two conversations at the foot of the screen: filtering and exporting."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.text import moment
from dialtrace_tui.export import ExportFormat, destination
from dialtrace_tui.lines import Ink, Line, Span, joined
from dialtrace_tui.session import UserSession
from dialtrace_tui.trace.filter import parse
from dialtrace_tui.widgets.prompt import Prompt

_EXAMPLE = "Words, or fields: port:6443 handshake:timeout node:master-1 latency>100ms"
_CONTENTS = {
    ExportFormat.PARQUET: "rows",
    ExportFormat.MARKDOWN: "Markdown report",
    ExportFormat.HTML: "HTML report",
    ExportFormat.PCAPNG: "packets",
}


class Dialog(ABC):
    done = False
    note: Line = ()  # advice, or what is wrong, above the prompt

    @abstractmethod
    def press(self, key: str) -> bool:
        """False leaves the key to the prompt."""

    @abstractmethod
    def edited(self) -> None: ...


def _mistake(error: DialtraceError) -> Line:
    return [Span(f"✗ {error}", Ink.BAD)]


class FilterDialog(Dialog):
    """Applies the filter as it is typed. While it has a mistake, the words before that apply."""

    def __init__(self, prompt: Prompt, session: UserSession) -> None:
        self._prompt, self._session = prompt, session
        self._before = session.settings.filter
        self._valid = True
        prompt.open("/", self._before.text)
        self.edited()

    def press(self, key: str) -> bool:
        if key == "escape":
            self._session.settings = replace(self._session.settings, filter=self._before)
        self.done = key == "escape" or (key == "enter" and self._valid)
        return key in ("escape", "enter")

    def edited(self) -> None:
        self._valid, self.note = True, [Span(_EXAMPLE, Ink.FAINT)]
        text = self._prompt.text
        while True:
            try:
                self._session.settings = replace(self._session.settings, filter=parse(text))
                return
            except DialtraceError as error:
                if self._valid:
                    self._valid, self.note = False, _mistake(error)
                text = text.rstrip().rpartition(" ")[0]


class ExportDialog(Dialog):
    def __init__(
        self,
        prompt: Prompt,
        session: UserSession,
        protected: Sequence[Path],
        save: Callable[[Path, ExportFormat], None],
    ) -> None:
        self._prompt, self._protected, self._save = prompt, protected, save
        self._format = ExportFormat.PARQUET
        self._to_overwrite: tuple[Path, ExportFormat] | None = None
        clock_us = session.snapshot.info and session.snapshot.info.clock_us
        self._suggested = f"dialtrace-{moment(clock_us):%Y%m%d-%H%M%S}" if clock_us else "dialtrace"
        self._offer(self._suggested)

    def press(self, key: str) -> bool:
        if self._to_overwrite:
            if key in ("y", "Y"):
                self._finish(*self._to_overwrite)
            elif key in ("n", "N", "escape"):
                self._to_overwrite = None
                self.edited()
        elif key == "escape":
            self.done = True
        elif key in ("tab", "shift+tab", "down", "up"):
            formats, text = list(ExportFormat), self._prompt.text
            stem = text[: -len(self._format)] if text.lower().endswith(self._format) else text
            self._format = formats[
                (formats.index(self._format) + (1 if key in ("tab", "down") else -1)) % len(formats)
            ]
            self._offer(stem or self._suggested)
        elif key == "enter":
            self._submit()
        else:
            return False
        return True

    def edited(self) -> None:
        self._to_overwrite = None
        self._format = next(
            (one for one in ExportFormat if self._prompt.text.lower().endswith(one)), self._format
        )
        choices = [
            [Span(f" {what} ", Ink.TAB if one is self._format else Ink.PLAIN)]
            for one, what in _CONTENTS.items()
        ]
        self.note = [Span("Tab", Ink.HEADING), Span(" picks: "), *joined(choices, " ")]

    def _offer(self, stem: str) -> None:
        self._prompt.open("Save as: ", stem + self._format, selected=stem == self._suggested)
        self.edited()

    def _submit(self) -> None:
        try:
            path, kind = destination(self._prompt.text, self._format, self._protected)
        except DialtraceError as error:
            self.note = _mistake(error)
            return
        if os.path.lexists(path):
            self._to_overwrite = path, kind
            self.note = [Span(f"{path} exists. Overwrite it? ", Ink.WARN), Span("y/n", Ink.HEADING)]
        else:
            self._finish(path, kind)

    def _finish(self, path: Path, kind: ExportFormat) -> None:
        self.done = True
        self._save(path, kind)
