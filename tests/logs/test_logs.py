"""Lines to rows, and long logs."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialtrace.errors import DialtraceError
from dialtrace.logs import lines, phrases
from dialtrace.rules.logged import logbook
from tests.logs.reading import chatter, context_of, diagnosis_of, faults, klog, lease_failure, rows_of, saved
from tests.logs.test_pastes import OWN

ERROR = "dial tcp [2001:db8:0::A]:6443: i/o timeout"
MOMENT = datetime(2025, 5, 14, 10, 0, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("line", "node", "program"),
    [
        (
            f"2025-05-14T12:00:07+0200 n1 kubenswrapper[7]: E0514 12:00:07.000000 7 a.go:1] {ERROR}",
            "n1",
            "kubelet",
        ),
        (f"Wed 2025-05-14 10:00:07 UTC n1 k3s[7]: {ERROR}", "n1", "k3s"),
        (
            f"2025-05-14T10:00:07.000000000Z stderr F E0514 10:00:07.000000       1 a.go:1] {ERROR}",
            None,
            None,
        ),
        (f"2025-05-14T10:00:07Z {ERROR}", None, None),
        (f'time="2025-05-14T10:00:07Z" level=error msg="no" error="{ERROR}"', None, None),
        (json.dumps({"level": "warn", "ts": MOMENT.timestamp(), "error": ERROR}), None, None),
        (json.dumps({"error": ERROR, "time": "2025-05-14T10:00:07Z"}), None, None),
    ],
)
def test_each_framing_gives_the_time_and_the_speaker(tmp_path, line, node, program):
    [row] = rows_of(saved(tmp_path, f"\n{line}\n"))
    assert (row["server_ip"], row["server_port"], row["handshake"]) == ("2001:db8::a", 6443, "timeout")
    assert (row["start_time"], row["time_assumed"], row["origin_line"]) == (MOMENT, False, 2)
    assert (row["client_node"], row["comm"], row["client_ip"]) == (node, program, None)


def test_a_time_with_no_year_is_marked_and_runs_on_over_new_year(tmp_path):
    text = f"déc. 31 23:59:59 n1 k3s[7]: {ERROR}\njanv. 01 00:00:04 n1 k3s[7]: {ERROR}\n"
    first, second = rows_of(saved(tmp_path, text))
    assert (second["start_time"] - first["start_time"]).total_seconds() == 5
    assert first["time_assumed"]


def test_one_failure_that_several_lines_log_is_one_row(tmp_path):
    assert len(rows_of(saved(tmp_path, lease_failure(1) * 6 + lease_failure(3)))) == 2


def test_a_password_in_a_proxys_address_is_not_kept():
    assert [remark.value for remark in context_of(OWN / "proxy-forbids.txt").remarks] == [
        "198.51.100.80:3128"
    ]


def test_evidence_cites_the_file_and_its_lines(tmp_path):
    path = saved(tmp_path, "It is down:\n" + lease_failure(1) + chatter(2) + lease_failure(50))
    [finding] = diagnosis_of(path).findings
    assert (finding.evidence[0].origin, finding.evidence[0].lines) == (str(path), (2, 4))
    assert finding.confidence == "inferred"


def test_text_with_nothing_in_it_says_what_was_looked_for(tmp_path):
    diagnosis = diagnosis_of(saved(tmp_path, "The cluster is broken. I think port 6443 is refused.\n"))
    assert diagnosis.verdict == "inconclusive"
    assert "Looked for dial" in diagnosis.headline


@pytest.mark.parametrize(
    ("failing", "until", "found"),
    [(range(10, 25, 3), 26, []), (range(10, 100, 7), 101, ["fault"]), (range(10, 100, 7), 900, ["note"])],
    ids=["a restart", "an outage", "an outage that stopped"],
)
def test_a_whole_log_must_show_trouble_that_lasts(tmp_path, failing, until, found):
    text = "".join(lease_failure(second) if second in failing else chatter(second) for second in range(until))
    diagnosis = diagnosis_of(saved(tmp_path, text))
    assert [finding.severity for finding in diagnosis.findings] == found
    assert diagnosis.verdict != "healthy"


def mixed_log():
    servers = ("192.0.2.10:6443", "[fd00::10:11:12]:6443", "[fd00::10:11:13]:6443")
    for second in range(0, 600, 2):
        yield chatter(second)
        yield lease_failure(second, server=servers[second % 3]) * 2
        if second % 50 == 0:
            yield klog(second + 1, '"Unhandled Error" err=<') + f"\t{ERROR}\n"
            yield (
                f"2026-05-14T10:00:00.{second}Z stderr P dial tcp 192.0.2.9:23\n2026-05-14T10:00:00Z "
                f"stderr F 79: i/o timeout\n"
            )


def test_the_bulk_filter_gives_the_rows_that_reading_each_line_does(tmp_path, monkeypatch):
    path = saved(tmp_path, "2026-05-14T09:00:00Z started\n" + "".join(mixed_log()))
    closely = rows_of(path)
    monkeypatch.setattr(lines, "PASTE_CHARS", 100)
    assert rows_of(path) == closely
    assert len(closely) > 300


def test_tables_after_a_long_log_are_still_read(tmp_path):
    text = chatter(1) * 5000 + (OWN / "described-node.txt").read_text() + chatter(2) * 50
    assert faults(diagnosis_of(saved(tmp_path, text))) == [("node-ip-is-overlay", ["10.244.7.0"])]


def test_the_rules_keep_a_bounded_number_of_entries_and_the_true_count(tmp_path, monkeypatch):
    monkeypatch.setattr(logbook, "MOST_ENTRIES", 20)
    [finding] = diagnosis_of(saved(tmp_path, "".join(map(lease_failure, range(3000))))).findings
    assert (finding.id, finding.failed, finding.evidence[0].lines[-1]) == ("listener-down", 3000, 3000)


def test_a_line_past_the_limit_is_refused_by_its_number(tmp_path):
    with pytest.raises(DialtraceError, match="line 3: the line is over 4 MiB"):
        rows_of(saved(tmp_path, "a\nb\n" + "x" * (5 << 20)))


WORDS = [
    *phrases.ANCHORS,
    "dial tcp ",
    "192.0.2.1",
    "[::1]",
    ":6443",
    ":99999",
    ": ",
    'Get "https://',
    '"',
    "\n",
    "\n$ kubectl logs ",
    "\nNAME ",
    "i/o timeout",
    "E1399 99:99:99.1 1 a.go:1] ",
    "2025-13-41T00:00:00Z ",
    "inet ",
    "/999 scope global ",
    "\n{\n",
    "\napiVersion: v1\n",
    " on ",
    "x",
]


@settings(max_examples=30, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=40))
def test_no_jumble_of_these_words_breaks_the_reader(tmp_path_factory, words):
    assert diagnosis_of(saved(tmp_path_factory.getbasetemp(), "x" + "".join(words))).verdict != "healthy"
