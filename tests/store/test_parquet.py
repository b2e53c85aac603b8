import json
import random
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialtrace.errors import DialtraceError
from dialtrace.flows.columns import TIME
from dialtrace.flows.schema import SCHEMA, Handshake, no_rows
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store import footer
from dialtrace.store.parquet import ROW_GROUP_ROWS, FlowWriter, read_flows, read_info, write_flows
from dialtrace.store.validation import LAST_TIME_US
from tests.rows import T0, flow, table

INFO = TraceInfo(Source.CAPTURE, node="master-0", start_us=T0, clock_us=T0 + 5, seen=7)


def read_all(path, columns=None):
    return pa.concat_tables(tick.final for tick in read_flows(path, columns))


def write_raw(path, rows, **changed):
    pq.write_table(rows.replace_schema_metadata(footer.encode(footer.Footer(INFO)) | changed), path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "flows.parquet"


TIMES = st.integers(0, LAST_TIME_US)


def column_of(field):
    if field.name == "handshake":
        return st.sampled_from([each.value for each in Handshake])
    if field.name.endswith(("_ip", "_from", "_to", "_as")):
        return st.ip_addresses().map(str)
    return st.integers(0, 10**15) if field.name.endswith("_us") else values_of(field.type)


def values_of(kind):
    if pa.types.is_list(kind):
        return st.lists(values_of(kind.value_type), max_size=2)
    if pa.types.is_struct(kind):
        return st.fixed_dictionaries({field.name: st.none() | values_of(field.type) for field in kind})
    if kind == TIME:
        return TIMES
    if pa.types.is_integer(kind):
        return st.integers(-(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
    return st.booleans() if kind == pa.bool_() else st.text(max_size=8)


REQUIRED = ("client_ip", "client_port", "server_ip", "server_port", "start_time", "handshake")
ROWS = st.fixed_dictionaries(
    {field.name: column_of(field) for field in SCHEMA if field.name in REQUIRED},
    optional={field.name: column_of(field) for field in SCHEMA if field.name not in REQUIRED},
)
TEXTS = st.lists(st.text(st.characters(), max_size=8), max_size=2).map(tuple)
COUNTS = st.dictionaries(st.text(max_size=8), st.integers(0, 2**63), max_size=2)


def infos(parts):
    return st.builds(
        TraceInfo,
        source=st.sampled_from(Source),
        node=st.none() | st.text(max_size=8),
        inputs=TEXTS,
        start_us=st.none() | TIMES,
        clock_us=st.none() | TIMES,
        gaps=st.lists(st.tuples(TIMES, TIMES), max_size=2).map(tuple),
        ports=st.none() | st.frozensets(st.integers(0, 65535), max_size=3),
        capabilities=st.frozensets(st.sampled_from(Capability)),
        addresses=TEXTS,
        vrrp_addresses=TEXTS,
        named_ports=st.frozensets(st.integers(0, 65535), max_size=3),
        clock_steps=st.lists(st.tuples(TIMES, st.integers(-(10**15), 10**15)), max_size=2).map(tuple),
        transcript=st.text(max_size=8),
        exited_pids=st.frozensets(st.integers(1, 2**22), max_size=3),
        seen=st.integers(0, 2**63),
        lost=COUNTS,
        skipped=COUNTS,
        warnings=TEXTS,
        progress=st.none() | st.floats(0, 1),
        parts=parts,
        offset_us=st.none() | TIMES,
    )


@settings(max_examples=40)
@given(
    st.lists(st.lists(ROWS, max_size=2), max_size=3),
    infos(st.lists(infos(st.just(())), max_size=2).map(tuple)),
)
def test_any_rows_and_trace_info_come_back_exactly(tmp_path_factory, batches, info):
    path = tmp_path_factory.mktemp("round-trip") / "flows.parquet"
    with FlowWriter(path) as writer:
        for batch in batches:
            writer.write(table(batch))
        writer.finish(info)
    assert read_all(path).equals(table(row for batch in batches for row in batch))
    assert read_info(path) == list(read_flows(path))[-1].info == info


def test_batches_of_any_size_keep_their_order_in_few_row_groups(path):
    rows = pa.concat_tables([table([flow()])] * 1000).combine_chunks()
    rows = pa.concat_tables([rows] * 80).combine_chunks()
    rows = rows.set_column(SCHEMA.get_field_index("id"), "id", pa.array(range(rows.num_rows)))
    sizes, offset = random.Random(1), 0
    with FlowWriter(path) as writer:
        while offset < rows.num_rows:
            size = sizes.choice([0, 1, 1, 1, 2, 30, 700, 1500])
            writer.write(rows.slice(offset, size))
            offset += size
        writer.finish(INFO)
    assert read_all(path).equals(rows)
    assert 1 < pq.read_metadata(path).num_row_groups <= rows.num_rows // ROW_GROUP_ROWS + 1


def test_the_file_is_zstd_and_opens_as_is_in_pyarrow_and_duckdb(path):
    rows = table([flow(sni="api.example"), flow(handshake="refused", errno="ECONNREFUSED")])
    write_flows(path, rows, INFO)
    assert pq.read_table(path).equals(rows)
    assert pq.read_schema(path).metadata[b"dialtrace.format_version"] == b"2"
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"
    query = f"select handshake, epoch_us(start_time), connect_us from '{path}'"
    assert duckdb.sql(query).fetchall() == [("connected", T0, 300), ("refused", T0, None)]


def test_no_column_is_unsigned_since_spark_cannot_read_those(path):
    write_flows(path, no_rows(), INFO)
    assert "isSigned=false" not in str(pq.read_metadata(path).schema)


def test_nothing_has_the_final_name_until_the_writer_finishes(path):
    with FlowWriter(path) as writer:
        writer.write(table([flow()]))
        assert not path.exists()
        writer.finish(INFO)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.filterwarnings("error")
def test_an_older_file_survives_a_run_that_fails(path):
    path.write_bytes(b"older")
    with pytest.raises(KeyboardInterrupt), FlowWriter(path) as writer:
        writer.write(pa.concat_tables([table([flow()] * 1024)] * 20))
        raise KeyboardInterrupt
    assert path.read_bytes() == b"older"
    assert list(path.parent.iterdir()) == [path]


def test_an_unwritable_output_is_refused_before_any_work(tmp_path):
    with pytest.raises(DialtraceError, match="cannot write"):
        FlowWriter(tmp_path / "absent" / "flows.parquet")


def test_running_out_of_room_is_one_clear_error_and_leaves_nothing(path):
    script = """
import os, pathlib, resource, sys
from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.store.parquet import write_flows
from tests.rows import flow, table
rows = table(flow(sni=os.urandom(2000).hex()) for _ in range(1000))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try:
    write_flows(pathlib.Path(sys.argv[1]), rows, TraceInfo(Source.LIVE))
except DialtraceError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (run.stderr, run.stdout.partition(".parquet: ")[2][:14]) == ("", "file too large")
    assert not list(path.parent.iterdir())


def test_columns_that_an_older_file_lacks_are_null_and_unknown_ones_are_left_out(path):
    rows = table([flow()])
    write_raw(path, rows.drop_columns(["sni", "sightings"]).append_column("later", pa.array([1])))
    assert read_all(path).equals(rows)
    assert read_all(path, ["sni"]).to_pylist() == [{"sni": None}]


def test_a_column_that_another_tool_filled_in_is_read(path):
    write_flows(path, table([flow()]), INFO)
    rows = pq.read_table(path)
    pq.write_table(
        rows.set_column(SCHEMA.get_field_index("sni"), "sni", pa.array(["api"], pa.large_string())), path
    )
    assert read_all(path, ["sni"]).equals(pa.table({"sni": ["api"]}))


def test_chosen_columns_come_in_the_order_asked(path):
    write_flows(path, table([flow()]), INFO)
    assert read_all(path, ["handshake", "client_ip"]).column_names == ["handshake", "client_ip"]


def test_metadata_that_a_later_release_adds_is_ignored(path):
    later = {"source": "live", "senses": ["errno", "quic"], "kernel": "7.0"}
    write_raw(path, no_rows(), **{footer.TRACE_KEY: json.dumps(later)})
    assert read_info(path) == TraceInfo(Source.LIVE, capabilities=frozenset({Capability.ERRNO}))


def test_someone_elses_parquet_is_named_as_such(path):
    pq.write_table(pa.table({"price": [1]}), path)
    with pytest.raises(DialtraceError, match="dialtrace did not write"):
        read_all(path)


def test_a_newer_format_says_to_upgrade(path):
    write_raw(path, no_rows(), **{footer.VERSION_KEY: "3"})
    with pytest.raises(DialtraceError, match=r"format version 3.*Upgrade"):
        read_all(path)


@pytest.mark.parametrize(
    "trace",
    [
        "",
        "[]",
        "{}",
        '{"source": "live", "lost": {"a": "b"}}',
        '{"source": "live", "gaps": [[1]]}',
        "[" * 9999,
    ],
    ids=range(6),
)
def test_damaged_metadata_is_a_clear_error(path, trace):
    write_raw(path, no_rows(), **{footer.TRACE_KEY: trace})
    with pytest.raises(DialtraceError, match="is damaged"):
        read_info(path)


@pytest.mark.parametrize(
    "rows",
    [
        table([flow()]).drop_columns(["client_ip"]),
        table([flow(server_ip=None)]),
        table([flow()]).set_column(1, "client_port", pa.array(["high"])),
    ],
)
def test_rows_that_break_the_contract_are_a_clear_error(path, rows):
    write_raw(path, rows)
    with pytest.raises(DialtraceError, match="is damaged"):
        read_all(path)


def test_a_file_cut_off_anywhere_is_a_clear_error(path):
    write_flows(path, table([flow()]), INFO)
    whole = path.read_bytes()
    for size in [0, 3, 4, *range(8, len(whole), 997), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(DialtraceError, match="damaged or cut off"):
            read_all(path)


def test_a_flipped_bit_in_the_data_never_reads_as_another_value(path):
    rows = table(flow(sni=f"host-{number}") for number in range(1500))
    write_flows(path, rows, INFO)
    whole, chance, noticed = path.read_bytes(), random.Random(2), 0
    data_bytes = len(whole) - pq.read_metadata(path).serialized_size - 8
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(data_bytes)] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged)
        try:
            assert read_all(path).equals(rows)
        except DialtraceError:
            noticed += 1
    assert noticed > 30  # the rest fell in empty columns, or in bytes that hold no value


def test_writing_loads_no_heavy_module_that_it_does_not_use(path):
    script = """
import pathlib, sys
from dialtrace.flows.schema import no_rows
from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.store.parquet import write_flows
write_flows(pathlib.Path(sys.argv[1]), no_rows(), TraceInfo(Source.LIVE))
print([name for name in ("pyarrow.dataset", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "[]\n"
