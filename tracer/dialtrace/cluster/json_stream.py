"""JSON of any size: the standard library decodes each object, from a window that slides over the text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dialtrace.cluster.documents import LARGEST_OBJECT_CHARS, TOO_LARGE, Document
from dialtrace.cluster.fields import Object
from dialtrace.cluster.saved_text import Unreadable

JSON_START = r'\{\s*["}]|\[\s*[{\]]'

_DECODE = json.JSONDecoder(strict=False).raw_decode
_SIGN = re.compile(r"\S")
# Between values there may be prompts, kubectl's remarks, or the logs of `cluster-info dump`.
_NEXT_VALUE = re.compile(
    rf"^(?:(==== START logs)|(apiVersion:[ ])|[ \t]*(?={JSON_START}|[{{\[]\s*\Z))", re.MULTILINE
)
_VALUE_HERE = re.compile(rf"[ \t]*(?={JSON_START})")
_END_OF_LOGS = re.compile("==== END logs")


def json_documents(blocks: Iterator[str]) -> Iterator[Document]:
    window = _Window(blocks)
    while window.find_value():
        line = window.line()
        if window.take("["):
            yield from (Document(line, window.value()) for _ in window.members("]"))
        elif window.take("{"):
            body: Object = {}
            for _ in window.members("}"):
                key = str(window.value())
                window.expect(":")
                if key == "items" and window.take("["):
                    yield from (Document(line, window.value(), body) for _ in window.members("]"))
                    body[key] = []
                else:
                    body[key] = window.value()
            yield Document(line, body)


class _Window:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0
        self._any_found = False

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _slide(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self.line()
            self._text, self._at, self._counted = self._text[self._at :] + block, 0, 0
        return block is not None

    def _find(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        while (found := pattern.search(self._text, self._at)) is None:
            self._at = len(self._text)
            if not self._slide():
                return None
        return found

    def find_value(self) -> bool:
        while found := _VALUE_HERE.match(self._text, self._at) or self._find(_NEXT_VALUE):
            self._at = found.end()
            if found.lastindex is None:
                self._any_found = True
                return True
            if found.lastindex == 2:
                if self._any_found:
                    raise Unreadable(self.line(), "YAML follows JSON here: save the two in separate files")
            elif end := self._find(_END_OF_LOGS):
                self._at = end.end()
        return False

    def _next_sign(self) -> str:
        found = self._find(_SIGN)
        if found is None:
            raise Unreadable(self.line(), "not valid JSON (it ends part-way)")
        self._at = found.start()
        return found[0]

    def take(self, sign: str) -> bool:
        taken = self._next_sign() == sign
        self._at += taken
        return taken

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            raise Unreadable(self.line(), f"not valid JSON (expecting '{sign}')")

    def members(self, closing: str) -> Iterator[None]:
        """Stops at each member of an array or object, which the caller then reads."""
        if not self.take(closing):
            yield
            while self.take(","):
                yield
            self.expect(closing)

    def value(self) -> Any:
        self._next_sign()
        while True:
            try:
                value, end = _DECODE(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > LARGEST_OBJECT_CHARS:
                    if error.pos > len(self._text) // 2 or error.msg.startswith("Unterminated"):
                        raise Unreadable(self.line(), TOO_LARGE) from None
                elif self._slide():  # most likely the window ended inside the value
                    continue
                self._at = error.pos
                raise Unreadable(self.line(), f"not valid JSON ({error.msg})") from None
            except (RecursionError, ValueError):
                raise Unreadable(self.line(), "this JSON is nested or numbered beyond reason") from None
            if end < len(self._text) or not isinstance(value, int | float) or not self._slide():
                self._at = end
                return value
