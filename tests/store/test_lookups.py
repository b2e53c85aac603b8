"""Lookups travel beside the connects: in files, recordings, joins, SQL and the API."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import dialtrace
from dialtrace import inputs, pipeline
from dialtrace.cli.main import dialtrace as command
from dialtrace.cluster.model import Cluster
from dialtrace.flows.lookups import LOOKUPS_MISSING
from dialtrace.flows.selection import Selection
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store.directory import Retention
from dialtrace.store.parquet import write_flows
from tests.rows import at, flow, table
from tests.store.recorded import Run, lookup, lookup_table


def save(path, lookups, node="worker-0", end_s=100, **info):
    span = {"start_us": at(0), "clock_us": at(end_s), "capabilities": frozenset({Capability.LOOKUPS})}
    asked = lookup_table(each | {"node": node} for each in lookups)
    write_flows(path, table([flow()]), TraceInfo(Source.LIVE, node, **span, **info), asked)
    return path


def read(*paths, **selection):
    ticks = list(pipeline.read(inputs.resolve([str(p) for p in paths]), Cluster(), Selection(**selection)))
    return pa.concat_tables(tick.lookups for tick in ticks).to_pylist(), ticks[-1].info


def test_lookups_come_back_however_the_two_files_are_named(tmp_path):
    path = save(tmp_path / "a.parquet", [lookup(1), lookup(2)])
    assert list(tmp_path.glob("*.parquet")) == [path]
    for given in (path, tmp_path, tmp_path / "a.*", tmp_path / "a.parquet.lookups"):
        lookups, info = read(given)
        assert ([each["client_port"] for each in lookups], info.lost) == ([40001, 40002], {})


def test_a_copy_without_its_lookups_says_so_and_claims_none(tmp_path):
    lookups, info = read(shutil.copy(save(tmp_path / "a.parquet", [lookup(1)]), tmp_path / "b.parquet"))
    assert (lookups, info.lost, info.capabilities) == ([], {LOOKUPS_MISSING: 1}, frozenset())
    assert "b.parquet.lookups" in info.warnings[0]


def test_the_lookups_of_another_trace_are_not_taken(tmp_path):
    save(tmp_path / "a.parquet", [lookup(1)])
    save(tmp_path / "b.parquet", [lookup(2)], end_s=200)
    shutil.copy(tmp_path / "b.parquet.lookups", tmp_path / "a.parquet.lookups")
    lookups, info = read(tmp_path / "a.parquet")
    assert lookups == [] and "from another trace" in info.warnings[0]


def test_writing_over_a_trace_removes_its_old_lookups_but_no_other_file(tmp_path):
    save(tmp_path / "a.parquet", [lookup(1)])
    (tmp_path / "b.parquet.lookups").write_text("notes")
    for name in ("a.parquet", "b.parquet"):
        save(tmp_path / name, [])
    assert {path.name for path in tmp_path.iterdir()} == {"a.parquet", "b.parquet", "b.parquet.lookups"}


def test_a_window_leaves_out_other_lookups_and_later_answers(tmp_path):
    path = save(tmp_path / "a.parquet", [lookup(1), lookup(20), lookup(29, end_time=at(33)), lookup(50)])
    lookups, _ = read(path, since_us=at(10), until_us=at(30))
    assert [(each["result"], each["answers"]) for each in lookups] == [
        ("answered", "192.0.2.20"),
        ("pending", None),
    ]


def test_a_lookup_that_two_nodes_saw_is_one_row_as_its_client_saw_it(tmp_path):
    unanswered = {"result": "unanswered", "rcode": None, "answers": None, "latency_us": None}
    client = save(tmp_path / "c.parquet", [lookup(1, **unanswered), lookup(2)], addresses=("192.0.2.10",))
    stranger = lookup(2, client_ip="192.0.2.99", start_time=at(70))
    resolver = save(
        tmp_path / "r.parquet", [lookup(1), lookup(2), stranger], "dns", addresses=("192.0.2.53",)
    )
    lookups, _ = read(resolver, client)
    assert [(each["node"], each["result"]) for each in lookups] == [
        ("worker-0", "unanswered"),
        ("worker-0", "answered"),
        ("dns", "answered"),
    ]


def test_a_recording_keeps_lookups_within_keep_and_out_of_other_tools_way(tmp_path):
    with Run(tmp_path, retention=Retention(200_000)) as run:
        for second in range(10, 300, 10):
            run.tick(second, [flow(start_time=at(second - 1))], lookups=[lookup(second - 1)])
    segments = list(tmp_path.glob("*.parquet"))
    assert 2 < len(segments) == len(list(tmp_path.glob("_*.lookups"))) == len(read(tmp_path)[0]) < 29
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    assert pq.read_table(tmp_path).num_rows == len(segments)


def test_sql_has_the_lookups(tmp_path):
    path = save(tmp_path / "a.parquet", [lookup(1), lookup(2, result="servfail")])
    sql = "select name from lookups where result = 'servfail'"
    result = CliRunner().invoke(command, ["query", "-o", "json", sql, str(path)])
    assert json.loads(result.stdout) == {"name": "api-int.lab.example"}


def test_the_table_from_replay_carries_its_lookups_to_diagnose(tmp_path, monkeypatch):
    path, judged = save(tmp_path / "a.parquet", [lookup(1), lookup(2)]), []
    monkeypatch.setattr("dialtrace.rules.diagnoser.Diagnoser.add", lambda self, tick: judged.append(tick))
    dialtrace.diagnose(dialtrace.replay(path))
    assert judged[0].lookups.num_rows == 2
    with pytest.warns(UserWarning, match="lookups of the table are missing"):
        dialtrace.diagnose(pq.read_table(path).replace_schema_metadata(pq.read_metadata(path).metadata))
