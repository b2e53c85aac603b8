"""Any two recorded faults, laid over each other in one trace, are both found."""

from dataclasses import replace
from functools import cache
from ipaddress import ip_address

import pyarrow as pa
import pytest

import dialtrace
from dialtrace import inputs, pipeline
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.rules.case import Case, is_loopback
from dialtrace.rules.lookup_rollups import listed_lookups, roll_up_lookups
from dialtrace.rules.rollups import listed, roll_up
from dialtrace.rules.verdict import diagnosis_of
from tests.rows import T0
from tests.rules.stories import faults
from tests.scenarios.recordings import RECORDINGS

pytestmark = pytest.mark.sweep

FAULTY = [each for each in RECORDINGS if each.truth["fault"] and len(each.captures) == 1]


def moved(rollup, offset, shift_us, node):
    """In a network of its own, and at the same time as every other recording."""

    def address(text):
        return text if is_loopback(text) else str(ip_address(text) + offset * (1 << 40 if ":" in text else 1))

    changes = {"node": node}
    for name, value in rollup._asdict().items():
        if value is None:
            continue
        if name.endswith(("_ip", "_to", "_from")) or name == "left_as":
            changes[name] = address(value)
        elif name == "answers":
            changes[name] = ",".join(map(address, filter(None, value.split(","))))
        elif name.endswith("_time") or (name.endswith("_us") and value > T0 // 2):
            changes[name] = value + shift_us
    return rollup._replace(**changes)


@cache
def read(recording):
    ticks = list(pipeline.read(inputs.resolve(recording.inputs), Cluster()))
    rollups = listed(roll_up(pa.concat_tables(tick.final for tick in ticks)))
    return (
        rollups,
        listed_lookups(roll_up_lookups(pa.concat_tables(tick.lookups for tick in ticks))),
        ticks[-1].info,
    )


@cache
def placed(recording, side):
    rollups, lookups, info = read(recording)
    shift_us, node = T0 - info.clock_us, f"node-{side}"
    tables = (
        [moved(each, side * 0x1234567, shift_us, node) for each in table] for table in (rollups, lookups)
    )
    return *tables, replace(info, node=node, start_us=info.start_us + shift_us, clock_us=T0)


def blamed(*parts):
    def together(index):
        ordered = sorted((each for part in parts for each in part[index]), key=lambda each: each.first_us)
        return [each._replace(number=number) for number, each in enumerate(ordered)]

    info = TraceInfo(Source.MERGED, clock_us=T0, parts=tuple(part[2] for part in parts))
    case = Case(together(0), info, Cluster(), Names(Cluster()), together(1))
    return {(rule, culprit) for rule, *culprits in faults(diagnosis_of(case)) for culprit in culprits}


@cache
def alone(recording, side):
    return blamed(placed(recording, side))


@pytest.mark.parametrize("first", FAULTY, ids=lambda recording: recording.name)
def test_both_faults_are_found(first):
    assert {rule for rule, _ in alone(first, 0)} == {
        rule for rule, *_ in faults(dialtrace.diagnose(*first.inputs))
    }
    for second in FAULTY[FAULTY.index(first) :]:
        assert blamed(placed(first, 0), placed(second, 1)) == alone(first, 0) | alone(second, 1), second.name
