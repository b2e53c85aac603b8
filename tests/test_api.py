import pyarrow as pa
import pyarrow.compute as pc
import pytest

import dialtrace
from tests.scenarios.recordings import PCAPS, Recording

INCIDENT = Recording(PCAPS / "port-filtered")


def test_three_lines_replay_and_diagnose():
    flows = dialtrace.replay(INCIDENT.captures[0])
    diagnosis = dialtrace.diagnose(flows, cluster=INCIDENT.folder / "cluster.yaml")
    assert isinstance(flows, pa.Table)
    assert isinstance(diagnosis, dialtrace.Diagnosis)
    assert (diagnosis.verdict, diagnosis.findings[0].id) == ("fault", "port-filtered")
    assert [culprit.address for culprit in diagnosis.findings[0].culprits] == INCIDENT.truth["culprits"]


def test_a_file_and_its_table_get_the_same_diagnosis():
    assert dialtrace.diagnose(dialtrace.replay(*INCIDENT.captures)) == dialtrace.diagnose(*INCIDENT.captures)


def test_a_filtered_table_can_be_diagnosed():
    flows = dialtrace.replay(*INCIDENT.captures)
    assert dialtrace.diagnose(flows.filter(pc.field("handshake") == "connected")).verdict == "healthy"


def test_bad_input_raises_the_one_error(tmp_path):
    with pytest.raises(dialtrace.DialtraceError, match=r"missing\.pcap"):
        dialtrace.replay(tmp_path / "missing.pcap")
    with pytest.raises(dialtrace.DialtraceError, match="metadata"):
        dialtrace.diagnose(pa.table({"client_ip": ["192.0.2.1"]}))


def test_a_capture_that_is_cut_off_warns(tmp_path):
    whole, cut = INCIDENT.captures[0].read_bytes(), tmp_path / "cut"
    cut.write_bytes(whole[: len(whole) // 2])
    with pytest.warns(UserWarning, match="cut"):
        assert dialtrace.replay(cut).num_rows
