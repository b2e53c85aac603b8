from dialtrace.cluster.model import Cluster
from dialtrace.rules import diagnoser
from dialtrace.rules.diagnoser import RULE_IDS, Diagnoser
from tests.lab.tools import REPOSITORY
from tests.rows import at, flow, tick
from tests.rules.stories import LIVE, PEER, SERVER, diagnose, every, faults, older, refused, timed_out, worked


def skipped(diagnosis):
    return {entry.id: entry.needs for entry in diagnosis.skipped}


def test_with_nothing_to_judge_the_verdict_is_inconclusive():
    diagnosis = diagnose()
    assert diagnosis.verdict == "inconclusive"
    assert set(skipped(diagnosis)) == set(RULE_IDS)


def test_one_failure_and_no_success_is_not_healthy():
    assert diagnose(refused(0)).verdict == "inconclusive"


def test_skipped_says_what_each_check_needs():
    capture, live = skipped(diagnose(every(1, worked))), skipped(diagnose(every(1, worked), **LIVE))
    assert capture["node-ip-is-vip"] == "--cluster with Node objects"
    assert capture["conntrack-full"] == "a live trace"
    assert live["duplicate-vip"] == "a packet capture"
    assert "conntrack-full" not in live
    assert "port-filtered" not in capture | live


def test_unrelated_faults_are_reported_apart():
    diagnosis = diagnose(every(3, refused), every(3, timed_out, server_ip=PEER, server_port=10250))
    assert faults(diagnosis) == [("listener-down", SERVER), ("port-filtered", PEER)]


def test_losses_are_in_the_verdict():
    diagnosis = diagnose(every(1, worked), lost={"ring buffer full": 12})
    assert diagnosis.incomplete == ("ring buffer full: 12",)
    assert diagnosis.headline.endswith("the data is incomplete.")


def test_a_running_trace_finds_connects_that_are_still_waiting_and_clears_when_they_work():
    running = Diagnoser(Cluster())
    waiting = {"handshake": "pending", "end_reason": "open", "end_time": None, "syn_retries": 4}
    running.add(
        tick([], [flow(start_time=at(n), last_activity=at(n + 7), **waiting) for n in range(3)], **LIVE)
    )
    assert faults(running.diagnosis()) == [("port-filtered", SERVER)]
    running.add(tick([worked(n, syn_retries=5) for n in range(3)], **LIVE))
    assert running.diagnosis().verdict == "healthy"


def test_batching_changes_nothing(monkeypatch):
    monkeypatch.setattr(diagnoser, "ROWS_AT_ONCE", 16)
    rows = [(timed_out if n % 7 == 3 else worked)(n) for n in range(100)]
    results = []
    for size in (1, 9, 100):
        running = Diagnoser(Cluster())
        for start in range(0, 100, size):
            running.add(tick(rows[start : start + size], start_us=at(0), clock_us=at(110)))
        results.append(running.diagnosis())
    assert results[0] == results[1] == results[2]
    assert faults(results[0]) == [("intermittent-timeouts", SERVER)]


def test_a_flood_is_bounded_and_what_is_forgotten_is_counted(monkeypatch):
    monkeypatch.setattr(diagnoser, "ROWS_AT_ONCE", 50)
    monkeypatch.setattr(diagnoser, "MOST_ROLLUPS", 40)
    diagnosis = diagnose([timed_out(n, client_ip=f"10.0.0.{n}") for n in range(220)])
    assert diagnosis.connections == 220
    assert diagnosis.incomplete == (f"{diagnoser.FORGOTTEN}: 180",)
    assert faults(diagnosis) == [("port-filtered", SERVER)]


def test_every_rule_has_a_page_in_the_manual():
    assert {page.stem for page in (REPOSITORY / "docs" / "faults").glob("*.md")} - {"README"} == set(RULE_IDS)


def test_a_glimpse_of_an_older_connection_is_not_enough_to_call_healthy():
    assert diagnose(older(0)).verdict == "inconclusive"
