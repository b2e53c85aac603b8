"""Diagnose a generated day from 100 nodes, and a tenth of it, beside DuckDB's scan of the same files.

    python -m bench.fleet [--data DIR] [--rows N] [--rotate SECONDS] [--dask WORKERS]

The recordings are kept in DIR and used again. Making them takes a few minutes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, replace
from multiprocessing import get_context
from pathlib import Path

from bench.fleet_day import Day, generate

ESTIMATED_NODES = 5000

# No join and no rules: what merely reading the files and counting failures costs.
SCAN = """
import sys, duckdb
duckdb.connect(config={"autoinstall_known_extensions": False}).execute(
    "SELECT server_ip, count(*) FILTER (handshake = 'timeout') FROM read_parquet(?) GROUP BY ALL",
    [sys.argv[1] + "/*/*.parquet"],
).fetchall()
"""

# Only the core of the join: rows that share an ISN and a client become one. No clocks, location or rules.
MATCH = """
import sys, tempfile, duckdb
with tempfile.TemporaryDirectory() as spill:
    settings = {"autoinstall_known_extensions": False, "memory_limit": "1GB", "temp_directory": spill}
    duckdb.connect(config=settings).execute(
        "SELECT count(COLUMNS(*)) FROM (SELECT arg_min(COLUMNS(?::VARCHAR[]), direction = 'inbound') "
        "FROM read_parquet(?) GROUP BY isn, coalesce(snat_ip, client_ip), coalesce(snat_port, client_port))",
        [sys.argv[2].split(), sys.argv[1] + "/*/*.parquet"],
    ).fetchall()
"""
MATCHED = (
    "client_ip client_port server_ip server_port backend_ip backend_port snat_ip start_time end_time "
    "last_activity handshake end_reason connect_us syn_retries client_bytes server_bytes pid comm pod node id"
)


def recordings(day: Day, data: Path) -> Path:
    folder = data / "-".join(map(str, astuple(day)))
    if not folder.exists():
        print(f"generating {folder}", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        # In a process of its own: a child's peak memory starts from its parent's.
        maker = get_context("spawn").Process(target=generate, args=(day, partial))
        maker.start()
        maker.join()
        if maker.exitcode:
            raise SystemExit("generating failed")
        partial.rename(folder)
    return folder


def measured(*command: object) -> tuple[str, float, float, float]:
    """Its output, seconds, CPU seconds and peak megabytes."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ((0, 1) if command[0] == "-m" else (0,)):
        raise SystemExit(f"{command[:3]} exited with {process.returncode}")
    return output, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def check(day: Day, diagnosis: dict) -> None:
    faults = [
        (finding["id"], finding["location"], [culprit["address"] for culprit in finding["culprits"]])
        for finding in diagnosis["findings"]
        if finding["severity"] == "fault"
    ]
    if faults != [("port-filtered", "forward-path", [day.addresses[day.victim]])]:
        raise SystemExit(f"the planted fault is not what was found: {faults}")


def on_dask(folder: Path, workers: int, expected: dict) -> None:
    from distributed import LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=workers, processes=True, **settings) as cluster:
        command = (
            "-m",
            "dialtrace",
            "diagnose",
            folder,
            "-o",
            "json",
            "--scheduler",
            cluster.scheduler_address,
        )
        output, seconds, _, _ = measured(*command)
    if json.loads(output) != expected:
        raise SystemExit("Dask gave another diagnosis")
    print(f"\nOn Dask, with {workers} worker processes: the same diagnosis in {seconds:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "dialtrace-fleet-2")
    parser.add_argument("--rows", type=int, default=Day.rows)
    parser.add_argument("--rotate", type=int, default=Day.rotate_s)
    parser.add_argument("--dask", type=int, metavar="WORKERS", help="Also on so many worker processes.")
    options = parser.parse_args()
    whole = Day(rows=options.rows, rotate_s=options.rotate)
    days = replace(whole, rows=whole.rows // 10, span_s=whole.span_s // 10), whole
    folders = [recordings(day, options.data) for day in days]

    print(f"{whole.nodes} nodes, a segment every {whole.rotate_s} s, {os.cpu_count()} cores\n")
    print("| Rows | Connects | Files | Bytes a row | diagnose | CPU | Peak memory | DuckDB scan |")
    print("|---:|---:|---:|---:|---:|---:|---:|---:|")
    for day, folder in zip(days, folders, strict=True):
        sizes = [path.stat().st_size for path in folder.glob("*/*.parquet")]
        output, seconds, cpu_s, peak_mb = measured("-m", "dialtrace", "diagnose", folder, "-o", "json")
        check(day, diagnosis := json.loads(output))
        scan_s = measured("-c", SCAN, folder)[1]
        print(
            f"| {day.rows:,} | {diagnosis['connections']:,} | {len(sizes):,} | {sum(sizes) / day.rows:.0f} "
            f"| {seconds:.1f} s | {cpu_s:.1f} s | {peak_mb:,.0f} MB | {scan_s:.1f} s |",
            flush=True,
        )
    match_cpu_s = measured("-c", MATCH, folders[0], MATCHED)[2]
    print(f"\nDuckDB merges the first line's rows by ISN, and does no more, in {match_cpu_s:.1f} s of CPU.")
    if options.dask:
        on_dask(folder, options.dask, diagnosis)
    scale = ESTIMATED_NODES / whole.nodes
    print(
        f"\nEstimate for a day from {ESTIMATED_NODES:,} nodes: {whole.rows * scale:,.0f} rows, "
        f"{sum(sizes) * scale / 1e9:,.0f} GB, and {cpu_s * scale / 60:,.0f} CPU minutes to diagnose."
    )


if __name__ == "__main__":
    main()
