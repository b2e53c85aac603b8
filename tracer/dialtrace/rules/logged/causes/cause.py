"""What each of the functions in this package gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dialtrace.flows.logged import Symptom
from dialtrace.rules.diagnosis import Evidence, Party
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.text_case import Phase, TextCase
from dialtrace.rules.logged.trouble import Trouble


@dataclass(frozen=True)
class Cause:
    """A fault that would account for some trouble."""

    id: str
    summary: str
    culprits: Sequence[Party]
    steps: Sequence[str] = ()
    evidence: Sequence[Evidence] = ()
    stated: bool = False  # the text says so itself, and nothing is inferred


UNANSWERED = frozenset(
    {Symptom.TIMEOUT, Symptom.NO_ROUTE, Symptom.NO_NETWORK, Symptom.NO_REPLY, Symptom.NO_CONNECTION}
)
Others = Sequence[Trouble]  # all that lasts


def answers_at(text: TextCase, test: Callable[[str], bool]) -> list[Entry]:
    return [
        e
        for at, own in text.successes.items()
        if at.phase is Phase.CONNECT and at.host and test(at.host)
        for e in own
    ]
