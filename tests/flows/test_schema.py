import re

import pyarrow as pa
import pytest

from dialtrace.flows.columns import TIME
from dialtrace.flows.handshake import Answer, handshake_of
from dialtrace.flows.lookups import LOOKUP_COLUMNS, LOOKUP_SCHEMA
from dialtrace.flows.schema import COLUMNS, SCHEMA, conform
from tests.lab.tools import REPOSITORY

NATIVE_TYPES = {
    "INT": (pa.int64(), TIME),
    "SMALL": (pa.int32(),),
    "FLAG": (pa.bool_(),),
    **dict.fromkeys(("TEXT", "ADDRESS", "MAC"), (pa.string(),)),
}


@pytest.mark.parametrize(("macro", "schema"), [("ROW_COLUMNS", SCHEMA), ("LOOKUP_COLUMNS", LOOKUP_SCHEMA)])
def test_every_native_column_has_the_width_that_the_schema_reads(macro, schema):
    header = (REPOSITORY / "tracer/dialtrace/flows/native/row.h").read_text()
    columns = re.findall(r"X\(([A-Z]+), (\w+)\)", header.split(f"#define {macro}")[1].split("\n\n")[0])
    assert len(columns) > 20
    for kind, name in columns:
        assert schema.field("errno" if name == "error" else name).type in NATIVE_TYPES[kind], name


def test_the_manual_describes_every_column_as_the_schema_does():
    page = (REPOSITORY / "docs/columns.md").read_text()
    assert [
        name
        for name, each in (*COLUMNS.items(), *LOOKUP_COLUMNS.items())
        if not re.search(rf"\| `{name}` \|.*\| {re.escape(each.meaning)} \|", page)
    ] == []


def test_a_table_from_before_a_column_existed_reads_it_as_null():
    table = conform(pa.table({"client_ip": ["192.0.2.1"], "unknown": [1]}))
    assert table.schema == SCHEMA
    assert (table["client_ip"].to_pylist(), table["sni"].to_pylist()) == (["192.0.2.1"], [None])


@pytest.mark.parametrize(
    ("answer", "waited_us", "expected"),
    [
        (Answer.SYN_ACK, 5_000_000, "connected"),
        (Answer.RESET, 10, "refused"),
        (Answer.UNREACHABLE, 3_000_000, "unreachable"),
        (Answer.LOCAL_ERROR, 0, "local_error"),
        (Answer.NONE, 999_999, "abandoned"),
        (Answer.NONE, 1_000_000, "timeout"),
    ],
)
def test_a_finished_connect_is_classified_by_its_answer_and_its_wait(answer, waited_us, expected):
    assert handshake_of(answer, waited_us) == expected
