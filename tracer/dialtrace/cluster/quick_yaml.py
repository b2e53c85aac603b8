"""YAML to plain dicts, lists and strings, several times faster than PyYAML's own constructor.

Scalars stay strings. YAML 1.1 would read the IPv6 address 2001:0:0:1:2:3:4:5 as a base-60 number
and a node called `no` as false.
"""

from collections.abc import Iterator
from typing import Any

import yaml
from yaml import events

from dialtrace.cluster.pruning import pruned

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


def load_documents(text: str) -> list[tuple[int, Any]]:
    """Each document with the line it starts on. Raises yaml.YAMLError."""
    try:
        return list(_documents(pruned(text)))
    except yaml.YAMLError:
        # The cut may have taken an anchor with it; the whole text has the last word.
        return list(_documents(text))


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    next_event = _Parser(text).get_event
    while (event := next_event()) is not None:
        if type(event) is events.DocumentStartEvent:
            yield from _document(next_event)


def _document(next_event: Any) -> Iterator[tuple[int, Any]]:
    """Collections gather their children in a flat list; a mapping pairs them up when it ends."""
    anchors: dict[str, Any] = {}
    parents: list[tuple[list[Any], str | None]] = []
    children: list[Any] = []
    event = next_event()
    line = event.start_mark.line + 1
    while (kind := type(event)) is not events.DocumentEndEvent:
        if kind is events.ScalarEvent:
            value, anchor = event.value, event.anchor
            if value in _NULLS and not event.style:
                value = None
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            parents.append((children, event.anchor))
            children = []
            event = next_event()
            continue
        elif kind is events.AliasEvent:
            if event.anchor not in anchors:
                raise yaml.MarkedYAMLError(problem="an alias has no anchor", problem_mark=event.start_mark)
            value, anchor = anchors[event.anchor], None
        elif kind is events.MappingEndEvent and len(parents) == 1:
            yield from ((line, _mapping(part, event)) for part in _appended(children))
            return
        else:
            value = _mapping(children, event) if kind is events.MappingEndEvent else children
            children, anchor = parents.pop()
        if anchor:
            anchors[anchor] = value
        children.append(value)
        event = next_event()
    yield line, children[0]


def _appended(children: list[Any]) -> Iterator[list[Any]]:
    """`kubectl get ... >> file` writes no `---`, so a key that comes again starts the next document."""
    keys: set[str] = set()
    start = 0
    for index in range(0, len(children), 2):
        key = repr(children[index])
        if key in keys:
            yield children[start:index]
            keys, start = set(), index
        keys.add(key)
    yield children[start:]


def _mapping(children: list[Any], end: Any) -> dict[Any, Any]:
    pairs = iter(children)
    try:
        mapping = dict(zip(pairs, pairs, strict=True))
    except TypeError:
        raise yaml.MarkedYAMLError(problem="a key is not a string", problem_mark=end.start_mark) from None
    if "<<" in mapping:
        bases = mapping.pop("<<")
        for base in bases if isinstance(bases, list) else [bases]:
            if isinstance(base, dict):
                mapping = base | mapping
    return mapping
