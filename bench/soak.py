"""Run the recorder under steady lab traffic, and see that nothing grows and nothing goes missing.

Needs root: python -m bench.soak [--seconds 600] [--new-addresses]. Exits 1 if a bound is broken.
"""

import argparse
import ipaddress
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from dialtrace.store.recording import read_segments, segments
from tests.lab import Lab

MOST_MEMORY_MB = 200
MOST_GROWTH = 1.1  # of the last third's memory over the middle third's; the first third is warm-up
TUNNELS = 50
SERVER, SERVED_PORT, CLOSED_PORT, METRICS_PORT = "192.0.2.10", 6443, 10250, 9759
REFUSE_EVERY = 20


@dataclass(frozen=True)
class Sample:
    memory_mb: float
    descriptors: int
    disk_bytes: int


def dial_steadily(client, seconds, rate, new_addresses):
    outcomes, start = Counter(), time.monotonic()
    for number in itertools.count():
        if time.monotonic() >= start + seconds:
            return outcomes
        time.sleep(max(0, start + number / rate - time.monotonic()))
        if new_addresses and number % 2:
            target = str(ipaddress.ip_address("127.1.0.0") + number), CLOSED_PORT
        else:
            target = SERVER, SERVED_PORT if number % REFUSE_EVERY else CLOSED_PORT
        outcomes[client.request(*target)] += 1


def scrape(client):
    with client.dial("127.0.0.1", METRICS_PORT, timeout_s=30) as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        text = connection.makefile().read().partition("\n\n")[2]
    totals = Counter()
    for family in text_string_to_metric_families(text):
        for each in family.samples:
            totals[each.name] += each.value
    return totals


def memory_mb(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def sample(pid, directory):
    disk_bytes = 0
    for path in [directory, *directory.iterdir()]:
        with suppress(FileNotFoundError):
            disk_bytes += path.stat().st_blocks * 512
    return Sample(memory_mb(pid, "VmRSS"), len(os.listdir(f"/proc/{pid}/fd")), disk_bytes)


def save_new_segments(directory, archive):
    """--keep removes segments, and the count at the end needs them all."""
    for segment in segments(directory):
        if not (archive / segment.name).exists():
            with suppress(FileNotFoundError):  # compacted since it was listed
                shutil.copy(segment.location, archive)


def soak(lab, options):
    directory, archive = lab.directory / "recording", lab.directory / "archive"
    archive.mkdir()
    lab.host("master-0", f"{SERVER}/24").serve(SERVED_PORT)
    client = lab.host("worker-0", "192.0.2.20/24")
    recorder = client.spawn(
        *(sys.executable, "-m", "dialtrace", "record", directory, "--netns", client.netns),
        *("--rotate", options.rotate, "--keep", options.keep_bytes, "--metrics", f"127.0.0.1:{METRICS_PORT}"),
        stderr=subprocess.PIPE,
        text=True,
    )
    if not (line := recorder.stderr.readline()).startswith("tracing"):
        sys.exit(line + recorder.stderr.read())
    for _ in range(TUNNELS):
        lab.cleanup.enter_context(client.dial(SERVER, SERVED_PORT))
    samples, cpu_before_s = [], scrape(client)["process_cpu_seconds_total"]
    with ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(dial_steadily, client, options.seconds, options.rate, options.new_addresses)
        while not traffic.done():
            time.sleep(1)
            samples.append(sample(recorder.pid, directory))
            save_new_segments(directory, archive)
            if len(samples) % 15 == 0:
                scrape(client)
    time.sleep(2)
    metrics, peak_mb = scrape(client), memory_mb(recorder.pid, "VmHWM")
    save_new_segments(directory, archive)
    recorder.terminate()
    print(recorder.communicate()[1], end="", file=sys.stderr)
    save_new_segments(directory, archive)

    made = Counter(connected=traffic.result()["ok"] + TUNNELS, refused=traffic.result()["ECONNREFUSED"])
    ticks = list(read_segments(segments(archive), columns=["handshake", "id"]))
    rows, info = pa.concat_tables(tick.final for tick in ticks), ticks[-1].info
    recorded = Counter(rows["handshake"].to_pylist())
    third = len(samples) // 3
    middle, last = samples[third : 2 * third], samples[2 * third :]
    memory = [statistics.median(each.memory_mb for each in part) for part in (middle, last)]
    descriptors = [statistics.median_low(each.descriptors for each in part) for part in (middle, last)]
    disk_bytes = max(each.disk_bytes for each in samples)
    written, kept = len(segments(archive)), len(segments(directory))
    counted = round(metrics["dialtrace_connects_total"])
    cpu = (metrics["process_cpu_seconds_total"] - cpu_before_s) / options.seconds
    return [
        ("Connects made, recorded", f"{made.total():,}, {recorded.total():,}", made == recorded),
        ("Distinct rows", f"{len(rows['id'].unique()):,}", len(rows["id"].unique()) == made.total()),
        ("Connects in the metrics", f"{counted:,}", counted == made.total()),
        ("Lost, gaps", f"{sum(info.lost.values())}, {len(info.gaps)}", not info.lost and not info.gaps),
        ("Peak memory", f"{peak_mb:.0f} MB", peak_mb < MOST_MEMORY_MB),
        (
            "Memory, middle and last third",
            f"{memory[0]:.0f}, {memory[1]:.0f} MB",
            memory[1] <= memory[0] * MOST_GROWTH,
        ),
        (
            "File descriptors, the same",
            f"{descriptors[0]}, {descriptors[1]}",
            descriptors[1] <= descriptors[0],
        ),
        (
            "Most on disk, --keep",
            f"{disk_bytes:,}, {options.keep_bytes:,} bytes",
            disk_bytes <= options.keep_bytes,
        ),
        ("Segments written, kept", f"{written}, {kept}", kept < written),
        ("CPU", f"{cpu:.1%} of a core", None),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--rate", type=int, default=100, help="connects a second")
    parser.add_argument("--rotate", default="2s")
    parser.add_argument("--keep-bytes", type=int, default=512 * 1024)
    parser.add_argument("--new-addresses", action="store_true", help="Refuse half, each at a new address.")
    options = parser.parse_args()
    with Lab() as lab:
        results = soak(lab, options)
    print(f"{options.seconds} s at {options.rate} connects a second, with {TUNNELS} held open;", end=" ")
    print(f"--rotate {options.rotate}\n")
    print("| Measure | Value | As required |\n|---|---|---|")
    verdicts = {True: "yes", False: "NO", None: ""}
    for name, value, good in results:
        print(f"| {name} | {value} | {verdicts[good]} |")
    sys.exit(any(good is False for _, _, good in results))


if __name__ == "__main__":
    main()
