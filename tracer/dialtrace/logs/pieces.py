"""Undo what mail and trackers do to lines: quoting, markup, flattening and wrapping."""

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
_LINE_START = re.compile(rf"(?<= )(?:{LINE_START}|{PROMPT_START})")
# What programs with no logger start a message with. Any other line may be the rest of the one above.
MESSAGE_START = re.compile(
    r"Error from server|[Ee]rror:|error execution|Unable to connect to|The connection to the|curl: |nc: "
    r"|Ncat: |\* |"
    r"\[\w{1,20}[\] -]|Server \S{1,300} is |backend \S{1,300} has |https?://\S{1,300} is (?:un)?healthy|"
    r"(?:\S{1,64} {1,40}){0,2}(?:Warning|Normal) "
)
_WORDS = frozenset(word for anchor in phrases.ANCHORS for word in anchor.split() if len(word) > 1) | {
    *("connect:", "read:", "refused", "route", "host", "such", "valid", "not", "Get", "Post", "on")
}
NARROWEST_WRAP = 60


class Mark(Enum):
    FENCE = auto()


def pieces(line: str) -> Iterator[str | Mark]:
    """The lines that this one stands for, with their indentation."""
    if quoting := _QUOTING.match(line):
        line = line[quoting.end() :]
    for index, part in enumerate(_MARKUP.split(line)):
        if index:
            yield Mark.FENCE
        for text in _BREAK.split(part):
            start = len(text) - len(text.lstrip())
            begun, position = 0, start + frame_length(text[start : start + 1000])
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
