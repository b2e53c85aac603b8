"""Advice can be followed."""

import shlex
import subprocess

import pytest

from dialtrace.cluster.model import Cluster, Node, Pod, Vip
from dialtrace.rules import evidence
from dialtrace.rules.advice import CAPTURE_FILTER, tcpdump
from tests.lab.tools import REPOSITORY
from tests.rules.small_cluster import API_SERVICE, CLUSTER, MASTER, SHOP_POD, TO_KUBELET, WORKER
from tests.rules.stories import OTHER_CLIENT, VIP, diagnose, every, refused, timed_out, worked

HOSTILE = "m;echo X"


def steps(diagnosis):
    return " ".join(diagnosis.findings[0].next_steps)


def test_both_ends_are_named_in_a_command():
    assert "kubectl dialtrace master-0 worker-0" in steps(
        diagnose(every(5, timed_out, **TO_KUBELET), cluster=CLUSTER)
    )


def test_nobody_is_told_to_capture_on_one_node_twice():
    told = steps(diagnose(every(5, timed_out, client_ip=SHOP_POD, **TO_KUBELET), cluster=CLUSTER))
    assert "Both ends are on worker-0" in told and "worker-0 and worker-0" not in told


def test_nobody_is_told_to_capture_on_a_cluster_ip():
    rows = every(5, timed_out, client_ip=SHOP_POD, server_ip=API_SERVICE, server_port=443)
    told = steps(diagnose(rows, cluster=CLUSTER))
    assert "kubectl dialtrace worker-0 master-0 master-1" in told and f"on {API_SERVICE}" not in told


def test_names_are_quoted_for_the_shell():
    node = diagnose(cluster=Cluster(nodes=(Node(HOSTILE, (VIP,)),), vips=(Vip(VIP, None, "--vip"),)))
    assert shlex.split(node.findings[0].next_steps[-1].partition(": ")[2])[3] == HOSTILE
    tries = [refused(second, client_ip=SHOP_POD) for second in (0, 1, 3, 7)]
    cluster = Cluster(pods=(Pod(HOSTILE, HOSTILE, ips=(SHOP_POD,)),))
    quitter = diagnose(tries, every(5, worked, 20, 200, client_ip=OTHER_CLIENT), cluster=cluster)
    assert f"kubectl -n '{HOSTILE}' delete pod '{HOSTILE}'" in steps(quitter)


@pytest.mark.parametrize("location", ["forward-path", "return-path"])
def test_a_path_is_blamed_where_the_connects_died_between_the_hosts(location):
    (finding,) = diagnose(every(5, timed_out, location=location, **TO_KUBELET), cluster=CLUSTER).findings
    assert (
        finding.summary.startswith("The path between")
        and MASTER in finding.summary
        and WORKER in finding.summary
    )


def many_kubelets(count):
    return [
        row for n in range(count) for row in every(20, timed_out, server_ip=f"10.1.0.{n}", server_port=10250)
    ]


def test_a_display_filter_covers_every_culprit_or_says_that_it_does_not(monkeypatch):
    (finding,) = diagnose(many_kubelets(30)).findings
    listed = finding.display_filter.partition("{")[2].partition("}")[0].split(", ")
    assert sorted(listed) == sorted(culprit.address for culprit in finding.culprits)
    monkeypatch.setattr(evidence, "MOST_IN_FILTER", 20)
    assert (
        diagnose(many_kubelets(30)).findings[0].evidence[-1].text
        == "The display filter leaves out 10 culprits."
    )


@pytest.mark.live
def test_wireshark_takes_a_filter_that_lists_many_culprits():
    capture = REPOSITORY / "pcaps/listener-down/capture.pcap.gz"
    command = ["tshark", "-r", capture, "-Y", diagnose(many_kubelets(30)).findings[0].display_filter]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_manual_suggests_the_one_capture_filter():
    pages = [REPOSITORY / "README.md", *(REPOSITORY / "docs").rglob("*.md")]
    lines = [line for page in pages for line in page.read_text().replace("\\\n", " ").splitlines()]
    filtered = [
        line
        for line in lines
        if "tcpdump " in line and " -w " in line and " or " in line.partition(" -w ")[2].partition("`")[0]
    ]
    assert filtered and all(CAPTURE_FILTER in line for line in filtered), filtered
    assert shlex.split(tcpdump())[-1] == CAPTURE_FILTER
