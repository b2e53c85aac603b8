"""Laying out plain text and Markdown, in which no name can act as anything but text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from dialtrace.report.wording import step_and_command
from dialtrace.text import printable

_LABEL_WIDTH = 10
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


def wrapped(text: str, width: int, first: str = "") -> list[str]:
    indent = " " * len(first)
    return textwrap.wrap(
        printable(text), width, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )


def _command_lines(command: str, width: int, indent: str) -> list[str]:
    """Broken so that a shell reads it as one: with backslashes, or for a long filter inside its quotes."""
    lines, room = [indent], width - len(" \\")
    for word in _SHELL_WORD.findall(printable(command)):
        if lines[-1].strip() and len(lines[-1]) + 1 + len(word) > room:
            lines[-1:] = [f"{lines[-1]} \\", f"{indent} "]
        lines[-1] += word if lines[-1] == indent else f" {word}"
        if len(lines[-1]) > room and command.removeprefix("sudo ").startswith("tcpdump "):
            lines[-1:] = textwrap.wrap(
                lines[-1],
                room,
                subsequent_indent=f"{indent}  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
    return lines


def _item(text: str, width: int, first: str) -> list[str]:
    words, command = step_and_command(text)
    if not command or len(first) + len(text) <= width:
        return wrapped(text, width, first)
    commands = _command_lines(command, width, " " * len(first))
    return (
        [*wrapped(words, width, first), *commands] if words else [first + commands[0].lstrip(), *commands[1:]]
    )


def text_facts(facts: Iterable[tuple[str, list[str]]], width: int, indent: str = "") -> Iterator[str]:
    for heading, items in facts:
        lay_out = _item if heading == "Next" else wrapped
        if len(items) == 1 and len(heading) + 2 <= _LABEL_WIDTH:
            yield from lay_out(items[0], width, indent + f"{heading}:".ljust(_LABEL_WIDTH))
        else:
            yield f"{indent}{heading}:"
            yield from (line for item in items for line in lay_out(item, width, f"{indent}  - "))


def escaped(text: str) -> str:
    """Names come from packets and YAML, so nothing in them may act as Markdown, HTML or a mention."""
    return re.sub(r"([\\`*_\[\]<>|~&!#@$])", r"\\\1", printable(text))


def code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def markdown_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [f"| {' | '.join(map(escaped, cells))} |" for cells in (titles, *rows)]
    return [lines[0], "|" + "---|" * len(titles), *lines[1:]]
