import json
import socket
import subprocess
import sys

import pytest

from dialtrace.store.parquet import read_info
from tests.lab.daemons import dnsmasq

DIALTRACE = (sys.executable, "-m", "dialtrace")
QUICK = ("--interval", "50ms", "-o", "json")


def dialtrace(*arguments):
    return subprocess.run([*DIALTRACE, *map(str, arguments)], capture_output=True, text=True)


def faults(run):
    findings = json.loads(run.stdout)["findings"]
    return {(each["id"], each["culprits"][0]["name"]) for each in findings if each["severity"] == "fault"}


def test_a_server_that_answers_is_healthy():
    with socket.create_server(("127.0.0.1", 0)) as server:
        run = dialtrace("check", "--target", f"127.0.0.1:{server.getsockname()[1]}", *QUICK)
    assert (run.returncode, json.loads(run.stdout)["verdict"]) == (0, "healthy")


def test_a_closed_port_is_a_fault_and_its_saved_rows_diagnose_the_same(tmp_path):
    rows = tmp_path / "check.parquet"
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        run = dialtrace("check", "--target", f"127.0.0.1:{holder.getsockname()[1]}", "-w", rows, *QUICK)
    assert (run.returncode, [rule for rule, _ in faults(run)]) == (1, ["listener-down"])
    assert (read_info(rows).source, read_info(rows).seen) == ("check", 5)
    assert faults(dialtrace("diagnose", rows, "-o", "json")) == faults(run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to check"),
        (["--target", ":6443"], "has no host"),
        (["--target", "127.0.0.1"], "is not HOST:PORT"),
        (["--target", "127.0.0.1:1", "--count", "0"], "--count"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(arguments, message):
    run = dialtrace("check", *arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr and "Traceback" not in run.stderr


def node(name, address):
    labels = {"node-role.kubernetes.io/control-plane": ""} if name.startswith("master") else {}
    status = {"addresses": [{"type": "InternalIP", "address": address}]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": status,
    }


@pytest.mark.live
def test_without_any_capability_it_finds_each_broken_node_of_the_context(lab, tmp_path):
    names = ["master-0", "master-1", "worker-0", "worker-1", "worker-2"]
    hosts = {name: lab.host(name, f"192.0.2.{10 + number}/24") for number, name in enumerate(names)}
    for host in hosts.values():
        host.serve(10250, tls=True)
    hosts["master-0"].serve(6443, tls=True)
    hosts["worker-0"].filter("tcp dport 10250 drop")
    hosts["worker-1"].filter("tcp dport 10250 reject with icmpx admin-prohibited")
    context = tmp_path / "nodes.json"
    context.write_text(
        json.dumps({"kind": "List", "items": [node(name, host.address) for name, host in hosts.items()]})
    )
    powerless = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    command = (*powerless, *DIALTRACE, "check", "--cluster", context, "--timeout", "2s", *QUICK)
    run = hosts["master-0"].run(*command, check=False)
    assert run.returncode == 1, run.stderr
    assert faults(run) == {
        ("listener-down", "master-1"),
        ("port-filtered", "worker-0"),
        ("firewall-reject", "worker-1"),
    }


def check_from(host, *arguments):
    run = host.run(*DIALTRACE, "check", "--timeout", "2s", *QUICK, *arguments, check=False)
    return run, {each["host"]: each for each in json.loads(run.stdout)["targets"]}


@pytest.mark.live
def test_a_name_that_does_not_resolve_is_a_result_and_the_rest_are_still_tried(lab):
    master, worker = lab.host("master-0", "192.0.2.10/24"), lab.host("worker-0", "192.0.2.20/24")
    master.serve(6443, tls=True)
    dnsmasq(master, "local=/example/", "host-record=new.example,192.0.2.10")
    worker.use_resolvers(master.address)
    run, targets = check_from(worker, "--target", "old.example:6443", "--target", "new.example:6443")
    assert (targets["old.example"]["failed_stage"], targets["old.example"]["failed"]) == ("resolve", 3)
    assert (targets["new.example"]["result"], targets["new.example"]["address"]) == ("ok", "192.0.2.10")
    assert targets["new.example"]["stages"] == ["resolve", "connect", "tls", "readyz"]
    assert (run.returncode, faults(run)) == (1, {("dns-failure", None)})


@pytest.mark.live
@pytest.mark.parametrize("lost", ["{ 2, 6, 10, 14, 18, 22 }", "{ 4, 20 }"], ids=["a quarter", "two"])
def test_a_target_that_failed_twice_is_never_healthy(lab, lost):
    master, worker = lab.host("master-0", "192.0.2.10/24"), lab.host("worker-0", "192.0.2.20/24")
    master.serve(6443, tls=True)
    master.filter(f"tcp dport 6443 tcp flags syn numgen inc mod 1000 {lost} reject with tcp reset")
    run, targets = check_from(worker, "--target", "192.0.2.10:6443")
    assert targets["192.0.2.10"]["failed"] >= 2
    assert run.returncode in (1, 3)
