"""How a column is declared: once, with its meaning, how like rows roll up, and how several nodes' rows join.

A table is a class of such declarations. Their annotations are the values as rules see them, where a
time is microseconds since the epoch.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import pyarrow as pa

TEXT, SMALL, INT, FLAG = pa.string(), pa.int32(), pa.int64(), pa.bool_()
TIME = pa.timestamp("us", tz="UTC")


class Roll(Enum):
    """What becomes of a column when like rows are rolled up for the rules."""

    UNUSED = auto()  # no rule needs it
    READ = auto()  # only read to work out a rollup's own fields
    SAME = auto()  # rows that differ in it stay apart
    SAMPLE = auto()  # one row's value
    SUM = auto()
    MIN = auto()
    MAX = auto()


class Join(Enum):
    """Where a joined row gets a value that the client's own row lacks."""

    NOWHERE = auto()
    CLIENT_NODE = auto()  # another trace of the same node
    SAME_TCP = auto()  # not from beyond a proxy
    ANYWHERE = auto()
    SERVER_NODE = auto()
    GREATEST = auto()  # the most that any trace of the same TCP connection saw, whatever the client's says


@dataclass(frozen=True)
class Declaration:
    type: pa.DataType
    meaning: str
    roll: Roll
    join: Join | str  # or the name of the column whose row it is always taken from


def column(kind: pa.DataType, meaning: str, roll: Roll = Roll.UNUSED, join: Join | str = Join.NOWHERE) -> Any:
    return Declaration(kind, meaning, roll, join)


def declared(*tables: type) -> dict[str, Declaration]:
    return {
        name: value
        for table in tables
        for name, value in vars(table).items()
        if isinstance(value, Declaration)
    }


def schema_of(columns: dict[str, Declaration]) -> pa.Schema:
    return pa.schema([(name, each.type) for name, each in columns.items()])
