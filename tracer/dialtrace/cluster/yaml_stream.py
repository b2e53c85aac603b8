"""YAML of any size, from libyaml's events to plain dicts, lists and strings.

Scalars stay strings. YAML 1.1 would read the IPv6 address 2001:0:0:1:2:3:4:5 as a base-60 number
and a node called `no` as false.
"""

from collections.abc import Callable, Iterator
from typing import Any

import yaml
from yaml import events

from dialtrace.cluster.documents import LARGEST_OBJECT_CHARS, TOO_LARGE, Document
from dialtrace.cluster.fields import Object
from dialtrace.cluster.saved_text import Unreadable, line_at
from dialtrace.cluster.yaml_shortcut import TAG, Shortcut

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_DEEPEST = 100  # a CRD's schema reaches about 40
# kubectl writes no aliases. These leave room for a file that a person or another library wrote.
_ALIASED_CHARS, _ALIASED_PER_CHAR = 1 << 20, 4


def yaml_documents(blocks: Iterator[str]) -> Iterator[Document]:
    shortcut = Shortcut()
    source = _BlockFile(map(shortcut.applied, blocks))
    try:
        yield from _Builder(_Parser(source), shortcut).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(line, f"not valid YAML ({error.problem})") from None
    except yaml.reader.ReaderError as error:
        raise Unreadable(
            source.line_of(chr(error.character)), "not valid YAML (a control character)"
        ) from None


class _BlockFile:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._block, self._lines_before = filter(None, blocks), "", 0

    def read(self, _size: int = -1, /) -> str:
        self._lines_before += self._block.count("\n")
        self._block = next(self._blocks, "")
        return self._block

    def line_of(self, character: str) -> int:
        return self._lines_before + line_at(self._block, max(0, self._block.find(character)))


class _Builder:
    def __init__(self, parser: Any, shortcut: Shortcut) -> None:
        self._shortcut = shortcut
        self._next: Callable[[], Any] = parser.get_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # each with its size if it were written out
        self._aliased = 0

    def documents(self) -> Iterator[Document]:
        while (event := self._next()) is not None:
            line = event.start_mark.line + 1 if event.start_mark else 1
            if type(event) is events.MappingStartEvent:
                yield from self._top_mapping(line)
            elif type(event) is events.SequenceStartEvent:
                yield from self._entries(line, None)
            elif type(event) in (events.ScalarEvent, events.AliasEvent):
                yield Document(line, self._value(event))

    def _entries(self, line: int, within: Object | None) -> Iterator[Document]:
        while type(event := self._next()) is not events.SequenceEndEvent:
            parsed = type(event) is events.ScalarEvent and event.tag == TAG
            yield Document(line, self._shortcut.take(event.value) if parsed else self._value(event), within)

    def _top_mapping(self, line: int) -> Iterator[Document]:
        body: Object = {}
        while type(event := self._next()) is not events.MappingEndEvent:
            key = self._value(event)
            if isinstance(key, dict | list):
                raise Unreadable(event.start_mark.line + 1, "not valid YAML (a key is not a string)")
            if key in body:  # `kubectl get ... >> file` writes no `---` between its outputs
                yield Document(line, _merged(body))
                line, body = event.start_mark.line + 1, {}
            event = self._next()
            if key == "items" and type(event) is events.SequenceStartEvent:
                yield from self._entries(line, body)
                body[key] = []
            else:
                body[key] = self._value(event)
        yield Document(line, _merged(body))

    def _value(self, event: Any) -> Any:
        """The node that starts with this event. A mapping gathers keys and values in one flat list."""
        next_event, scalar, nulls = self._next, events.ScalarEvent, _NULLS
        first, left = event, LARGEST_OBJECT_CHARS // 16  # events; kubectl writes 16 characters for each
        parents: list[tuple[list[Any], Any, int]] = []
        children: list[Any] = []
        for _ in range(left):
            kind = type(event)
            if kind is scalar:
                value = event.value
                if value in nulls and not event.style:
                    value = None
                if event.anchor:
                    self._anchors[event.anchor] = value, len(event.value)
            elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                parents.append((children, event, self._aliased))
                if len(parents) > _DEEPEST:
                    raise Unreadable(event.start_mark.line + 1, "this YAML is nested beyond reason")
                children, event = [], next_event()
                continue
            elif kind is events.AliasEvent:
                value = self._alias(event)
            else:
                value = _mapping(children, event) if kind is events.MappingEndEvent else children
                children, start, aliased = parents.pop()
                if start.anchor:
                    written = event.end_mark.index - start.start_mark.index
                    self._anchors[start.anchor] = value, written + self._aliased - aliased
            if not parents:
                return value
            children.append(value)
            event = next_event()
        raise Unreadable(first.start_mark.line + 1, TOO_LARGE)

    def _alias(self, event: Any) -> Any:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            raise Unreadable(line, "not valid YAML (an alias has no anchor)")
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > _ALIASED_CHARS + _ALIASED_PER_CHAR * event.start_mark.index:
            raise Unreadable(line, "its aliases stand for far more text than the file holds")
        return value


def _mapping(children: list[Any], end: Any) -> Object:
    pairs = iter(children)
    try:
        mapping = dict(zip(pairs, pairs, strict=False))
    except TypeError:
        raise Unreadable(end.start_mark.line + 1, "not valid YAML (a key is not a string)") from None
    return _merged(mapping) if "<<" in mapping else mapping


def _merged(mapping: Object) -> Object:
    bases = mapping.pop("<<", [])
    sources = [mapping, *(bases if isinstance(bases, list) else [bases])]  # the first to have a key wins
    return {key: value for each in sources[::-1] if isinstance(each, dict) for key, value in each.items()}
