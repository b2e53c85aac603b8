import csv
import io
import json
import re
import sys

import pytest
from click.testing import CliRunner

from dialtrace.cli.main import dialtrace
from tests.fleet.traces import dial, save, timed_out
from tests.lab.tools import REPOSITORY
from tests.scenarios.recordings import PCAPS, Recording

BOTH_ENDS = Recording(PCAPS / "location-return-path").inputs


def query(sql, *arguments):
    return CliRunner().invoke(dialtrace, ["query", sql, *map(str, arguments)])


def answer(sql, *arguments):
    result = query(sql, *arguments, "-o", "json")
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def flows(tmp_path):
    return save(tmp_path, "a", [dial(1, comm="kubelet"), dial(2, comm="kubelet"), timed_out(3)])


def test_a_table_lines_up_its_columns(flows):
    result = query("SELECT comm, count(*) AS connects FROM flows GROUP BY ALL ORDER BY ALL", flows)
    assert result.stdout.splitlines() == ["comm     connects", "kubelet         2", "-               1"]


def test_it_sees_the_rows_that_replay_gives():
    replayed = CliRunner().invoke(dialtrace, ["replay", *BOTH_ENDS, "-o", "json"]).stdout.splitlines()
    assert len(replayed) > 10
    assert answer("FROM flows", *BOTH_ENDS) == [json.loads(line) for line in replayed]


def test_a_pivot_is_one_statement_that_reads(flows):
    sql = "PIVOT flows ON handshake USING count(*) GROUP BY server_port"
    assert answer(sql, flows) == [{"server_port": 6443, "connected": 2, "timeout": 1}]


def test_an_error_does_not_advise_an_extension_that_cannot_be_loaded(flows):
    message = query("SELECT server_ip::inet FROM flows", flows).stderr
    assert ("inet extension" in message, "INSTALL" in message) == (True, False)


def test_a_query_can_scan_the_table_twice(flows):
    assert answer("SELECT count(*) AS n FROM flows a, flows b", flows) == [{"n": 9}]


def test_directories_globs_and_filters_are_taken(tmp_path, flows):
    save(tmp_path, "b", [dial(4, server_port=2379)])
    count = "SELECT count(*) AS n FROM flows"
    assert answer(count, tmp_path) == answer(count, tmp_path / "*.parquet") == [{"n": 4}]
    assert answer(count, tmp_path, "--ports", "2379") == [{"n": 1}]


def test_every_type_becomes_json(flows):
    sql = """SELECT sum(syn_retries) AS total, 1.5 AS decimal, 'nan'::double AS nan, min(start_time) AS first,
        max(end_time - start_time) AS longest, min(start_time)::date AS day, 'ab'::blob AS bytes,
        'infinity'::timestamp AS never, {'a': [1]} AS nested, 1 AS twice, 2 AS twice FROM flows"""
    assert answer(sql, flows) == [
        {"total": 2, "decimal": 1.5, "nan": None, "first": "2026-09-21T14:13:21.000000Z", "longest": 3}
        | {
            "day": "2026-09-21",
            "bytes": "6162",
            "never": None,
            "nested": {"a": [1]},
            "twice": 1,
            "twice_1": 2,
        }
    ]


@pytest.mark.parametrize(("output", "text"), [("table", "sni\n"), ("csv", "sni\n"), ("json", "")])
def test_an_empty_result_keeps_its_header(flows, output, text):
    assert query("SELECT sni FROM flows WHERE false", flows, "-o", output).stdout == text


def test_csv_cells_that_a_spreadsheet_would_run_stay_text(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", 'a,"b"', "plain"]
    path = save(tmp_path, "a", [dial(second, sni=name) for second, name in enumerate(names)])
    result = query('SELECT sni AS "=name", -5 AS n FROM flows ORDER BY start_time', path, "-o", "csv")
    cells = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "\\t=1", "\\r=1", 'a,"b"', "plain"]
    assert list(csv.reader(io.StringIO(result.stdout))) == [["'=name", "n"], *([c, "-5"] for c in cells)]


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_a_name_from_a_packet_cannot_drive_the_terminal(tmp_path, output):
    path = save(tmp_path, "a", [dial(1, sni="\x1b[2Jgone\x9b")])
    text = query("SELECT sni, [sni] FROM flows", path, "-o", output).stdout
    assert (text.count("gone"), text.replace("\n", "").isprintable()) == (2, True)


@pytest.mark.parametrize(
    ("sql", "duckdb_says"),
    [
        ("SELECT handshak FROM flows", "Binder Error"),
        ("SELEC 1", "Parser Error"),
        ("FROM flow", "Catalog Error"),
    ],
)
def test_a_mistake_gets_duckdbs_message_and_the_columns_before_any_input_is_read(sql, duckdb_says):
    result = query(sql, "missing.pcap")
    assert (result.exit_code, result.stdout) == (2, "")
    assert duckdb_says in result.stderr
    assert "client_ip, client_port, server_ip" in result.stderr


def test_a_mistake_that_shows_only_in_the_rows_is_reported_too(flows):
    result = query("SELECT comm::int FROM flows", flows)
    assert (result.exit_code, "Conversion Error" in result.stderr) == (2, True)


@pytest.mark.parametrize("sql", ["", "SELECT 1; SELECT 2", "COPY flows TO 'out.csv'", "DROP VIEW flows"])
def test_only_one_statement_that_reads_is_run(flows, sql):
    result = query(sql, flows)
    assert (result.exit_code, "give one SELECT" in result.stderr) == (2, True)


def test_sql_reads_no_other_file_and_can_fetch_no_extension(flows):
    assert "Permission Error" in query(f"FROM read_parquet('{flows}')", flows).stderr
    names = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    sql = f"SELECT DISTINCT value FROM duckdb_settings() WHERE name IN {names}"
    assert answer(sql, flows) == [{"value": "false"}]


def test_without_duckdb_it_says_how_to_install_it(flows, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "pip install '.[query]'" in query("FROM flows", flows).stderr


def test_every_query_in_the_manual_runs():
    queries = re.findall(r"```sql\n(.*?)```", (REPOSITORY / "docs/query.md").read_text(), re.DOTALL)
    assert len(queries) >= 8
    assert sum(bool(answer(sql, *BOTH_ENDS)) for sql in queries) >= 5
