"""All four locations on real traffic: captured, traced live, and as those traces were saved."""

import gzip
import struct

import pytest

from dialtrace import inputs, pipeline
from dialtrace.cluster.model import Cluster
from dialtrace.flows.schema import Location
from tests.fleet.both_ends import BLOCKED, FAILURES, OPEN, SERVER, recorded, trace_both_ends
from tests.fleet.traces import offsets_s, read
from tests.scenarios.recordings import PCAPS

every_location = pytest.mark.parametrize("location", Location)


def only_fault(*arguments):
    diagnosis = pipeline.diagnose(inputs.resolve([str(each) for each in arguments]), Cluster())
    (fault,) = (finding for finding in diagnosis.findings if finding.severity == "fault")
    return fault


def assert_located(directory, location):
    rows, info = read(directory)
    reason = "NETFILTER_DROP" if location.endswith("node") else None
    failed = [row for row in rows if row["server_port"] == BLOCKED]
    assert [(row["node"], row["handshake"], row["location"], row["drop_reason"]) for row in failed] == [
        ("worker-0", "timeout", location, reason)
    ] * FAILURES
    assert [len(row["sightings"]) for row in rows if row["server_port"] == OPEN] == [2, 2]
    assert offsets_s(info) == pytest.approx({"master-0": 0, "worker-0": 0}, abs=0.05)
    fault = only_fault(directory)
    assert (fault.id, fault.location, fault.culprits[0].address) == ("port-filtered", location, SERVER)


@pytest.mark.live
@every_location
def test_live_traces_from_both_ends_say_where_a_connect_died(lab, tmp_path, location):
    trace_both_ends(lab, location, tmp_path)
    assert_located(tmp_path, location)


@every_location
def test_saved_live_traces_say_the_same(location):
    assert_located(recorded(location), location)


@every_location
def test_the_clients_live_trace_alone_knows_only_its_own_drops(location):
    alone = only_fault(recorded(location) / "worker-0.parquet").location
    assert alone == (location if location is Location.CLIENT_NODE else None)


def records_of(path):
    content, offset = gzip.decompress(path.read_bytes()), 24
    records = []
    while offset < len(content):
        seconds, _, length = struct.unpack_from("<III", content, offset)
        records.append((seconds, content[offset + 4 : offset + 16 + length]))
        offset += 16 + length
    return content[:24], records


def both_captures(location, tmp_path, *, ahead_s=0, keep_s=None):
    """With the server's clock moved, or its capture stopped early."""
    folder = PCAPS / f"location-{location}"
    header, records = records_of(folder / "master-0.pcap.gz")
    kept = [(second, rest) for second, rest in records if keep_s is None or second < records[0][0] + keep_s]
    server = tmp_path / "master-0.pcap"
    server.write_bytes(header + b"".join(struct.pack("<I", second + ahead_s) + rest for second, rest in kept))
    return f"worker-0={folder}/worker-0.pcap.gz", f"master-0={server}"


@every_location
@pytest.mark.parametrize("ahead_s", [0, 420, -3600])
def test_captures_from_both_ends_say_where_whatever_their_clocks(tmp_path, location, ahead_s):
    arguments = both_captures(location, tmp_path, ahead_s=ahead_s)
    assert only_fault(*arguments).location == location
    offsets = offsets_s(read(*arguments)[1])
    assert offsets["master-0"] - offsets["worker-0"] == pytest.approx(ahead_s, abs=0.01)


@every_location
def test_a_server_capture_that_stopped_early_gives_no_location_and_says_where_to_capture(tmp_path, location):
    fault = only_fault(*both_captures(location, tmp_path, keep_s=2))
    assert fault.location is None
    assert any("tcpdump" in step or "dialtrace live" in step for step in fault.next_steps)
