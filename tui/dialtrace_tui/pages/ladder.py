"""Draws one connection's ladder diagram."""

from dialtrace.report.ends import Row
from dialtrace.report.ladder import Rung, RungKind, elapsed, rungs
from dialtrace.text import printable
from dialtrace_tui.lines import Ink, Line, Span, elide, spread, width_of

_TIME_WIDTH = 10


def ladder(row: Row, client: str, server: str, via: str | None, width: int) -> list[Line]:
    """With NAT, `via` names a third rail, which the arrows cross."""
    inner = max(16, width - _TIME_WIDTH - 2)
    last_leg = inner // 3
    rail, margin = Span("│", Ink.FAINT), Span(" " * _TIME_WIDTH)
    right = [Span(elide(server, last_leg - 1 if via else inner // 2), Ink.STRONG)]
    left = [Span(elide(client, inner // 3 if via else inner // 2), Ink.STRONG)]
    if via:
        room = inner + 2 - last_leg
        left = spread(left, [Span(elide(via, room - width_of(left) - 2), Ink.STRONG)], room - 1)
    lines: list[Line] = [[margin, *spread(left, right, inner + 2)]]
    for rung in rungs(row):
        time = elapsed(rung, row)
        body = _rung(rung, inner, inner - last_leg - 1 if via else None)
        lines.append([Span(f"{time}  ".rjust(_TIME_WIDTH), Ink.FAINT), rail, *body, rail])
    return lines


def _rung(rung: Rung, inner: int, nat_rail: int | None) -> Line:
    """The `inner` cells between the outer rails. A label too long for the first leg covers the NAT rail."""
    text = elide(f" {printable(rung.text)} ", inner - 4)
    nat_rail = nat_rail if nat_rail and len(text) <= nat_rail - 4 else None
    is_note = rung.kind is RungKind.NOTE
    fill = " " if is_note else "─"
    drawn = text.center(nat_rail or inner, fill)
    if nat_rail and is_note:
        return [Span(drawn, Ink(rung.tone)), Span("┊".ljust(inner - nat_rail), Ink.FAINT)]
    if nat_rail:
        drawn += "┼".ljust(inner - nat_rail, fill)
    gap = " " * min(3, (inner - len(text)) // 2 - 1)
    left = {RungKind.BACK: "◀", RungKind.BACK_LOST: "✗" if nat_rail else f"{gap}✗"}.get(rung.kind, "")
    right = {RungKind.OUT: "▶", RungKind.OUT_LOST: f"✗{gap}"}.get(rung.kind, "")
    return [Span(left + drawn[len(left) : inner - len(right)] + right, Ink(rung.tone))]
