"""The faults' pages of the manual, which ship with dialtrace so that they can be read offline."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from dialtrace.errors import DialtraceError

_PACKAGE = Path(__file__).resolve().parent
_LOCAL_LINK = re.compile(r"\[([^\]]+)\]\((?!https?:)[^)]*\)")


@dataclass(frozen=True)
class FaultPage:
    id: str
    markdown: str  # its links to other pages are plain words, as there is nothing to follow them with

    @property
    def sections(self) -> list[tuple[str, str]]:
        """Each heading and the Markdown under it. The first heading is the id."""
        parts = re.split(r"^(?:\A#|##) +(.+)\n", self.markdown, flags=re.MULTILINE)
        return list(zip(parts[1::2], map(str.strip, parts[2::2]), strict=True))

    @property
    def gist(self) -> str:
        """The first sentence."""
        opening = " ".join(self.sections[0][1].partition("\n\n")[0].replace("`", "").split())
        return re.split(r"(?<=\.) ", opening, maxsplit=1)[0]


def shipped(installed_as: str, in_checkout: str) -> Path:
    """A folder that a build copies into the package. An editable install finds it in the checkout."""
    for folder in (_PACKAGE / installed_as, _PACKAGE.parent.parent / in_checkout):
        if folder.is_dir():
            return folder
    raise DialtraceError(f"{_PACKAGE / installed_as} is missing. Install dialtrace again.")


def did_you_mean(wanted: str, known: Collection[str]) -> str:
    close = [each for each in known if wanted and wanted in each] or difflib.get_close_matches(wanted, known)
    return f" Did you mean {close[0]}?" if close else ""


def fault_pages() -> dict[str, FaultPage]:
    return {
        path.stem: FaultPage(path.stem, _LOCAL_LINK.sub(r"\1", path.read_text(encoding="utf-8")))
        for path in sorted(shipped("pages", "docs/faults").glob("*.md"))
        if path.stem != "README"
    }


def fault_page(wanted: str) -> FaultPage:
    pages = fault_pages()
    if page := pages.get(wanted.strip().lower().replace("_", "-")):
        return page
    raise DialtraceError(
        f"no fault is called {wanted!r}.{did_you_mean(wanted, pages)} `dialtrace explain` lists them."
    )
