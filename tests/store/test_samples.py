"""Files that released versions wrote. They are never remade: users have such files."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import dialtrace
from dialtrace.flows.schema import SCHEMA
from dialtrace.flows.tick import Capability, Source
from dialtrace.store.parquet import read_flows
from tests.store.recorded import read_back, ticks_of

SAMPLES = Path(__file__).with_name("samples")


def test_a_file_of_format_1_opens_whole():
    ticks = list(read_flows(SAMPLES / "v1.parquet"))
    rows, info = pa.concat_tables(tick.final for tick in ticks), ticks[-1].info
    stored = pq.read_table(SAMPLES / "v1.parquet")
    assert rows.schema == SCHEMA
    assert rows.select(stored.column_names).equals(stored)
    assert Counter(rows["tls_alert"].to_pylist()) == {"protocol_version": 10, None: 9}
    assert (info.source, info.node, info.seen, info.ports) == (Source.CAPTURE, "master-0", 245, None)
    assert (info.start_us, info.clock_us) == (1798178060758428, 1798178085404714)
    assert info.capabilities == {Capability.PACKETS, Capability.STALLS, Capability.INBOUND, Capability.NAT}


def test_a_recording_of_format_1_opens_whole():
    rows, info = read_back(SAMPLES / "v1-recording")
    assert Counter(rows["end_reason"].to_pylist()) == {"server_reset": 6, "client_fin": 6, "open": 1}
    assert (info.source, info.node, info.gaps, info.lost) == (Source.LIVE, "worker-0", (), {})
    assert info.clock_us - info.start_us == 2_721_367


def test_a_file_of_format_2_opens_with_its_lookups():
    ticks = list(read_flows(SAMPLES / "v2.parquet"))
    stored = pq.read_table(SAMPLES / "v2.parquet")
    assert pa.concat_tables(tick.final for tick in ticks).select(stored.column_names).equals(stored)
    results = Counter(result for tick in ticks for result in tick.lookups["result"].to_pylist())
    assert results == {"nxdomain": 24, "answered": 2, "no_data": 2}
    assert [each.id for each in dialtrace.diagnose(SAMPLES / "v2.parquet").findings] == ["dns-failure"]


def test_a_compacted_recording_of_format_2_opens_with_its_lookups():
    rows, info = read_back(SAMPLES / "v2-recording")
    assert rows["client_port"].to_pylist() == [1, 2, 3, 4, 50000]
    assert (info.clock_us - info.start_us, info.gaps, info.lost) == (40_000_000, (), {})
    assert sum(tick.lookups.num_rows for tick in ticks_of(SAMPLES / "v2-recording")) == 4
