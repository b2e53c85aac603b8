"""Flags that several commands share."""

from __future__ import annotations

import datetime
import functools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from dialtrace.flows.ports import CONTROL_PLANE

Command = Callable[..., Any]

_UNITS_S = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_PART = r"(\d{1,9}(?:\.\d+)?|\.\d+) ?(ms|s|m|h|d)"
_LAST_PORT = 65535


def _seconds(text: str) -> float | None:
    text = text.strip().lower()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        return None
    return sum(float(number) * _UNITS_S[unit] for number, unit in re.findall(_PART, text))


def _duration(text: str) -> float:
    if not (seconds := _seconds(str(text))):
        raise ValueError(f"{text!r} is not a duration above zero. Write it as 500ms, 30s, 5m or 1h30m.")
    return seconds


def _ports(text: str) -> frozenset[int]:
    ports: set[int] = set()
    for part in text.replace(",", " ").split() or [text]:
        match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 0 < first <= last <= _LAST_PORT:
            raise ValueError(f"{part!r} is not a port from 1 to 65535. Write them as 6443,10250,2379-2380.")
        ports.update(range(first, last + 1))
    return frozenset(ports)


def _time(text: str) -> int | datetime.time:
    if text[-1:].isalpha() and (ago_s := _seconds(text)) is not None:
        return max(0, round((time.time() - ago_s) * 1e6))
    plain = text.strip().removesuffix("UTC").strip()
    try:
        if of_day := re.match(r"(\d\d?):", plain):
            return datetime.time.fromisoformat("0" * (2 - len(of_day[1])) + plain)
        when = datetime.datetime.fromisoformat(plain)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time. Write it as 02:30 or 2026-03-01T02:30:00Z (UTC unless it says), "
            "or as 2h for ago."
        ) from None
    return max(0, round(when.replace(tzinfo=when.tzinfo or datetime.UTC).timestamp() * 1e6))


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = _Parsed("duration", _duration)
PORTS = _Parsed("ports", _ports)
TIME = _Parsed("time", _time)


def _with(options: list[Callable[[Command], Command]], command: Command) -> Command:
    return functools.reduce(lambda built, option: option(built), reversed(options), command)


def context_options(command: Command) -> Command:
    """Adds the cluster context flags, passed as `context`."""

    @functools.wraps(command)
    def gathered(**flags: Any) -> Any:
        from dialtrace.cluster.options import ContextOptions

        names = ("cluster", "kubeconfig", "addresses", "node", "vips", "server_count")
        context = ContextOptions(**{name: flags.pop(name) for name in names})
        return command(context=context, **flags)

    return _with(
        [
            click.option(
                "--cluster",
                metavar="FILE|DIR",
                multiple=True,
                help="Objects from `kubectl get -o yaml` or json, or a must-gather. Repeatable.",
            ),
            click.option("--kubeconfig", metavar="FILE", help="Read the objects from this API server."),
            click.option("--addresses", metavar="FILE", help="The output of `ip addr` on the traced host."),
            click.option("--node", metavar="NAME", help="Where the trace is taken."),
            click.option("--vip", "vips", metavar="ADDRESS", multiple=True, help="A VIP. Repeatable."),
            click.option(
                "--server-count",
                metavar="N",
                type=click.IntRange(min=1),
                help="How many konnectivity servers there are.",
            ),
        ],
        gathered,
    )


def live_options(command: Command) -> Command:
    """Adds the flags that say what to trace, passed as `live`."""

    @functools.wraps(command)
    def gathered(
        netns: tuple[str, ...],
        ports: frozenset[int] | None,
        all_ports: bool,
        duration: float | None,
        loader: str,
        no_payload: bool,
        all_lookups: bool,
        **flags: Any,
    ) -> Any:
        from dialtrace.probes.options import LiveOptions

        if ports and all_ports:
            raise click.UsageError("give --ports or --all-ports, not both.")
        if no_payload and all_lookups:
            raise click.UsageError("--no-payload reads no lookups, so it cannot go with --all-lookups.")
        traced = None if all_ports else ports or CONTROL_PLANE
        return command(
            live=LiveOptions(
                netns=netns,
                ports=traced,
                duration_s=duration,
                loader=loader,
                payload=not no_payload,
                all_lookups=all_lookups,
            ),
            **flags,
        )

    return _with(
        [
            click.option(
                "--netns",
                metavar="NAME|PATH",
                multiple=True,
                help="Trace only this network namespace. Repeatable. Default: all.",
            ),
            click.option(
                "--ports",
                type=PORTS,
                help=f"Such as 6443,10250. Default: {', '.join(map(str, sorted(CONTROL_PLANE)))}, and "
                "what the context adds: webhooks, aggregated APIs, a hosted control plane's NodePorts.",
            ),
            click.option("--all-ports", is_flag=True, help="Trace every TCP port."),
            click.option(
                "--no-payload",
                is_flag=True,
                help="Read no packet's contents: no lookups, TLS, proxies or unanswered requests.",
            ),
            click.option(
                "--all-lookups",
                is_flag=True,
                help="Keep the lookups of every name. Default: the API's names.",
            ),
            click.option("--duration", type=DURATION, help="Stop after this long, such as 30s."),
            click.option(
                "--loader",
                type=click.Choice(["auto", "libbpf", "bcc"]),
                default="auto",
                help="Default: libbpf, or bcc where the kernel has no BTF.",
            ),
        ],
        gathered,
    )


@dataclass(frozen=True)
class Wanted:
    """--ports, --since and --until as typed. A time of day has no date until the inputs are known."""

    ports: frozenset[int] | None = None
    since: int | datetime.time | None = None
    until: int | datetime.time | None = None


def selection_options(command: Command) -> Command:
    """Adds --ports, --since and --until, passed as `wanted`."""

    @functools.wraps(command)
    def gathered(**flags: Any) -> Any:
        wanted = Wanted(*map(flags.pop, ("ports", "since", "until")))
        if isinstance(wanted.since, int) and isinstance(wanted.until, int) and wanted.since > wanted.until:
            raise click.UsageError("--since is later than --until.")
        return command(wanted=wanted, **flags)

    return _with(
        [
            click.option("--ports", type=PORTS, help="Only these, such as 6443,10250. Default: all."),
            click.option(
                "--since",
                type=TIME,
                help="From this UTC time (02:00 is the trace's latest), or this long ago (2h).",
            ),
            click.option("--until", type=TIME, help="Up to this UTC time, or this long ago."),
        ],
        gathered,
    )


def output_options(command: Command) -> Command:
    """Adds -o and -w, passed as `output` and `write`."""
    return _with(
        [
            click.option(
                "-o",
                "--output",
                type=click.Choice(["tui", "table", "json", "none"]),
                help="Default: tui on a terminal, else table. json is one row a line.",
            ),
            click.option(
                "-w",
                "--write",
                metavar="OUT.parquet",
                type=click.Path(path_type=Path, readable=False),
                help="Also save the rows as Parquet.",
            ),
        ],
        command,
    )


diagnosis_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "markdown", "html"]),
    default="text",
    help="Default: text.",
)
