from pathlib import Path

import pytest

from dialtrace.errors import DialtraceError
from dialtrace.plugin.arguments import parse, plan_join
from dialtrace.plugin.command import command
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


@pytest.mark.parametrize(
    ("typed", "nodes", "arguments"),
    [
        ("a b -- --duration 1s", "a b", "--duration 1s"),
        ("a -n x b -- check", "a b", "check"),
        ("a check", "a", "check"),
        ("a check -- --target x:1", "a", "check --target x:1"),
        ("live", "live", ""),
        ("-l zone=1 doctor", "", "doctor"),
    ],
)
def test_the_nodes_are_told_from_what_follows_them(typed, nodes, arguments):
    flags = command.make_context("kubectl dialtrace", typed.split()).params
    assert (" ".join(flags["nodes"]), " ".join(flags["arguments"])) == (nodes, arguments)


@pytest.mark.parametrize(
    ("typed", "recorded", "on_terminal", "there", "here"),
    [
        ("--duration 1s", False, True, "live --duration 1s", "replay tui"),
        ("", False, False, "live", "diagnose text"),
        ("-ojson", False, True, "live", "replay json"),
        ("--output=markdown --vip 192.0.2.5", False, True, "live --vip 192.0.2.5", "diagnose markdown"),
        ("--since 8h", True, True, "replay /host/var/lib/dialtrace --since 8h", "replay tui"),
        ("diagnose -o json", True, True, "replay /host/var/lib/dialtrace", "diagnose json"),
        ("diagnose /host/tmp/a.pcap", False, True, "replay /host/tmp/a.pcap", "diagnose text"),
    ],
)
def test_each_node_writes_rows_and_this_machine_shows_them(typed, recorded, on_terminal, there, here):
    plan = plan_join(typed.split(), recorded=recorded, on_terminal=on_terminal)
    assert (" ".join(plan.on_each_node), f"{plan.command} {plan.shown_as}") == (f"{there} -o none", here)


def test_context_files_are_this_machines_and_replace_the_kubeconfig(tmp_path):
    plan = plan_join([f"--cluster={tmp_path}"], recorded=False, on_terminal=False)
    assert plan.has_objects and plan.context == ("--cluster", str(tmp_path))
    assert plan.on_each_node == ("live", "-o", "none")


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("--node a", "Leave --node out"),
        ("-o pdf", "-o takes one of"),
        ("-o tui", "needs a terminal"),
        ("--cluster absent.json", "no 'absent.json' on this machine"),
        ("check -w a.parquet", "one node at a time"),
    ],
)
def test_what_cannot_be_joined_is_refused_before_any_pod(tmp_path, monkeypatch, typed, complaint):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DialtraceError, match=complaint):
        plan_join(typed.split(), recorded=False, on_terminal=False)
