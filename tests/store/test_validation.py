"""Parquet that no trace could have given: rows or a clear error, in little memory."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dialtrace
from dialtrace.flows.columns import TIME
from dialtrace.flows.schema import SCHEMA
from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.store.footer import Footer, encode
from tests.rows import at, flow, table

REFUSED = table(flow(start_time=at(second), handshake="refused") for second in range(8))


def saved(tmp_path, rows, writing=(), **columns):
    for name, values in columns.items():
        rows = rows.set_column(rows.schema.get_field_index(name), name, values)
    info = TraceInfo(Source.LIVE, "a", start_us=at(0), clock_us=at(9))
    pq.write_table(
        rows.replace_schema_metadata(encode(Footer(info))),
        tmp_path / "a.parquet",
        compression="zstd",
        **dict(writing),
    )
    return tmp_path / "a.parquet"


@pytest.mark.parametrize("column", ["sni", "community_id"])
def test_one_long_string_in_every_row_is_refused_before_it_is_decoded(tmp_path, column):
    count = 4000
    bomb = pa.DictionaryArray.from_arrays(pa.repeat(0, count), ["x" * 400_000])
    with pytest.raises(dialtrace.DialtraceError, match=f"the text in {column} is far too long"):
        dialtrace.replay(saved(tmp_path, REFUSED.take([0] * count), **{column: bomb}))


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"server_ip": pa.repeat("$(reboot)", 8)}, "which is no address"),
        ({"client_ip": pa.repeat(7, 8)}, "client_ip is not text"),
        ({"end_time": pa.repeat(1 << 62, 8).cast(TIME)}, "impossible time"),
        ({"start_time": pa.repeat(-(1 << 60), 8).cast(TIME)}, "impossible time"),
        ({"start_time": pa.repeat(1 << 62, 8)}, "impossible time"),
        ({"start_time": pa.repeat("0001-01-01T00:00:00Z", 8)}, "impossible time"),
        ({"handshake": pa.repeat("bogus", 8)}, "which is no outcome"),
        ({"stall_us": pa.repeat(1 << 62, 8)}, "impossible time"),
        ({"start_time": pa.nulls(8, TIME)}, "a row has no start_time"),
    ],
)
def test_an_impossible_value_is_named(tmp_path, columns, reason):
    with pytest.raises(dialtrace.DialtraceError, match=reason):
        dialtrace.diagnose(saved(tmp_path, REFUSED, **columns))


def test_a_file_that_lacks_a_column_gives_a_verdict_or_an_error(tmp_path):
    refused = set()
    for name in (name for name in SCHEMA.names if not REFUSED[name].null_count):
        try:
            dialtrace.diagnose(saved(tmp_path, REFUSED.drop_columns(name)))
        except dialtrace.DialtraceError:
            refused.add(name)
    assert refused == {"client_ip", "client_port", "server_ip", "server_port", "start_time", "handshake"}


@pytest.mark.parametrize(
    ("writing", "reason"),
    [
        ({"row_group_size": 1}, "its 8 rows unpack to"),
        (
            {"use_dictionary": False, "column_encoding": {"community_id": "DELTA_BYTE_ARRAY"}},
            "hides its size",
        ),
    ],
)
def test_long_text_is_refused_however_it_is_stored(tmp_path, writing, reason):
    with pytest.raises(dialtrace.DialtraceError, match=reason):
        dialtrace.replay(saved(tmp_path, REFUSED, writing, community_id=pa.repeat("x" * 5_000_000, 8)))


def test_a_nodes_name_that_is_no_text_is_refused(tmp_path):
    metadata = encode(Footer(TraceInfo(Source.LIVE, "\ud800")))
    pq.write_table(REFUSED.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    with pytest.raises(dialtrace.DialtraceError, match="metadata cannot be read"):
        dialtrace.diagnose(tmp_path / "a.parquet")
