"""What `record` costs work that it does not trace. Needs root.

Run as `python -m bench.bystander`. An empty system call and a round trip on an untraced port are timed
with nothing attached, under `record`, and under `live`, in turns. Each turn's figure is divided by the
untraced one beside it, and the medians are shown.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

from tests.lab import Lab
from tests.lab.tools import REPOSITORY
from tests.probes.tracing import tracing_command

TRACERS = {
    "record": ("record", "recording"),
    "record --no-payload": ("record", "recording", "--no-payload"),
    "record --loader bcc": ("record", "recording", "--loader", "bcc"),
    "live": ("live", "-o", "none"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bystander", type=Path, default=REPOSITORY.parent / "shared/tools/bystander.c")
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--tracer", action="append", choices=TRACERS, help="Repeatable. Default: all.")
    arguments = parser.parse_args()
    with Lab() as lab:
        host, program = lab.host("bystander"), lab.directory / "bystander"
        subprocess.run(["cc", "-O2", arguments.bystander, "-o", program], check=True)

        def timed_ns() -> list[float]:
            return [float(word) for word in host.run("taskset", "--cpu-list", 0, program).stdout.split()]

        pairs = {name: [] for name in arguments.tracer or TRACERS}
        for _ in range(arguments.turns):
            for name, results in pairs.items():
                untraced = timed_ns()
                with tracing_command([host], *TRACERS[name], cwd=lab.directory):
                    results.append((untraced, timed_ns()))
    print(f"Medians of {arguments.turns} turns.\n")
    print("| Tracer | System call, ns | Slowdown | Round trip, ns | Slowdown |\n|---|--:|--:|--:|--:|")
    baselines = [untraced for results in pairs.values() for untraced, _ in results]
    print("| None | {:,.0f} | | {:,.0f} | |".format(*map(statistics.median, zip(*baselines, strict=True))))
    for name, results in pairs.items():
        cells = []
        for work in range(2):
            ratio = statistics.median(traced[work] / untraced[work] for untraced, traced in results)
            cells += [f"{statistics.median(traced[work] for _, traced in results):,.0f}", f"{ratio - 1:+.1%}"]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
