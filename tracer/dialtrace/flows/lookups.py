"""The lookups table: one row for each DNS question, its retries and its answer."""

from enum import StrEnum
from functools import cache

import pyarrow as pa

from dialtrace.flows.columns import INT, SMALL, TEXT, TIME, Join, Roll, column, declared, schema_of
from dialtrace.flows.logged import LoggedColumns

# Reasons among what a trace has `lost`.
LOOKUPS_MISSING = "lookups in a missing file"
FORGOTTEN_LOOKUPS = "lookups too old for the rules to keep"


class LookupResult(StrEnum):
    ANSWERED = "answered"
    NO_DATA = "no_data"  # the name exists, with no record of that type
    TRUNCATED = "truncated"  # the client is told to ask again over TCP
    NXDOMAIN = "nxdomain"
    SERVFAIL = "servfail"
    REFUSED = "refused"
    ERROR = "error"  # another code, or an ICMP error
    UNANSWERED = "unanswered"
    PENDING = "pending"


class LookupColumns:
    client_ip: str = column(TEXT, "The address that asked.", Roll.SAME)
    client_port: int = column(SMALL, "Its port.", Roll.SAMPLE)
    resolver_ip: str | None = column(TEXT, "The resolver, as the client addressed it.", Roll.SAME)
    resolver_port: int | None = column(SMALL, "Its port.", Roll.SAMPLE)
    backend_ip: str | None = column(TEXT, "The resolver after DNAT.", Roll.SAME, Join.ANYWHERE)
    transport: str | None = column(TEXT, "`udp` or `tcp`.", Roll.SAMPLE)
    name: str | None = column(TEXT, "The name asked for, in lower case, with no final dot.", Roll.SAME)
    type: str | None = column(TEXT, "Such as `A` or `AAAA`.", Roll.SAME)
    start_time: int = column(TIME, "The first query.", Roll.SAMPLE)
    end_time: int | None = column(TIME, "The answer, or the last query.", Roll.READ)
    result: str | None = column(TEXT, "How it went.", Roll.SAME)
    rcode: int | None = column(SMALL, "The answer's response code.", Roll.SAMPLE)
    answers: str | None = column(
        TEXT, "Up to 16 addresses in the answer, sorted, with commas between.", Roll.SAME
    )
    answer_count: int | None = column(
        SMALL, "Its records, which a short snap length does not hide.", Roll.MAX
    )
    icmp_error: str | None = column(TEXT, "An ICMP error that the query drew, as for a connect.", Roll.SAMPLE)
    latency_us: int | None = column(INT, "From the first query to the answer.", Roll.MAX)
    retries: int | None = column(SMALL, "Queries sent again.", Roll.SUM)
    pid: int | None = column(SMALL, "The process that asked.", Roll.SAMPLE, Join.CLIENT_NODE)
    comm: str | None = column(TEXT, "Its name.", Roll.SAME, "pid")
    namespace: str | None = column(
        TEXT, "The Kubernetes namespace of the pod that asked.", Roll.SAMPLE, "pod"
    )
    pod: str | None = column(TEXT, "That pod.", Roll.SAME, Join.CLIENT_NODE)
    client_node: str | None = column(TEXT, "The client's node.", Roll.SAMPLE, Join.ANYWHERE)
    node: str | None = column(TEXT, "Where it was observed.", Roll.SAME)
    id: int | None = column(INT, "Identifies the lookup among those of its `node`.", Roll.SAMPLE)
    first_frame: int | None = column(INT, "The first query's frame.", Roll.SAMPLE)
    last_frame: int | None = column(INT, "Its last frame.")


LOOKUP_COLUMNS = declared(LookupColumns, LoggedColumns)
LOOKUP_SCHEMA = schema_of(LOOKUP_COLUMNS)


@cache
def no_lookups() -> pa.Table:
    return pa.Table.from_batches([], LOOKUP_SCHEMA)
