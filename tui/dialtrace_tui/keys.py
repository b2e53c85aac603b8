"""Which key does what, and which are worth mentioning now. The app adds `q`, `/`, `e` and `c`."""

from collections.abc import Callable

from dialtrace_tui.pages.help import HelpPage
from dialtrace_tui.session import Session

Action = Callable[[Session], None]

_ON_THE_SHEET: dict[str, Action] = {
    "down j": lambda session: session.cursor.step(1),
    "up k": lambda session: session.cursor.step(-1),
    "right l": lambda session: session.cursor.sideways(1),
    "left h": lambda session: session.cursor.sideways(-1),
    "pagedown ctrl+f ctrl+d": lambda session: session.cursor.leap(session.cursor.height - 1),
    "pageup ctrl+b ctrl+u": lambda session: session.cursor.leap(1 - session.cursor.height),
    "home g": lambda session: session.cursor.home(),
    "end G": lambda session: session.cursor.leap(len(session.cursor.sheet)),
    "s": Session.sort_by_next,
    "r": Session.reverse,
}
_ELSEWHERE: dict[str, Action] = {
    "enter": Session.open,
    "escape backspace": Session.back,
    "1": lambda session: session.tab(0),
    "2": lambda session: session.tab(1),
    "3": lambda session: session.tab(2),
    "tab": lambda session: session.next_tab(1),
    "shift+tab": lambda session: session.next_tab(-1),
    "question_mark f1": Session.help,
    "f": Session.toggle_failures,
    "n": Session.toggle_addresses,
    "p space": Session.toggle_pause,
}

ACTIONS = {key: action for names, action in (_ON_THE_SHEET | _ELSEWHERE).items() for key in names.split()}
NEED_SHEET = frozenset(key for names in _ON_THE_SHEET for key in names.split())
NEED_ANSWER = frozenset({"enter", "e", "c"})  # these must not act on a page that is about to be replaced


def hints(session: Session, moving: bool) -> list[tuple[str, str, str]]:
    """Most useful first, then help and quit. `moving` is whether the trace still grows."""
    cursor, settings, deep = session.cursor, session.settings, len(session.trail) > 1
    is_list = cursor.sheet.order is not None
    browsing = is_list or not deep or bool(settings.filter) or settings.failures_only
    working = not isinstance(session.visit.page, HelpPage)
    offered = [
        (cursor.selected is not None, "enter", "Enter", "open" if cursor.visible else "go to links"),
        (deep, "escape", "Esc", "back"),
        (not deep and (bool(settings.filter) or settings.failures_only), "escape", "Esc", "clear"),
        (browsing, "slash", "/", "filter"),
        (moving or session.paused is not None, "p", "p", "resume" if session.paused else "pause"),
        (is_list, "s", "s", "sort"),
        (browsing, "f", "f", "all" if settings.failures_only else "failures"),
        (working, "e", "e", "export"),
        (working and not browsing, "c", "c", "copy filter"),
        (working, "n", "n", "names" if settings.addresses else "IPs"),
        (working and browsing, "c", "c", "copy filter"),
        (True, "question_mark", "?", "help"),
        (True, "q", "q", "quit"),
    ]
    return [(key, written, does) for wanted, key, written, does in offered if wanted]


def position(session: Session) -> str:
    cursor = session.cursor
    if cursor.sheet.order is not None:
        return f"{cursor.line + 1:,}/{len(cursor.sheet):,}"
    return "↓ more" if cursor.top + cursor.height < len(cursor.sheet) else ""
