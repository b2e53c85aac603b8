"""Typed access to a parsed object. YAML gives every scalar as a string and JSON does not; both read alike."""

import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

Object = dict[str, Any]


def section(parent: Object, key: str) -> Object:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def sections(parent: Object, key: str) -> list[Object]:
    value = parent.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(parent: Object, key: str) -> str | None:
    value = parent.get(key)
    if type(value) is str:
        return value.strip() or None
    return str(value) if isinstance(value, (int, float)) else None


@lru_cache(1024)
def folded(word: str | None) -> str:
    """A keyword such as `InternalIP`, as it compares when it was retyped by hand."""
    return unicodedata.normalize("NFKC", word or "").strip(" .").lower()


def of_type(parents: Iterable[Object], wanted: str) -> list[Object]:
    return [parent for parent in parents if folded(text(parent, "type")) == wanted.lower()]


def texts(parent: Object, *keys: str) -> list[str]:
    """The values of keys that each hold a string or a list of them, as `podCIDR` and `podCIDRs` do."""
    found: list[str] = []
    for key in keys:
        if value := parent.get(key):
            values = value if isinstance(value, list) else [value]
            found += [str(one) for one in values if isinstance(one, (str, int))]
    return found


def each(parents: Iterable[Object], key: str) -> list[str]:
    return [value for parent in parents if (value := text(parent, key))]


def truth(value: str | None) -> bool:
    return folded(value) in ("true", "t", "1", "yes")


def number(value: str | None) -> int | None:
    digits = (value or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def port(value: str | None) -> int | None:
    found = number(value)
    return found if found and found < 65536 else None


def time_us(parent: Object, key: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text(parent, key) or "")
    except ValueError:
        return None
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1e6)


def condition(status: Object, wanted: str) -> Object:
    """The entry of `status.conditions` with this type; empty if there is none."""
    for entry in sections(status, "conditions"):
        if folded(text(entry, "type")) == folded(wanted):
            return entry
    return {}


def holds(found: Object) -> bool | None:
    """Whether a condition is true. `Unknown` is not."""
    status = text(found, "status")
    return None if status is None else truth(status)
