"""Each target's result in `dialtrace check`."""

import json
import statistics
import textwrap
from collections.abc import Sequence

from dialtrace.check.tally import TargetTally
from dialtrace.cluster.names import Names, role_title
from dialtrace.flows.checked import CheckStage
from dialtrace.report.diagnosis import as_json, as_markdown, as_text
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.text import counted, duration, endpoint, moment, printable

_DAY_US = 86_400_000_000


def _result(tally: TargetTally) -> str:
    return "failed" if tally.failed else "ok" if tally.worked else "untried"


def _stages(tally: TargetTally) -> list[CheckStage]:
    """Those that a try goes through."""
    target = tally.target
    applies = (target.is_name or target.name, not target.is_name, target.speaks_tls, target.health_path)
    return (
        [CheckStage.RESOLVE]
        if target.is_name
        else [s for s, on in zip(CheckStage, applies, strict=True) if on]
    )


def _connect_us(tally: TargetTally) -> int | None:
    return statistics.median_low(tally.connect_us) if tally.connect_us else None


def _records(tallies: Sequence[TargetTally], names: Names) -> list[dict[str, object]]:
    return [
        {
            "address": None if tally.target.is_name else tally.target.address,
            "port": tally.target.port,
            "host": tally.target.name or tally.target.address,
            "name": None if tally.target.is_name else names.of(tally.target.address),
            "role": tally.target.role,
            "result": _result(tally),
            "attempts": tally.worked + tally.failed,
            "failed": tally.failed,
            "stages": _stages(tally),
            "failed_stage": next((stage for (stage, _), _ in tally.failures.most_common(1)), None),
            "failures": [
                {"stage": stage, "reason": reason, "count": count}
                for (stage, reason), count in tally.failures.most_common()
            ],
            "answer": tally.answer or None,
            "connect_us": _connect_us(tally),
            "certificate_expiry": tally.certificate_expiry_us
            and f"{moment(tally.certificate_expiry_us):%Y-%m-%dT%H:%M:%SZ}",
        }
        for tally in tallies
    ]


def _who(tally: TargetTally, names: Names) -> str:
    target = tally.target
    name = target.name or (None if target.is_name else names.of(target.address))
    role = target.role and role_title(target.role)
    about = ", ".join(dict.fromkeys(filter(None, (name, role))))
    return endpoint(target.address, target.port) + (f" ({about})" if about else "")


def _expiry(expiry_us: int, now_us: int) -> str:
    day = f"{moment(expiry_us):%Y-%m-%d}"
    if expiry_us < now_us:
        return f"certificate expired {day}"
    return f"certificate expires {day} (in {counted((expiry_us - now_us) // _DAY_US, 'day')})"


def _sentences(tallies: Sequence[TargetTally], names: Names, now_us: int) -> list[tuple[str, str, str]]:
    """The result, the target and the details, with failures first."""
    told = []
    for tally in sorted(tallies, key=lambda each: not each.failed):
        tries = tally.worked + tally.failed
        details = [
            f"{count} of {tries} failed at {stage}: {reason}"
            for (stage, reason), count in tally.failures.most_common()
        ]
        if tally.worked:
            details.append(
                f"{tally.worked} of {tries} worked" + (f": {tally.answer}" if tally.answer else "")
            )
        if tally.resent_syn:
            details.append(f"{tally.resent_syn} needed a second SYN")
        if (connect_us := _connect_us(tally)) is not None:
            details.append(f"connect {duration(connect_us)}")
        if tally.certificate_expiry_us is not None:
            details.append(_expiry(tally.certificate_expiry_us, now_us))
        told.append((_result(tally), printable(_who(tally, names)), printable("; ".join(details))))
    return told


def as_report(
    diagnosis: Diagnosis, tallies: Sequence[TargetTally], names: Names, output: str, width: int
) -> str:
    """The diagnosis, and after it every target."""
    if output == "json":
        document = json.loads(as_json(diagnosis)) | {"targets": _records(tallies, names)}
        return json.dumps(document, indent=2) + "\n"
    told = _sentences(tallies, names, diagnosis.end_us or 0)
    if output == "markdown":
        # An indented block, in which no name can act as Markdown.
        items = "".join(f"    {result:<8}{who}: {details}\n" for result, who, details in told)
        return f"{as_markdown(diagnosis)}\n## Targets\n\n{items}"
    indent = " " * len("  untried ")
    lines = ["", "Targets:"]
    for result, who, details in told:
        lines += [f"  {result:<8}{who}"]
        lines += textwrap.wrap(
            details, max(width, 40), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )
    return as_text(diagnosis, width) + "\n".join(lines) + "\n"
