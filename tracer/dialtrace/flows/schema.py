"""The flow table: one row for each connect attempt. Unknown is null, never zero.

Its columns are declared in connects.py and logged.py. Files written before a column existed read it as null.
"""

from enum import StrEnum
from functools import cache
from typing import Any

import pyarrow as pa

from dialtrace.flows.columns import declared, schema_of
from dialtrace.flows.connects import ConnectColumns
from dialtrace.flows.logged import LoggedColumns


class Handshake(StrEnum):
    """How a connect went. native/handshake.c defines each value."""

    CONNECTED = "connected"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    ABANDONED = "abandoned"
    LOCAL_ERROR = "local_error"
    PENDING = "pending"
    UNSEEN = "unseen"


FAILED = (Handshake.REFUSED, Handshake.UNREACHABLE, Handshake.TIMEOUT, Handshake.LOCAL_ERROR)
NO_ADDRESS = ("0.0.0.0", "::")  # the client of a connect that failed before it had a route


class EndReason(StrEnum):
    OPEN = "open"
    CLIENT_FIN = "client_fin"
    SERVER_FIN = "server_fin"
    CLIENT_RESET = "client_reset"
    SERVER_RESET = "server_reset"  # also a refused connect
    CLIENT_GAVE_UP = "client_gave_up"  # stopped waiting for an answer or an acknowledgement
    SERVER_GAVE_UP = "server_gave_up"
    ERROR = "error"  # an ICMP or local error
    EVICTED = "evicted"  # dropped from the tracker under memory pressure
    LOST = "lost"  # it ended, but the trace missed how


class Location(StrEnum):
    """Where a failed connect died."""

    CLIENT_NODE = "client-node"
    FORWARD_PATH = "forward-path"
    SERVER_NODE = "server-node"
    RETURN_PATH = "return-path"


COLUMNS = declared(ConnectColumns, LoggedColumns)
SCHEMA = schema_of(COLUMNS)


@cache
def no_rows() -> pa.Table:
    return pa.Table.from_batches([], SCHEMA)


def conform(table: pa.Table) -> pa.Table:
    """Give a table exactly the flow table's columns, with nulls for those it lacks."""
    if table.schema.equals(SCHEMA):
        return table
    present = set(table.column_names)
    columns = [
        table[field.name] if field.name in present else pa.nulls(table.num_rows, field.type)
        for field in SCHEMA
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMA)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replace columns by name."""
    for name, values in columns.items():
        index = table.schema.get_field_index(name)
        table = table.set_column(index, table.schema.field(index), values)
    return table
