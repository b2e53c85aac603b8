"""What has become of one target so far, and how many more tries that calls for."""

from collections import Counter
from dataclasses import dataclass, field

from dialtrace.check.attempt import AttemptResult
from dialtrace.check.targets import Target
from dialtrace.flows.checked import CheckStage

# Three failures in a row are no accident.
FEWEST_TRIES_AFTER_A_FAILURE = 3
# A target that fails a quarter of its tries passes this many in a row 3 times in 1,000...
EXTRA_TRIES = 20
# ...and this many failures among successes are enough for the rules to name the fault.
ENOUGH_FAILURES = 5


@dataclass(eq=False)
class TargetTally:
    target: Target
    worked: int = 0
    failures: Counter[tuple[CheckStage, str]] = field(default_factory=Counter)  # by stage and reason
    resent_syn: int = 0  # tries that worked only after a SYN was sent again
    answer: str = ""  # how the last stage was last answered
    connect_us: list[int] = field(default_factory=list)
    certificate_expiry_us: int | None = None  # the earliest

    @property
    def failed(self) -> int:
        return self.failures.total()

    def wanted(self, count: int) -> int:
        """How many tries it is to get in all, where the user asked for `count`."""
        if self.worked and (self.failed or self.resent_syn) and self.failed < ENOUGH_FAILURES:
            return count + EXTRA_TRIES
        return max(count, FEWEST_TRIES_AFTER_A_FAILURE) if self.failed else count

    def add(self, result: AttemptResult) -> None:
        if result.failed_stage:
            self.failures[result.failed_stage, result.said] += 1
        elif not result.cut_short:
            self.worked += 1
            self.resent_syn += bool(result.row["syn_retries"])
            self.answer = result.said
        if isinstance(connect_us := result.row["connect_us"], int):
            self.connect_us.append(connect_us)
        if isinstance(expiry_us := result.row.get("certificate_expiry"), int):
            self.certificate_expiry_us = min(expiry_us, self.certificate_expiry_us or expiry_us)
