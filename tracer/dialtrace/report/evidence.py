"""The packets behind findings, as a capture of their own."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dialtrace.capture.evidence import write_evidence
from dialtrace.rules.diagnosis import Finding


def save_evidence(
    path: Path, findings: Iterable[Finding], captures: Mapping[str | None, Sequence[str]]
) -> int:
    """Returns how many packets were written. With none to write, no file is made."""
    comments: dict[str | None, dict[int, str]] = {}
    for finding in findings:
        for row in finding.examples:
            # Captures given without NODE= take their node's name from the context.
            node = row.node if row.node in captures else None
            if node in captures:
                comments.setdefault(node, {}).setdefault(row.id, f"{finding.id}: {finding.summary}")
    if not comments:
        return 0
    return write_evidence(path, [(captures[node], rows) for node, rows in comments.items()])
