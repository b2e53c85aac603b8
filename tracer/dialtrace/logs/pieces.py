"""Undo what mail and trackers do to lines: quoting, markup, flattening and wrapping."""

import html
import re
from collections.abc import Iterator
from enum import Enum, auto

from dialtrace.logs import phrases
from dialtrace.logs.framing import LINE_START, frame_length
from dialtrace.logs.prompts import PROMPT_START

_QUOTING = re.compile(r"(?: {0,8}>){1,8} ?")
_MARKUP = re.compile(
    r"```\w{0,20}(?=\s|$)|```|~~~+\w{0,20}|\{(?:code(?::[^}]{0,60})?|noformat"
    r"|quote)\}|</?(?:pre|code|details|summary|blockquote)\b[^>]{0,100}>"
)
_BREAK = re.compile(r"<br ?/?>")
# What programs with no logger start a message with. Any other line may be the rest of the one above...
_MESSAGE_START = (
    r"Error from server|Unable to connect to the server|The connection to the server|curl: \(|nc: |Ncat: |"
    r"\[(?:WARNING|ERROR|INFO|ALERT|NOTICE)[\] ]|(?:Warning|Normal) {1,40}[A-Z]\w{2,60} "
)
MESSAGE_START = re.compile(rf"(?:\S{{1,64}} {{1,40}}(?=Warning|Normal)){{0,2}}(?:{_MESSAGE_START})")
# ...as may these, where that was wrapped.
LIKELY_START = re.compile(
    r"[Ee]rror:|error execution|\* |\[[a-z-]{1,20}\] |Server \S{1,300} is |backend \S{1,300} has |"
    r"https?://\S{1,300} is (?:un)?healthy"
)
_LINE_START = re.compile(rf"(?<= )(?:{LINE_START}|{PROMPT_START}|(?<!: )(?:{_MESSAGE_START}))")
_PROMPT = re.compile(PROMPT_START)
_ENTITY = re.compile(r"&(?:quot|gt|lt|amp|nbsp|#\w{2,4});")
_WORDS = frozenset(word for anchor in phrases.ANCHORS for word in anchor.split() if len(word) > 1) | {
    *("connect:", "read:", "refused", "route", "host", "such", "valid", "not", "Get", "Post", "on")
}
NARROWEST_WRAP = 60


class Mark(Enum):
    FENCE = auto()


def unquoted(line: str) -> str:
    quoting = _QUOTING.match(line)
    return line[quoting.end() :] if quoting else line


def pieces(line: str) -> Iterator[str | Mark]:
    """The lines that this one stands for, with their indentation."""
    for index, part in enumerate(_MARKUP.split(line)):
        if index:
            yield Mark.FENCE
        for text in _BREAK.split(part):
            text = html.unescape(text) if _ENTITY.search(text) else text
            start = len(text) - len(text.lstrip())
            prompt = _PROMPT.match(text, start)
            begun, position = 0, prompt.end() if prompt else start + frame_length(text[start : start + 1000])
            while found := _LINE_START.search(text, position + 1):
                yield text[begun : found.start()]
                begun = found.start()
                position = max(found.end() - 1, begun + frame_length(text[begun : begun + 1000]) - 1)
            yield text[begun:]


def glued(lines: list[tuple[int, str]], widths: list[int]) -> list[tuple[int, str]]:
    """The lines as they were if a terminal broke them at its edge, even in the middle of a word."""
    edge = max(widths)
    whole = [lines[0]]
    for (number, text), width in zip(lines[1:], widths, strict=False):
        first, above = whole[-1]
        left, right = above.rpartition(" ")[2], text.partition(" ")[0]
        between_words = (
            left in _WORDS or right in _WORDS or (left[-1:] == ":" and right[:1].isalpha())
        ) and left + right not in _WORDS
        if width == edge >= NARROWEST_WRAP and not between_words:
            whole[-1] = first, above + text
        else:
            whole.append((number, text))
    return whole
