"""Parse the items of a long YAML List with rapidyaml, which is four times faster than libyaml's events.

libyaml still reads the file, and has the last word on its structure and its errors. Each item that was
parsed here is replaced by a tagged number that stands for it, and by blank lines.

rapidyaml accepts a few malformed items that libyaml refuses, and prints its own errors on stderr with no
way to turn that off. So short files, which are the ones that people edit, never come here.
"""

import json
import re
from typing import Any

TAG = "!parsed"
_WORTHWHILE_CHARS = 1 << 18
_ENTRY = re.compile(r"\n(?=- )")
_AT_THE_MARGIN = re.compile(r"\n[^ \n]")  # more than one entry: the List's other keys, or the next List
_ITEM_STARTS = ("- apiVersion: ", "- addressType: ")
# rapidyaml's JSON has no anchors, aliases, tags or merge keys, and only one spelling of null.
_LEFT_TO_LIBYAML = ("&", "*", "!", "<<", "~", "Null", "NULL", "? ", "\t")
_DECODE = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=str).decode


class Shortcut:
    def __init__(self) -> None:
        self._parsed: dict[str, Any] = {}
        self._count = 0
        self._failed = False

    def applied(self, block: str) -> str:
        if len(block) < _WORTHWHILE_CHARS:
            return block
        pieces = _ENTRY.split(block)
        pieces[1:-1] = map(self._stand_in, pieces[1:-1])  # the first and the last may be partial
        return "\n".join(pieces)

    def take(self, number: str) -> Any:
        return self._parsed.pop(number, None)

    def _stand_in(self, piece: str) -> str:
        import ryml

        if self._failed or not piece.startswith(_ITEM_STARTS) or _AT_THE_MARGIN.search(piece):
            return piece
        if any(sign in piece for sign in _LEFT_TO_LIBYAML):
            return piece
        try:
            (item,) = _DECODE(ryml.emit_json(ryml.parse_in_arena(f"{piece}\n".encode())))
        except Exception:  # its errors share no narrower base
            self._failed = True
            return piece
        self._count += 1
        self._parsed[str(self._count)] = item
        return f"- {TAG} {self._count}" + "\n" * piece.count("\n")
