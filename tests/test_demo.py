import json
import shlex

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from dialtrace import demos, manual
from dialtrace.cli.main import dialtrace
from tests.scenarios.recordings import RECORDINGS

WITHOUT_A_CAPTURE = ["client-misconfigured", "conntrack-full", "listen-queue-full", "port-exhaustion"]
FAULTS = sorted({recording.truth["fault"] for recording in RECORDINGS} - {None} | {*WITHOUT_A_CAPTURE})


def demo(*arguments):
    return CliRunner().invoke(dialtrace, ["demo", *map(str, arguments)], catch_exceptions=False)


def test_with_no_id_it_shows_a_table_then_a_finding_then_the_other_incidents():
    result = demo()
    assert result.exit_code == 0
    shown, _, invitation = result.stdout.partition("Open another incident")
    assert "6443" in shown and "master-1" in shown and demos.DEFAULT_ID in shown
    assert all(fault in invitation for fault in FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faults_id_opens_an_incident_in_which_that_fault_is_found(fault):
    result = demo(fault)
    assert result.exit_code == 0
    assert f"\n{fault} (fault" in result.stdout
    assert "Open another incident" not in result.output


@pytest.mark.parametrize(
    ("name", "fault"), [("mtu-black-hole",) * 2, ("location-server-node", "port-filtered")]
)
def test_the_command_that_it_offers_gives_the_whole_diagnosis(name, fault):
    offered = demo(name).stdout.partition("For this incident:")[2].replace("\\\n", "")
    program, *arguments = shlex.split(offered)
    result = CliRunner().invoke(dialtrace, [*arguments, "-o", "json"])
    assert (program, result.exit_code) == ("dialtrace", 1)
    assert json.loads(result.stdout)["findings"][0]["id"] == fault


def test_json_keeps_stdout_for_rows_and_w_saves_the_same_rows(tmp_path):
    result = demo("-o", "json", "-w", tmp_path / "demo.parquet")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert {"connected", "timeout"} <= {row["handshake"] for row in rows}
    assert pq.read_metadata(tmp_path / "demo.parquet").num_rows == len(rows)
    assert all(fault in result.stderr for fault in FAULTS)


def test_an_incident_recorded_from_both_ends_is_joined():
    rows = [json.loads(line) for line in demo("location-return-path", "-o", "json").stdout.splitlines()]
    assert "return-path" in {row["location"] for row in rows}


def test_list_names_every_recording_in_80_columns_and_opens_none():
    lines = demo("--list").stdout.splitlines()
    assert sorted(line for line in lines if not line.startswith(" ")) == sorted(
        [*(each.name for each in RECORDINGS), *WITHOUT_A_CAPTURE]
    )
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("wanted", "advice"),
    [
        ("mtu", "Did you mean mtu-black-hole?"),
        ("lb-hairpn", "Did you mean lb-hairpin?"),
        ("..", "--list"),
        ("", "--list"),
    ],
)
def test_an_unknown_id_is_an_error_that_says_what_to_type(wanted, advice):
    result = demo(wanted)
    assert (result.exit_code, result.stdout) == (2, "")
    assert advice in result.stderr


def test_an_install_that_lost_its_recordings_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(manual, "_PACKAGE", tmp_path / "site" / "dialtrace")
    result = demo()
    assert result.exit_code == 2
    assert "Install dialtrace again" in result.stderr
