"""Replay a large capture into Parquet, beside tcptrace and tshark, as whole processes.

Run as `python -m bench.replay`. Making the workload takes longer than measuring it, so `--keep DIR` saves it.
"""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).parents[1]
DIALTRACE = Path(sys.executable).with_name("dialtrace")
CONNECTIONS = 100_000
FLOOD_SYNS = 1_000_000
PCAP_HEADER_BYTES = 24

# In a child, because a process's peak memory starts from that of its parent.
COUNT_OUTCOMES = """
import json, sys, pyarrow.parquet as pq
counts = pq.read_table(sys.argv[1], columns=["handshake"])["handshake"].value_counts().to_pylist()
print(json.dumps({each["values"]: each["counts"] for each in counts}))
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def best_of(runs: int, *command: object) -> Cost:
    # As after `pip install`, Python may use compiled bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    costs = []
    for _ in range(runs):
        started_s = time.perf_counter()
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - started_s, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} ended with {process.returncode}")
        costs.append(Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return min(costs)


def replay(runs: int, capture: Path, out: Path) -> tuple[Cost, Counter]:
    cost = best_of(runs, DIALTRACE, "replay", capture, "-o", "none", "-w", out)
    outcomes = Counter(json.loads(subprocess.check_output([sys.executable, "-c", COUNT_OUTCOMES, out])))
    # The generator knows that its last clients gave up. The capture ends before their next retry is due.
    outcomes["timeout"] += outcomes.pop("pending", 0)
    return cost, outcomes


def generated(generator: Path, capture: Path) -> Counter:
    """Returns the outcomes that the generator put in."""
    truth = capture.with_suffix(".json")
    if not truth.exists():
        truth.write_bytes(subprocess.check_output([sys.executable, generator, capture, str(CONNECTIONS)]))
    return Counter(
        {name: count for name, count in json.loads(truth.read_text()).items() if name != "packets"}
    )


def write_tenfold(capture: Path, out: Path) -> None:
    """The same traffic ten times, each later and at other addresses. The generator would take minutes."""
    with out.open("wb") as file:
        for repeat in range(10):
            with capture.open("rb") as source:
                header, data = source.read(PCAP_HEADER_BYTES), bytearray()
                file.write(b"" if repeat else header)
                while more := source.read(1 << 20):
                    data += more
                    used = shift_records(data, repeat)
                    file.write(memoryview(data)[:used])
                    del data[:used]


def shift_records(data: bytearray, repeat: int) -> int:
    start, fields = 0, struct.Struct("<III")
    while start + 16 <= len(data):
        seconds, fraction, size = fields.unpack_from(data, start)
        if start + 16 + size > len(data):
            break
        fields.pack_into(data, start, seconds + 200 * repeat, fraction, size)
        data[start + 42] = data[start + 46] = 10 + repeat  # the first byte of each IPv4 address
        start += 16 + size
    return start


def write_flood(out: Path) -> None:
    with out.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
        for index in range(FLOOD_SYNS):
            file.write(struct.pack("<4I", 1_790_000_000, index, 40, 40))
            file.write(struct.pack("!BBHIBBHII", 0x45, 0, 40, 0, 64, 6, 0, 0x0A000000 + index, 0xC0000214))
            file.write(struct.pack("!HHIIBBHI", 40000, 6443, index * 2654435761 % 2**32, 0, 0x50, 2, 1024, 0))


def measure(generator: Path, folder: Path) -> dict[str, Cost | None]:
    capture, tenfold, flood, out = (
        folder / name for name in ("big.pcap", "ten.pcap", "flood.pcap", "out.parquet")
    )
    truth = generated(generator, capture)
    if not flood.exists():
        write_tenfold(capture, tenfold)
        write_flood(flood)
    os.sync()  # or the first runs compete with the disk

    costs: dict[str, Cost | None] = {}
    for runs, *peer in ((3, "tcptrace", "-n", "-b"), (1, "tshark", "-n", "-q", "-z", "conv,tcp", "-r")):
        costs[f"`{' '.join(peer)} FILE`"] = best_of(runs, *peer, capture) if shutil.which(peer[0]) else None
    costs["`dialtrace replay FILE -o none -w OUT.parquet`"], outcomes = replay(7, capture, out)
    assert outcomes == truth, (outcomes, truth)
    costs["the same, on ten times the input"], outcomes = replay(2, tenfold, out)
    assert outcomes == {name: 10 * count for name, count in truth.items()}, outcomes
    costs["the same, on a million unanswered SYNs"], outcomes = replay(2, flood, out)
    assert outcomes.total() == FLOOD_SYNS, outcomes
    costs["`dialtrace --help`"] = best_of(7, DIALTRACE, "--help")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generator", type=Path, default=REPOSITORY.parent / "shared/tools/big_capture.py")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the 5 GB of captures here for next time"
    )
    options = parser.parse_args()
    if not options.generator.exists():
        sys.exit(f"{options.generator} is missing. Name the workload's generator with --generator.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        costs = measure(options.generator, folder)

    print("| Command | Wall s | CPU s | Peak MB |\n|---|--:|--:|--:|")
    for name, cost in costs.items():
        figures = (
            f"{cost.wall_s:.2f} | {cost.cpu_s:.2f} | {cost.peak_mb:.0f}" if cost else "not installed | |"
        )
        print(f"| {name} | {figures} |")
    tcptrace, _, ours, *_ = costs.values()
    if tcptrace and ours:
        print(f"\ndialtrace is {tcptrace.wall_s / ours.wall_s:.1f} times as fast as tcptrace.", end=" ")
    print("Its outcome counts equal the generator's, with the last few timeouts still `pending`.")


if __name__ == "__main__":
    main()
