"""A real tcpdump, kernel and NAT, read from a pipe while they run."""

import subprocess
import threading
from contextlib import closing

import pytest

from dialtrace.capture.replay import replay_captures


@pytest.mark.live
@pytest.mark.parametrize("link_type", ["LINUX_SLL", "LINUX_SLL2"])
def test_a_pods_connect_through_nat_is_one_row_while_tcpdump_still_runs(lab, link_type):
    node, master = lab.host("worker-0", "192.0.2.10/24"), lab.host("master-0", "192.0.2.20/24")
    pod = node.pod("client", "10.128.0.7/24")
    node.route("10.96.0.0/16", via=master.address)
    node.nat(f"ip daddr 10.96.0.1 tcp dport 443 dnat ip to {master.address}:6443", hook="prerouting")
    node.nat("ip saddr 10.128.0.0/24 masquerade", hook="postrouting")
    master.serve(6443, tls=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = ["-i", "any", "-y", link_type, "-s", "96", "--immediate-mode", "-U", "-w", "-"]
    tcpdump = node.spawn("tcpdump", *options, **pipes)
    assert any(b"listening on" in line for line in tcpdump.stderr)

    deadline = threading.Timer(20, (stop := threading.Event()).set)
    deadline.start()
    with closing(replay_captures([f"/dev/fd/{tcpdump.stdout.fileno()}"], stop=stop)) as ticks:
        assert pod.request("10.96.0.1", 443, tls=True) == "ok"
        (row,) = next(tick.final for tick in ticks if tick.final.num_rows).to_pylist()
    deadline.cancel()

    assert tcpdump.poll() is None and not stop.is_set()
    ends = [row[name] for name in ("client_ip", "server_ip", "snat_ip", "backend_ip", "backend_port")]
    assert ends == ["10.128.0.7", "10.96.0.1", node.address, master.address, 6443]
    assert (row["direction"], row["tls"], row["syn_retries"]) == ("forwarded", "established", 0)
