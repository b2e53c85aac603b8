"""What a JSON or YAML stream is read into. A List's items come one by one, so no List is ever held whole."""

from typing import Any, NamedTuple

from dialtrace.cluster.fields import Object

# etcd stores no object over 1.5 MB; printed with indents it may be several times that.
LARGEST_OBJECT_CHARS = 16 << 20
TOO_LARGE = f"one object here is over {LARGEST_OBJECT_CHARS >> 20} MiB, which no cluster stores"
# An object with a name and a kind takes more than this, and each one costs time however small it is.
LEAST_OBJECT_CHARS, HARMLESS_OBJECTS = 64, 50_000


class Document(NamedTuple):
    """A top-level value, or one of its `items`. A List itself follows its items, with `items` empty."""

    line: int  # where the top-level value starts
    body: Any
    within: Object | None = None  # an item's List, with the keys that came before `items`
