"""How long a key waits for its answer on a real terminal: `python -m bench.tui`.

The time runs from writing the key to reading what it should draw. The storm needs root and a C compiler.
Recent views of a file are remembered, so the worst result, not the median, shows what a new sort costs.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dialtrace.flows.columns import TIME
from dialtrace.flows.schema import conform
from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.store.parquet import FlowWriter, read_info
from tests.lab import Lab
from tests.lab.lock import lab_lock
from tests.rows import T0
from tests.tui.terminal import Terminal

ROWS, BATCH_ROWS, WORKERS = 1_000_000, 50_000, 500
STORM_CONNECTS = 100_000
WORKING = rb"working\.\.\."


def write_rows(path):
    """Three API servers dial 500 kubelets, one of which never answers."""

    def modulo(values, divisor):
        return pc.subtract(values, pc.multiply(pc.divide(values, divisor), divisor))

    clients = pa.array(f"10.0.0.{n}" for n in (1, 2, 3))
    servers = pa.array(f"10.1.{n // 250}.{n % 250 + 1}" for n in range(WORKERS))
    with FlowWriter(path) as writer:
        for first in range(0, ROWS, BATCH_ROWS):
            ids = pa.arange(first, first + BATCH_ROWS)
            start_us, server = pc.add(pc.multiply(ids, 3600), T0), modulo(ids, WORKERS)
            failed = pc.equal(server, 7)
            end = pc.add(start_us, pc.if_else(failed, 7_000_000, 20_000)).cast(TIME)
            columns = {
                "id": ids,
                "client_ip": clients.take(modulo(ids, 3)),
                "client_port": pc.add(modulo(ids, 28_000), 32_768),
                "server_ip": servers.take(server),
                "server_port": pa.repeat(10250, BATCH_ROWS),
                "start_time": start_us.cast(TIME),
                "end_time": end,
                "last_activity": end,
                "handshake": pc.if_else(failed, "timeout", "connected"),
                "end_reason": pc.if_else(failed, "client_gave_up", "client_fin"),
                "connect_us": pc.if_else(failed, None, pc.add(modulo(pc.multiply(ids, 7919), 1999), 100)),
                "syn_retries": pc.if_else(failed, 3, 0),
            }
            writer.write(conform(pa.table(columns)))
        writer.finish(TraceInfo(Source.CAPTURE, start_us=T0, clock_us=T0 + ROWS * 3600))


class Stopwatch:
    def __init__(self, terminal):
        self.terminal, self.times = terminal, {}

    def press(self, what, key, result):
        """A key is answered by its result, or by the screen's saying that it is at work on it."""
        self.terminal.discard()
        began = time.perf_counter()
        self.terminal.type(key)
        self.terminal.expect(re.compile(result + b"|" + WORKING))
        answered = time.perf_counter()
        self.terminal.expect(re.compile(result))
        self.times.setdefault(what, []).append((answered - began, time.perf_counter() - began))

    def report(self, case):
        for what, times in self.times.items():
            answers, results = ([1000 * pair[index] for pair in times] for index in (0, 1))
            figures = (statistics.median(answers), max(answers), statistics.median(results), max(results))
            print(f"| {case} | {what} | {len(times)} | " + " | ".join(f"{ms:.0f}" for ms in figures) + " |")


def peak_mib(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def million_rows(folder):
    write_rows(folder / "rows.parquet")
    with lab_lock(), ExitStack() as cleanup:
        began = time.perf_counter()
        terminal = Terminal(cleanup, "replay", folder / "rows.parquet")
        terminal.expect(b"1,000,000 connections")
        opened_s, watch = time.perf_counter() - began, Stopwatch(terminal)
        for _ in range(5):
            watch.press("list the paths", b"2", rb"FAILED")
            watch.press("list the connections", b"3", rb"/1,000,000")
            for line in range(2, 32):
                watch.press("move the cursor", b"j", b" %d/1,000,000" % line)
            watch.press("go to the end", b"G", b"1,000,000/1,000,000")
            watch.press("open a connection", b"\r", b"Details")
            watch.press("go back (Backspace)", b"\x7f", b"OUTCOME")
            watch.press("reverse the order", b"r", "TIME↑".encode())
            watch.press("reverse the order", b"r", "TIME↓".encode())
            terminal.type(b"/handshake:timeout")
            terminal.expect(b"handshake:timeout")
            watch.press("apply a filter", b"\r", rb"/2,000")
            watch.press("clear it (Esc)", b"\x1b", rb"/1,000,000")
            watch.press("go to the end", b"G", b"1,000,000/1,000,000")
            watch.press("go to the start", b"g", b" 1/1,000,000")
            watch.press("overview", b"1", b"Who dials whom")
        memory_mib = peak_mib(terminal.process)
    watch.report("1,000,000 rows")
    return f"A million rows on 1,500 paths opened in {opened_s:.1f} s, with a peak of {memory_mib} MiB."


def storm(folder, tools):
    program, output = folder / "connect_storm", folder / "storm.parquet"
    subprocess.run(["cc", "-O2", "-o", program, tools / "connect_storm.c"], check=True)
    with Lab() as lab, ExitStack() as cleanup:
        host = lab.host("node", "192.0.2.10/24")
        host.sysctl("net.ipv4.tcp_max_tw_buckets", 0)
        terminal = Terminal(cleanup, "live", "--netns", host.netns, "-w", output)
        terminal.expect(b"No connects yet")
        terminal.type(b"3")
        load = host.spawn(program, "6443", str(STORM_CONNECTS), stdout=subprocess.DEVNULL)
        terminal.expect(b"OUTCOME")
        watch = Stopwatch(terminal)
        while load.poll() is None or not watch.times:
            watch.press("help", b"?", b"Keys")
            watch.press("back to the connections", b"?", b"OUTCOME")
            watch.press("copy a filter", b"c", b"clipboard")
            time.sleep(0.05)
        terminal.expect(re.compile(rb"100,00\d connects|LOST"))
        memory_mib = peak_mib(terminal.process)
        terminal.type(b"q")
        terminal.scrollback()
    watch.report("storm")
    rows, lost = pq.read_metadata(output).num_rows, sum(read_info(str(output)).lost.values())
    return f"{STORM_CONNECTS:,} connects gave {rows:,} rows, {lost:,} lost, with a peak of {memory_mib} MiB."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=Path("../shared/tools"), help="holds connect_storm.c")
    tools = parser.parse_args().tools
    print("| Case | Key | Presses | Answered, median ms | worst | Result shown, median ms | worst |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        notes = [million_rows(Path(folder))]
        can_storm = os.geteuid() == 0 and (tools / "connect_storm.c").exists()
        notes.append(storm(Path(folder), tools) if can_storm else "No storm: it needs root and --tools.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
