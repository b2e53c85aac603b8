"""Which key does what, and which are worth mentioning now. The app adds `q`, `/`, `e` and `c`."""

from collections.abc import Callable

from dialtrace_tui.pages.help import HelpPage
from dialtrace_tui.pages.manual import ManualPage
from dialtrace_tui.session import UserSession

Action = Callable[[UserSession], None]

_ON_THE_CONTENT: dict[str, Action] = {
    "down j": lambda session: session.cursor.step(1),
    "up k": lambda session: session.cursor.step(-1),
    "right l": lambda session: session.cursor.sideways(1),
    "left h": lambda session: session.cursor.sideways(-1),
    "pagedown ctrl+f ctrl+d": lambda session: session.cursor.leap(session.cursor.height - 1),
    "pageup ctrl+b ctrl+u": lambda session: session.cursor.leap(1 - session.cursor.height),
    "home g": lambda session: session.cursor.home(),
    "end G": lambda session: session.cursor.leap(len(session.cursor.content)),
    "s": UserSession.sort_by_next,
    "r": UserSession.reverse,
}
_ELSEWHERE: dict[str, Action] = {
    "enter": UserSession.open,
    "escape backspace": UserSession.back,
    "1": lambda session: session.tab(0),
    "2": lambda session: session.tab(1),
    "3": lambda session: session.tab(2),
    "4": lambda session: session.tab(3),
    "plus equals_sign": lambda session: session.zoom(scale=0.5),
    "minus underscore": lambda session: session.zoom(scale=2),
    "less_than_sign comma left_square_bracket": lambda session: session.zoom(shift=-0.5),
    "greater_than_sign full_stop right_square_bracket": lambda session: session.zoom(shift=0.5),
    "x": UserSession.explain,
    "tab": lambda session: session.next_tab(1),
    "shift+tab": lambda session: session.next_tab(-1),
    "question_mark f1": UserSession.help,
    "f": UserSession.toggle_failures,
    "n": UserSession.toggle_addresses,
    "p space": UserSession.toggle_pause,
}

ACTIONS = {key: action for names, action in (_ON_THE_CONTENT | _ELSEWHERE).items() for key in names.split()}
NEED_CONTENT = frozenset(key for names in _ON_THE_CONTENT for key in names.split())
NEED_ANSWER = frozenset({"enter", "e", "c", "x"})  # these must not act on a page that is about to be replaced


def hints(session: UserSession, moving: bool) -> list[tuple[str, str, str]]:
    """Most useful first, then help and quit. `moving` is whether the trace still grows."""
    cursor, settings, deep = session.cursor, session.settings, len(session.trail) > 1
    is_list = cursor.content.order is not None
    browsing = is_list or not deep or settings.hides_any
    working = not isinstance(session.visit.page, HelpPage | ManualPage)
    offered = [
        (cursor.selected is not None, "enter", "Enter", "open" if cursor.visible else "go to links"),
        (deep, "escape", "Esc", "back"),
        (not deep and settings.hides_any, "escape", "Esc", "clear"),
        (working and settings.zoom is not None, "minus", "+ -", "zoom"),
        (working and settings.zoom is not None, "greater_than_sign", "< >", "pan"),
        (browsing, "slash", "/", "filter"),
        (moving or session.paused is not None, "p", "p", "resume" if session.paused else "pause"),
        (working and session.fault_id is not None, "x", "x", "explain"),
        (is_list, "s", "s", "sort"),
        (browsing, "f", "f", "all" if settings.failures_only else "failures"),
        (working, "e", "e", "export"),
        (browsing and settings.zoom is None, "plus", "+", "zoom"),
        (working and not browsing, "c", "c", "copy filter"),
        (working, "n", "n", "names" if settings.addresses else "IPs"),
        (working and browsing, "c", "c", "copy filter"),
        (True, "question_mark", "?", "help"),
        (True, "q", "q", "quit"),
    ]
    return [(key, written, does) for wanted, key, written, does in offered if wanted]


def position(session: UserSession) -> str:
    cursor = session.cursor
    if cursor.content.order is not None:
        return f"{cursor.line + 1:,}/{len(cursor.content):,}"
    return "↓ more" if cursor.top + cursor.height < len(cursor.content) else ""
