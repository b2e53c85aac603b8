"""The probes and tcpdump, watching the same traffic, give the same table."""

import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from dialtrace.capture.replay import replay_captures
from tests.probes.tracing import Trace, pick

ENDS = ("client_ip", "client_port", "server_ip", "server_port")
AGREED = ("handshake", "syn_retries", "isn", "client_bytes", "server_bytes", "icmp_error", "community_id")


@pytest.mark.live
def test_live_and_replay_agree_on_every_connection(lab, worker, master):
    master.serve(6443, tls=True)
    master.serve(2379)
    master.filter(
        "tcp dport 10250 drop",
        "tcp dport 8091 drop",
        "tcp dport 2380 reject with icmpx admin-prohibited",
        "meta nfproto ipv4 tcp dport 2379 tcp flags syn numgen inc mod 2 == 0 drop",
    )
    deadlines_s = {6443: 5, 2379: 5, 2380: 5, 9345: 5, 10250: 1.4, 8091: 0.3}
    dials = [(address, port) for address in master.addresses for port in deadlines_s]

    def dial(address, port):
        return worker.request(address, port, tls=port == 6443, timeout_s=deadlines_s[port])

    capture = lab.directory / "worker.pcap"
    with Trace(worker) as trace, worker.capture(capture), ThreadPoolExecutor(len(dials)) as pool:
        list(pool.map(dial, *zip(*dials, strict=True)))
        time.sleep(2.2)  # a capture shows that a client gave up only once its next SYN is overdue
        dial(master.address, 9345)
    replayed = pa.concat_tables(tick.final for tick in replay_captures([str(capture)])).to_pylist()

    def by_ends(rows):
        return {pick(row, *ENDS): pick(row, *AGREED) for row in rows}

    assert len(trace.rows) == len(replayed) == len(dials) + 1
    assert by_ends(trace.rows) == by_ends(replayed)
    assert {row["handshake"] for row in replayed} == {
        "connected",
        "refused",
        "unreachable",
        "timeout",
        "abandoned",
    }
