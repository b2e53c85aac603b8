"""Diagnose large logs on one core, beside `grep -c 'dial tcp'`, as whole processes.

Run as `python -m bench.logs`.
"""

import argparse
import os
import random
import tempfile
from pathlib import Path

from bench.replay import DIALTRACE, best_of

CHATTER = (
    r'reconciler_common.go:251] "operationExecutor.VerifyControllerAttachedVolume started for volume '
    r'\"kube-api-access-{n:05x}\" (UniqueName: \"kubernetes.io/projected/{n:032x}\")" pod="shop/till-{n}"',
    'kubelet.go:2500] "SyncLoop (PLEG): event for pod" pod="shop/till-{n}" event={{"ID":"{n:032x}"}}',
    'scope.go:117] "RemoveContainer" containerID="{n:064x}"',
)
FAILURE = (
    r'reflector.go:561] "Failed to watch" err="failed to list *v1.{kind}: Get \"https://192.0.2.10:6443/api/v1/'
    r'{kind}s?resourceVersion={version}\": dial tcp 192.0.2.10:6443: connect: connection refused"'
)
KINDS = ("pod", "node", "service", "configmap", "secret")
LINES_A_SECOND = 20


def write_log(path: Path, size: int, failing_share: float) -> None:
    """A kubelet's journal. The version in a failed request stays while the API is away, as it really does."""
    chance = random.Random(1)
    with path.open("w") as log:
        n = written = 0
        while written < size:
            n += 1
            second, micros = n // LINES_A_SECOND, n % LINES_A_SECOND * (1_000_000 // LINES_A_SECOND)
            day, clock = (
                1 + second // 86400,
                f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}",
            )
            if chance.random() < failing_share:
                level, message = "E", FAILURE.format(kind=chance.choice(KINDS), version=second // 600)
            else:
                level, message = "I", chance.choice(CHATTER).format(n=n)
            written += log.write(
                f"Mar {day:02} {clock} n1 kubelet[812]: {level}03{day:02} {clock}.{micros:06}     812 "
                f"{message}\n"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(f"{'log':<28}{'grep MB/s':>10}{'dialtrace MB/s':>16}{'by CPU time':>13}{'peak MB':>9}")
    whole, quarter = options.megabytes, options.megabytes // 4
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "kubelet.log")
        for megabytes, share in ((quarter, 0.01), (whole, 0.01), (whole, 0.1), (quarter, 1.0)):
            write_log(log, megabytes * 1_000_000, share)
            # grep stops at the first match if its output is /dev/null, and `diagnose` exits 1 on a fault.
            grep = best_of(options.runs, "sh", "-c", 'grep -c "dial tcp" "$0" | cat', log)
            ours = best_of(
                options.runs, "sh", "-c", '"$0" diagnose "$1" | grep "^listener-down"', DIALTRACE, log
            )
            print(
                f"{f'{megabytes} MB, {share:.0%} failures':<28}{megabytes / grep.wall_s:>10.0f}"
                f"{megabytes / ours.wall_s:>16.0f}{megabytes / ours.cpu_s:>13.0f}{ours.peak_mb:>9.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
