from dataclasses import replace

import pytest
from textual import events

from dialtrace.flows.ports import CONTROL_PLANE
from tests.rows import at, flow, tick
from tests.tui.driving import LARGE, SMALL, Source, on_screen, opened
from tests.tui.incident import IPV6, Incident

INCIDENT = Incident()


def incident(size=SMALL, of=INCIDENT):
    return opened(of.ticks, of.cluster, size, diagnosis=of.diagnosis)


def servers(user):
    return [line.split()[2] for line in user.lines[2:-2] if line[1:2] in ("✓", "✗", "!")]


@on_screen
async def test_the_proof_is_two_keys_away_and_escape_leads_back():
    async with incident() as user:
        await user.press("enter", "enter")
        assert "SYN again, 3 times" in user.text
        await user.press("escape")
        assert "1. On worker-3, run nft list ruleset." in user.text
        await user.press("j", "enter")
        assert "7 of 12 from 14:14:11 to 14:15:11, one every 10 s" in user.words
        await user.press("escape", "escape")
        assert user.selected == "✗ port-filtered"


@on_screen
async def test_the_cursor_moves_by_line_by_screen_and_to_the_ends():
    async with incident() as user:
        for keys, position in (
            ("3", 1),
            (("j", "down", "k"), 2),
            (("pagedown",), 18),
            ("G", 108),
            ("jk", 107),
            ("g", 1),
        ):
            await user.press(*keys)
            assert user.lines[-1].endswith(f" {position}/108")
            assert user.selected


@on_screen
async def test_a_filter_narrows_every_tab_and_escape_clears_it():
    async with incident() as user:
        await user.press("2")
        await user.filter("port:10250 handshake:timeout node:worker-3")
        assert servers(user) == ["worker-3:10250"]
        await user.press("3")
        assert user.lines[-1].endswith("1/7")
        await user.press("escape")
        assert user.lines[-1].endswith("/108")


@on_screen
async def test_a_mistake_in_a_filter_is_explained_in_place_and_can_be_mended():
    async with incident() as user:
        await user.press("2", "/", *"etcd prot:1", "enter")
        assert user.lines[-2:] == [" ✗ There is no field 'prot'. Did you mean port:?", " /etcd prot:1"]
        assert servers(user) == ["master-1:2379"]
        await user.press(*["backspace"] * 5, *"ort:1", "enter")
        assert "No connection here matches etcd port:1" in user.words
        await user.press("/", *" q", "escape")
        assert user.lines[-2] == " /etcd port:1"


@on_screen
async def test_a_pasted_filter_is_applied():
    async with incident() as user:
        await user.press("2", "/")
        user.app.post_message(events.Paste("192.0.2.11:2379\n"))
        await user.press("enter")
        assert servers(user) == ["master-1:2379"]


@on_screen
async def test_failures_only_keeps_a_paths_denominator():
    async with incident() as user:
        await user.press("2", "f")
        assert servers(user) == ["worker-3:10250"]
        assert "12 7 timeout 5" in user.selected
        await user.press("enter")
        assert user.lines[-1].endswith("1/7")


@on_screen
async def test_lists_sort_by_key_and_by_mouse():
    async with incident() as user:
        await user.press("2")
        await user.click("SERVER")
        assert servers(user)[-3:] == ["worker-1:10250", "worker-2:10250", "worker-3:10250"]
        await user.press("r")
        assert (servers(user)[0], "SERVER↓" in user.text) == ("worker-3:10250", True)
        await user.press("s")
        assert "TRIES↓" in user.text


@pytest.mark.parametrize("tab", "23")
@on_screen
async def test_every_column_can_be_sorted_by(tab):
    async with incident(LARGE) as user:
        await user.press(tab)
        heads = set()
        while user.lines[1] not in heads:
            heads.add(user.lines[1])
            await user.press("s")
        assert len(heads) > 10


