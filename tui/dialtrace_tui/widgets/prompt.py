"""A line to type in."""

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Label


class Prompt(Horizontal):
    """It is handed its keys, so that those typed just before and after it opens stay in order."""

    def __init__(self) -> None:
        super().__init__()
        self._label = Label(markup=False)
        self._input = Input(compact=True, select_on_focus=False)
        self._input.cursor_blink = False
        self.display = False

    def compose(self) -> ComposeResult:
        yield self._label
        yield self._input

    @property
    def text(self) -> str:
        return self._input.value

    def open(self, label: str, text: str, *, selected: bool = False) -> None:
        """Typing replaces a `selected` text."""
        self._label.update(label)
        self._input.value = text
        self._input.cursor_position = len(text)
        if selected:
            self._input.select_all()
        self.display = True
        self.screen.set_focus(self._input, scroll_visible=False)

    def close(self) -> None:
        self.screen.set_focus(None)
        self.display = False

    def insert(self, text: str) -> None:
        self._input.replace("".join(c if c.isprintable() else " " for c in text), *self._input.selection)

    async def edit(self, key: events.Key) -> None:
        if key.is_printable and key.character:
            self.insert(key.character)
        elif (active := self.screen.active_bindings.get(key.key)) and active.node is self._input:
            await self._input.run_action(active.binding.action)
