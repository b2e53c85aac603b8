from pathlib import Path

import pytest

from dialtrace.errors import DialtraceError
from dialtrace.plugin.arguments import parse
from dialtrace.plugin.pod import pod_name


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        ("", "live --node master-0"),
        ("--ports 6443", "live --ports 6443 --node master-0"),
        ("check --node=other", "check --node=other"),
        ("doctor", "doctor"),
    ],
)
def test_the_command_is_live_on_that_node_unless_told_otherwise(typed, run):
    assert parse("master-0", typed.split()).writing_to("/there") == tuple(run.split())


@pytest.mark.parametrize("flag", ["-w a.parquet", "-wa.parquet", "--write a.parquet", "--write=a.parquet"])
def test_the_output_file_is_written_on_the_node_and_wanted_here(tmp_path, monkeypatch, flag):
    monkeypatch.chdir(tmp_path)
    invocation = parse("n", [*flag.split(), "-o", "none"])
    assert invocation.output == Path("a.parquet")
    assert invocation.writing_to("/there") == ("live", "-o", "none", "--node", "n", "-w", "/there")


@pytest.mark.parametrize(
    ("flags", "complaint"), [(["-w"], "needs the name"), (["-w", "no/a"], "cannot write")]
)
def test_an_output_that_cannot_be_written_stops_it_before_any_pod(tmp_path, monkeypatch, flags, complaint):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DialtraceError, match=complaint):
        parse("n", flags)


def test_a_long_node_name_gives_a_pod_name_that_fits_a_dns_label():
    name = pod_name("ip-10-0-143-201.eu-central-1.compute.internal." + "x" * 100)
    assert len(name) <= 63
    assert name.startswith("dialtrace-ip-10-0-143-201-eu-central-1")