@on_screen
async def test_names_give_way_to_addresses():
    async with incident() as user:
        await user.press("2", "n")
        assert user.selected.startswith("✗ 192.0.2.10 192.0.2.23:10250")


@on_screen
async def test_the_mouse_selects_opens_scrolls_and_goes_back():
    async with incident() as user:
        await user.click("3 Connections")
        await user.click("NETFILTER_DROP")
        assert "timeout" in user.selected
        await user.click("NETFILTER_DROP")
        assert "SYN again" in user.text
        await user.click("Esc back")
        fifth = user.lines[5]
        user.app.post_message(events.MouseScrollDown(None, 9, 9, 0, 0, 0, False, False, False))
        await user.settle(lambda: user.lines[2][:70] == fifth[:70])


@on_screen
async def test_help_opens_and_closes():
    async with incident() as user:
        await user.press("?")
        assert "copy the Wireshark filter" in user.text
        await user.press("?")
        assert "Who dials whom" in user.text


@on_screen
async def test_the_wireshark_filter_is_copied_and_shown():
    async with incident() as user:
        for keys, wanted in (
            ("c", "tcp.port == 10250 && tcp.flags.syn == 1"),
            ("2c", "ip.addr == 192.0.2.10 && ip.addr == 192.0.2.23 && tcp.port == 10250"),
            ("3c", "ip.addr == 192.0.2.10 && tcp.port == 40108 && ip.addr == 192.0.2.11"),
        ):
            await user.press(*keys)
            assert user.app.clipboard == wanted
            assert wanted in user.words


@on_screen
async def test_full_ipv6_addresses_can_be_read_at_80_columns():
    async with incident(of=Incident(IPV6)) as user:
        assert IPV6.format(23) in user.text
        await user.press("2", "n")
        assert f"[{IPV6.format(23)}]:10250" in user.line_with("Server ")
        assert "7 timeout" in user.selected


@on_screen
async def test_an_idle_trace_says_what_it_watches_and_a_waiting_connect_shows_at_once():
    source = Source()
    async with opened(source, INCIDENT.cluster, live=True) as user:
        await user.receive(source, INCIDENT.live_tick([], number=1, ports=CONTROL_PLANE))
        assert "No connects yet. Watching the control-plane ports (443, 2379," in user.words
        assert "live · master-0" in user.lines[-2]
        assert "Skipped" not in user.text
        waiting = flow(handshake="pending", end_time=None, end_reason="open")
        await user.receive(source, INCIDENT.live_tick([], [waiting], number=2))
        await user.press("3", "enter")
        assert "no answer yet" in user.text
        await user.receive(source, INCIDENT.live_tick([waiting | {"handshake": "refused"}], number=3))
        assert "RST: refused" in user.text


@on_screen
async def test_the_cursor_stays_on_its_row_and_pause_holds_the_view_while_the_trace_goes_on():
    source = Source()

    def newer(number):
        return INCIDENT.live_tick(
            [flow(id=1000 * number + n, start_time=at(200 + number)) for n in range(30)], number=number
        )

    async with opened(source, INCIDENT.cluster, live=True) as user:
        await user.receive(source, INCIDENT.live_tick(INCIDENT.rows, number=1))
        await user.press("3", "j")
        selected = user.selected
        await user.receive(source, newer(2))
        assert user.selected == selected
        assert user.lines[-1].endswith("32/138")
        await user.press("p")
        page = user.lines[:-3]
        await user.receive(source, newer(3))
        assert user.lines[:-3] == page
        assert "PAUSED 30 new" in user.words
        await user.press("p")
        assert (user.selected, user.lines[-1].split()[-1]) == (selected, "62/168")


@on_screen
async def test_a_fault_that_appears_while_the_cursor_is_in_the_map_is_in_sight():
    source = Source()
    async with opened(source, INCIDENT.cluster, live=True) as user:
        await user.receive(source, INCIDENT.live_tick(INCIDENT.rows[:45], number=1))
        await user.press("j")
        await user.receive(source, INCIDENT.live_tick(INCIDENT.rows[45:], number=2))
        await user.settle(lambda: "✗ port-filtered" in user.text)
        assert "FAULT" in user.lines[1]


