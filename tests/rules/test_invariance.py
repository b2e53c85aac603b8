"""What must not change a verdict, tried on every recorded incident."""

import json
import random
from functools import cache
from ipaddress import ip_address

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dialtrace
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import NAMED_COLUMNS, NAMING_COLUMNS, Names
from dialtrace.fleet.spill import coded
from dialtrace.flows.columns import TIME
from dialtrace.flows.schema import SCHEMA, with_columns
from dialtrace.rules.arbiter import RULE_IDS
from dialtrace.rules.rollups import roll_up
from dialtrace.store.footer import TRACE_KEY
from tests.rows import T0, table
from tests.rules.stories import faults, worked
from tests.scenarios.recordings import RECORDINGS, SHARED_INCIDENTS

pytestmark = pytest.mark.sweep

ADDRESSES = [name for name in SCHEMA.names if name.endswith(("_ip", "_from", "_to")) or name == "left_as"]
# One of each fault, its look-alike, and each shared incident; other vantage points add little here.
CHOSEN = [
    each
    for each in RECORDINGS
    if each.name.removesuffix("-healthy") in RULE_IDS or each.name.startswith("location")
]
each_recording = pytest.mark.parametrize("recording", [*CHOSEN, *SHARED_INCIDENTS], ids=lambda r: r.name)
a_few = settings(max_examples=2)


@cache
def replayed(recording):
    """Its connects alone, and their faults."""
    flows = dialtrace.replay(*recording.inputs)
    flows = flows.replace_schema_metadata(
        {k: v for k, v in flows.schema.metadata.items() if b"lookups" not in k}
    )
    return flows, faults(dialtrace.diagnose(flows))


def span_us(flows):
    trace = json.loads(flows.schema.metadata[TRACE_KEY.encode()])
    return trace["start_us"], trace["clock_us"]


@each_recording
@a_few
@given(seed=st.integers(0, 1 << 32), base=st.sampled_from(["100.64.0.0", "2001:db8:ffff::"]))
def test_renumbering_addresses_changes_no_verdict(recording, seed, base):
    flows, expected = replayed(recording)
    old = sorted({address for name in ADDRESSES for address in flows[name].to_pylist() if address})
    numbers = random.Random(seed).sample(range(1, 1 << 20), len(old))
    new = {address: str(ip_address(base) + number) for address, number in zip(old, numbers, strict=True)}
    columns = {name: pa.array(map(new.get, flows[name].to_pylist()), pa.string()) for name in ADDRESSES}
    assert faults(dialtrace.diagnose(with_columns(flows, **columns))) == [
        (rule, *sorted(new[address] for address in culprits)) for rule, *culprits in expected
    ]


@each_recording
@a_few
@given(shift_us=st.integers(-(10**15), 10**15))
def test_shifting_time_changes_no_verdict(recording, shift_us):
    flows, expected = replayed(recording)
    shift = pa.scalar(shift_us, pa.duration("us"))
    times = {field.name: pc.add(flows[field.name], shift) for field in flows.schema if field.type == TIME}
    trace = json.loads(flows.schema.metadata[TRACE_KEY.encode()])
    for part in (trace, *trace["parts"]):
        part["start_us"] += shift_us
        part["clock_us"] += shift_us
    metadata = flows.schema.metadata | {TRACE_KEY.encode(): json.dumps(trace)}
    shifted = with_columns(flows, **times).replace_schema_metadata(metadata)
    assert faults(dialtrace.diagnose(shifted)) == expected


@each_recording
@a_few
@given(seed=st.integers(0, 1 << 32))
def test_adding_healthy_traffic_changes_no_verdict(recording, seed):
    flows, expected = replayed(recording)
    chance, (start_us, end_us) = random.Random(seed), span_us(flows)
    # A client that reaches another API server has failed over, not given up.
    quitters = {address for rule, *culprits in expected if rule == "client-gave-up" for address in culprits}
    clients = [*sorted(set(flows["client_ip"].to_pylist()) - quitters), "100.64.9.9"]
    healthy = table(
        worked(
            (chance.randrange(start_us, end_us) - T0) / 1e6,
            client_ip=chance.choice(clients),
            server_ip=f"100.64.0.{chance.randrange(1, 6)}",
            server_port=chance.choice([6443, 10250, 2379, 443]),
        )
        for _ in range(300)
    )
    assert faults(dialtrace.diagnose(pa.concat_tables([flows, healthy]))) == expected


@each_recording
def test_dictionary_encoded_text_gives_the_same_rollups(recording):
    flows, _ = replayed(recording)
    assert roll_up(coded(flows)) == roll_up(flows)


@each_recording
def test_names_depend_on_the_naming_columns_alone(recording):
    flows, _ = replayed(recording)
    bare = with_columns(flows, **{name: pa.nulls(len(flows), pa.string()) for name in NAMED_COLUMNS})
    whole, part = (Names(Cluster()).apply(rows) for rows in (bare, bare.select(NAMING_COLUMNS)))
    assert whole.select(NAMED_COLUMNS) == part.select(NAMED_COLUMNS)
    assert whole.drop_columns(NAMED_COLUMNS) == bare.drop_columns(NAMED_COLUMNS)
