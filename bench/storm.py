"""What tracing costs a storm of connects, beside tcplife from libbpf-tools. Needs root.

Run as `python -m bench.storm`. Untraced, `record`, `live` and tcplife take turns, one
storm at a time in a namespace of its own, and the medians are shown. Then one tracer sits through
several storms.
"""

import argparse
import shutil
import signal
import statistics
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq

from dialtrace.store.parquet import read_info
from tests.lab import Lab
from tests.lab.tools import REPOSITORY
from tests.probes.tracing import eventually, live_command, tracing_command

PORT = 6443
SETTLE_S = 0.6  # the tracer's work just after a storm belongs to it
IDLE_S = 8
STORMS_FOR_MEMORY = 3


def cpu_s(pid: int) -> float:
    """Of all its threads, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid(3) makes it


def memory_mb(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def counts(*files: Path) -> dict[str, float]:
    # A connection that is open at a segment's end is in the next one too.
    rows = len(pq.read_table(list(files), columns=["id"])["id"].unique())
    return {"rows": rows, "lost": sum(sum(read_info(file).lost.values()) for file in files)}


class Bench:
    def __init__(self, lab: Lab, source: Path, connects: int) -> None:
        self.host, self.connects = lab.host("storm"), connects
        self.host.sysctl("net.ipv4.tcp_max_tw_buckets", 0)
        self.program, self.flows = lab.directory / "connect_storm", lab.directory / "flows.parquet"
        self.recording = lab.directory / "recording"
        self.tcplife_output = lab.directory / "tcplife.txt"
        subprocess.run(["cc", "-O2", source, "-o", self.program], check=True)

    def storm(self) -> float:
        return float(self.host.run(self.program, PORT, self.connects).stdout)

    def watched_storm(self, pid: int) -> dict[str, float]:
        before_s, storm_s = cpu_s(pid), self.storm()
        time.sleep(SETTLE_S)
        return {"storm_s": storm_s, "cpu_s": cpu_s(pid) - before_s, "peak_mb": memory_mb(pid, "VmHWM")}

    def untraced(self) -> dict[str, float]:
        return {"storm_s": self.storm()}

    def record(self) -> dict[str, float]:
        shutil.rmtree(self.recording, ignore_errors=True)
        result = self.traced("record", self.recording)
        return result | counts(*self.recording.rglob("*.parquet"))

    def live(self) -> dict[str, float]:
        return self.traced("live", "-o", "none", "-w", self.flows) | counts(self.flows)

    def traced(self, *command) -> dict[str, float]:
        started_s = time.monotonic()
        with tracing_command([self.host], *command) as process:
            start_s = time.monotonic() - started_s
            time.sleep(SETTLE_S)
            return self.watched_storm(process.pid) | {"start_s": start_s}

    def tcplife(self) -> dict[str, float]:
        """It cannot be told a namespace, so it is held to the storm's port: a line for each connect."""
        with self.tcplife_output.open("w") as output:
            # It needs tracefs, which is mounted for it alone.
            script = f"mount -t tracefs none /sys/kernel/tracing; exec tcplife --remoteport {PORT}"
            command = ("unshare", "--mount", "sh", "-c", script)
            process = self.host.spawn(*command, stdout=output, stderr=subprocess.DEVNULL)
        descriptors = Path(f"/proc/{process.pid}/fd")
        eventually(lambda: any("eventpoll" in str(link.resolve()) for link in descriptors.iterdir()))
        result = self.watched_storm(process.pid)
        process.send_signal(signal.SIGINT)
        process.wait()
        return result | {"rows": self.tcplife_output.read_text().count(f" {PORT} ")}

    def long_run(self) -> tuple[float, list[float]]:
        """The idle share of a core, with a connection open, and the memory after each storm."""
        self.host.serve(10250)
        with (
            self.host.dial("127.0.0.1", 10250),
            live_command([self.host], "-o", "none", "-w", self.flows) as process,
        ):
            time.sleep(SETTLE_S)
            before_s = cpu_s(process.pid)
            time.sleep(IDLE_S)
            idle = (cpu_s(process.pid) - before_s) / IDLE_S
            resident_mb = []
            for _ in range(STORMS_FOR_MEMORY):
                self.watched_storm(process.pid)
                resident_mb.append(memory_mb(process.pid, "VmRSS"))
        return idle, resident_mb


def report(runs: dict[str, list[dict[str, float]]], connects: int) -> None:
    def cell(name: str, key: str, form: str, pick=statistics.median) -> str:
        return format(pick([run[key] for run in runs[name]]), form) if key in runs[name][0] else ""

    print(f"{connects:,} connects; medians of {len(runs['untraced'])} turns (rows and losses: the worst).\n")
    print("| Tracer | Storm, s | Range, s | Slowdown | Tracer's CPU, s | Peak, MB | Rows | Events lost |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    for name, results in runs.items():
        pairs = zip(results, runs["untraced"], strict=True)
        slowdown = statistics.median(run["storm_s"] / untraced["storm_s"] for run, untraced in pairs) - 1
        cells = [
            name,
            cell(name, "storm_s", ".2f"),
            f"{cell(name, 'storm_s', '.2f', min)} to {cell(name, 'storm_s', '.2f', max)}",
            "" if name == "untraced" else f"{slowdown:+.1%}",
            cell(name, "cpu_s", ".2f"),
            cell(name, "peak_mb", ".0f"),
            cell(name, "rows", ",", lambda counts: max(counts, key=lambda count: abs(count - connects))),
            cell(name, "lost", ",", max),
        ]
        print(f"| {' | '.join(cells)} |")
    print(f"\nFrom start to `tracing`: {cell('record', 'start_s', '.2f')} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--storm", type=Path, default=REPOSITORY.parent / "shared/tools/connect_storm.c")
    parser.add_argument("--connects", type=int, default=100_000)
    parser.add_argument("--turns", type=int, default=9)
    arguments = parser.parse_args()
    with Lab() as lab:
        bench = Bench(lab, arguments.storm, arguments.connects)
        runs = {"untraced": [], "record": [], "live": [], "tcplife": []}
        for _ in range(arguments.turns):
            for name, results in runs.items():
                results.append(getattr(bench, name)())
        idle, resident_mb = bench.long_run()
    report(runs, arguments.connects)
    print(f"Idle: {idle:.2%} of a core.")
    print(f"Resident after each storm in a row: {', '.join(f'{mb:.0f}' for mb in resident_mb)} MB.")


if __name__ == "__main__":
    main()