@on_screen
async def test_a_file_is_not_called_healthy_before_it_has_been_read():
    source = Source()
    async with opened(source) as user:
        await user.receive(source, tick([flow()], progress=0.25, seen=1))
        assert "READING So far:" in user.words
        assert "reading 25%" in user.lines[-2]
        source.send(None)
        await user.settle(lambda: user.feed.snapshot.ended)
        assert "HEALTHY" in user.lines[1]


@on_screen
async def test_an_open_finding_that_the_rules_withdraw_stays_readable_and_says_so():
    async with incident() as user:
        await user.press("enter")
        user.feed.snapshot = replace(user.feed.snapshot, diagnosis=replace(INCIDENT.diagnosis, findings=()))
        await user.settle(lambda: user.app.session.snapshot is user.feed.snapshot)
        assert "The rules no longer report this" in user.words
        assert "7 of 12 connects unanswered" in user.words


@on_screen
async def test_it_says_when_old_rows_have_left_the_view_and_still_counts_them(monkeypatch):
    monkeypatch.setattr("dialtrace_tui.trace.feed.MAX_ROWS_ENDLESS", 80)
    async with opened([tick(flow() for _ in range(1000))]) as user:
        await user.press("2")
        assert "920 old rows left the view (still in the totals)" in user.words
        assert "1,000 connected" in user.words


@pytest.mark.parametrize("size", [SMALL, LARGE])
@on_screen
async def test_markup_and_escape_sequences_show_as_text(size):
    evil = "[red]\x1b[2J\u202e"
    names = dict.fromkeys(
        ("sni", "comm", "pod", "namespace", "node", "drop_reason", "errno", "server_node"), evil
    )
    rows = [
        flow(handshake="timeout", start_time=at(n * 5), end_time=at(n * 5 + 4), **names) for n in range(9)
    ]
    async with opened([tick(rows, node=evil, inputs=(evil,), warnings=(evil,))], size=size) as user:
        for keys in ("1",), ("enter",), ("2",), ("3",), ("enter",):
            await user.press(*keys)
            assert "".join(user.lines).isprintable()
            assert r"[red]\x1b[2J\u202e" in "".join(user.lines[1:-2])


@pytest.mark.parametrize("size", [(10, 3), (40, 12)])
@on_screen
async def test_every_page_survives_a_tiny_terminal_and_recovers(size):
    async with incident(size) as user:
        for keys in ("enter", "enter", "G"), ("1", "j", "enter"), ("2", "G"), ("3", "c"), ("?",), ("1", "g"):
            await user.press(*keys)
        await user.pilot.resize_terminal(*SMALL)
        await user.settle(lambda: "✗ 7/12" in user.text)


@on_screen
async def test_an_ascii_locale_gets_only_ascii(monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "ANSI_X3.4-1968")
    async with incident() as user:
        assert "X 7/12" in user.text
        for keys in ("1",), ("enter",), ("enter",), ("2",), ("3", "j", "j", "enter"):
            await user.press(*keys)
            assert user.text.isascii()
            assert "?" not in "".join(user.lines[:-1])


@on_screen
async def test_without_colour_the_cursor_and_the_fault_still_show(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with incident() as user:
        await user.press("2", "j")
        styles = [segment.style for strip in user.strips for segment in strip if segment.style]
        assert all(style.color.is_default and style.bgcolor.is_default for style in styles)
        assert user.selected.startswith("✓ master-0 master-1:2379")
        assert "✗ master-0 worker-3:10250" in user.words


@on_screen
async def test_clearing_a_filter_lays_nothing_out_again():
    async with incident() as user:
        await user.press("3")
        whole = user.app.session.cursor.content
        await user.press("/")
        for letter in "worker-3 10250":
            await user.press(letter)
        await user.press("enter", "escape")
        assert user.app.session.cursor.content is whole
