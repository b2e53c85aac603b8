import json

import pytest
from click.testing import CliRunner

from dialtrace import pipeline
from dialtrace.cli.main import dialtrace
from dialtrace.cluster.model import Cluster
from dialtrace.report.comparison import compare, exit_code
from dialtrace.report.snapshot import snapshot_of
from tests.rows import at, flow, tick
from tests.scenarios.recordings import PCAPS

PEER = {"server_ip": "192.0.2.21"}
TIMEOUT = {"handshake": "timeout", "end_reason": "client_gave_up", "syn_retries": 3}
REFUSED = {"handshake": "refused", "end_reason": "server_reset"}
ALERT = {"tls": "client_hello", "tls_alert": "handshake_failure", "tls_alert_side": "server"}
SERVED = {"client_bytes": 300, "server_bytes": 7, "protocol": "tls"}


def dials(count, every_nth=1, bad=None, **columns):
    """One every 2 s, of which every nth is `bad`."""
    return [
        flow(start_time=at(2 * n), **columns, **(bad if bad and n % every_nth == every_nth - 1 else {}))
        for n in range(count)
    ]


def changes(before, after):
    snapshots = (
        snapshot_of(pipeline.prepare((one for one in [tick(rows)]), Cluster()), Cluster())
        for rows in (before, after)
    )
    return compare(*snapshots)


FILTERED = dials(14, bad=TIMEOUT) + dials(14, **PEER)
FLAKY = dials(130, 5, TIMEOUT) + dials(130, **PEER)
NO_TLS = dials(14, bad=ALERT, **SERVED) + dials(14, **PEER)


@pytest.mark.parametrize(
    ("before", "after", "statuses", "code"),
    [
        (FILTERED, dials(5), ["fixed"], 0),
        (FILTERED, FILTERED, ["still"], 1),
        (FILTERED, dials(50, **PEER), ["untested"], 3),
        (FILTERED, dials(50, client_ip="192.0.2.99"), ["untested"], 3),
        (FILTERED, dials(5, handshake="unseen"), ["untested"], 3),
        (FILTERED, dials(1), ["untested"], 3),
        (FILTERED, dials(14, bad=REFUSED), ["new", "untested"], 1),
        (FILTERED, dials(3, bad=TIMEOUT) + dials(40)[10:], ["fixed"], 0),
        (dials(14), FILTERED, ["new"], 1),
        (FLAKY, dials(8), ["untested"], 3),
        (FLAKY, dials(140), ["fixed"], 0),
        (NO_TLS, dials(14, client_bytes=0, server_bytes=0), ["untested"], 3),
        (NO_TLS, dials(14, tls="established", **SERVED), ["fixed"], 0),
        (dials(14), dials(14), [], 0),
    ],
    ids=[
        *("it works again", "nothing changed", "only a peer was dialled", "only another client dialled"),
        *("only old connections", "one try", "another fault in its place", "the trace spans the fix"),
        *("it broke", "few tries of a flaky path", "many tries of it", "only health checks"),
        *("TLS works again", "no fault"),
    ],
)
def test_each_fault_gets_the_status_that_the_later_trace_earns(before, after, statuses, code):
    found = changes(before, after)
    assert ([change.status for change in found], exit_code(found)) == (statuses, code)


def test_it_gives_both_counts():
    [change] = changes(FLAKY, dials(140))
    assert change.figures == "26 of 130 failed; now 0 of 140"


def run(*arguments):
    return CliRunner().invoke(dialtrace, ["compare", *map(str, arguments)], catch_exceptions=False)


def test_the_command_gives_text_json_and_markdown():
    capture = PCAPS / "lb-hairpin" / "capture.pcap.gz"
    text, document, markdown = (run(capture, capture, "-o", form) for form in ("text", "json", "markdown"))
    assert text.exit_code == document.exit_code == 1
    assert text.stdout.startswith("NOT FIXED: 1 fault still there.")
    [finding] = json.loads(document.stdout)["findings"]
    assert (finding["id"], finding["status"], len(finding["culprits"])) == ("lb-hairpin", "still", 2)
    assert "| lb-hairpin |" in markdown.stdout and "5 of 13 failed; now 5 of 13" in markdown.stdout


def test_a_fault_in_the_objects_is_fixed_only_if_the_later_objects_say_so():
    broken, mended = (PCAPS / name for name in ("node-ip-is-overlay", "node-ip-is-overlay-healthy"))
    traces = [next(folder.glob("*.pcap*")) for folder in (broken, mended)]
    assert run(*traces, "--cluster", broken / "cluster.yaml").exit_code == 1
    result = run(*traces, "--cluster", broken / "cluster.yaml", "--cluster-after", mended / "cluster.yaml")
    assert result.exit_code == 0, result.stdout


def test_a_log_that_shows_the_fault_ending_does_not_say_that_it_is_still_there():
    pastes = PCAPS.parent / "tests" / "logs" / "pastes"
    result = run(pastes / "rke2-tunnel.txt", pastes / "rke2-tunnel-back.txt", "-o", "json")
    assert [finding["status"] for finding in json.loads(result.stdout)["findings"]] == ["untested"]
