from dataclasses import replace

from dialtrace.rules import diagnosis as rules
from tests.rows import at
from tests.tui.driving import on_screen, opened
from tests.tui.incident import Incident

TRACE = Incident()
[FINDING] = TRACE.diagnosis.findings
SPELL = rules.Incident(
    "port-filtered", "The kubelet did not answer", at(51), at(81), FINDING.culprits, paths=FINDING.paths
)
MORNING_AFTER = rules.Diagnosis(rules.Verdict.HEALTHY, "It is over.", incidents=(SPELL,))


def trace(diagnosis=MORNING_AFTER):
    return opened(TRACE.ticks, TRACE.cluster, diagnosis=diagnosis)


@on_screen
async def test_enter_on_an_incident_narrows_every_page_to_it_until_esc():
    async with trace() as user:
        assert user.selected == "! port-filtered 09-21 14:14:11 30 s worker-3 (192.0.2.23)"
        await user.press("enter")
        assert "The kubelet did not answer" in user.words
        assert "only port-filtered · 14:14:08 to 14:14:44" in user.words
        await user.press("3")
        assert (user.text.count("timeout"), user.text.count("connected")) == (4, 0)
        await user.press("escape")
        assert user.lines[-1].endswith("/108")


@on_screen
async def test_the_timeline_zooms_and_pans_within_the_trace():
    async with trace() as user:
        await user.press("+")
        assert "14:13:49 to 14:14:49 (60 s)" in user.words
        await user.press(">", ">", ">", "G")
        assert "14:14:19 to 14:15:19" in user.words
        assert user.line_with("more: press 2").rstrip("▕ ").endswith("14:15:19")
        await user.press("2")
        assert "worker-3:10250 6 6 timeout" in user.words
        await user.press("-")
        assert "worker-3:10250 12 7 timeout" in user.words


@on_screen
async def test_of_many_incidents_the_latest_are_shown_and_the_rest_are_a_key_away():
    many = tuple(replace(SPELL, start_us=at(second), end_us=at(second + 1)) for second in range(12))
    async with trace(replace(MORNING_AFTER, incidents=many)) as user:
        assert user.selected == "▸ 8 earlier ones"
        await user.press("enter")
        assert user.text.count("! port-filtered") == 12


@on_screen
async def test_x_opens_the_manual_at_the_fault_in_view():
    async with trace(TRACE.diagnosis) as user:
        await user.press("x")
        assert "explain port-filtered" in user.lines[0]
        assert user.line_with("Sign ─")


@on_screen
async def test_unexplained_trouble_is_shown_and_opens_its_connections():
    trouble = rules.Unexplained("7 connects failed oddly", paths=FINDING.paths)
    unsure = rules.Diagnosis(
        rules.Verdict.INCONCLUSIVE, "Hm.", unexplained=(trouble,), next_steps=("kubectl dialtrace master-0",)
    )
    async with trace(unsure) as user:
        assert "? unexplained 7 connects failed oddly" in user.words
        assert "kubectl dialtrace master-0" in user.words
        await user.press("enter")
        assert "7 timeout · 5 connected" in user.words
        await user.press("2")
        assert "4 Lookups INCONCLUSIVE" in user.words
