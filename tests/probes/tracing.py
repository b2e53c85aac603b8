"""Running the tracer beside a lab, in this process or as the command."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

from dialtrace.probes.live import trace_live
from dialtrace.probes.options import ClusterTargets, LiveOptions

DIALTRACE = [sys.executable, "-c", "from dialtrace.cli.main import main; main()"]
PATIENCE_S = 30


class Trace:
    """Traces the hosts' namespaces for the length of a `with`. Then `rows` and `info` are final."""

    def __init__(self, *hosts, ports=None, event_log=None, targets=ClusterTargets, **options):
        options = LiveOptions(tuple(host.netns for host in hosts), ports and frozenset(ports), **options)
        self._stop = threading.Event()
        self._ticks = trace_live(
            options, snapshots=True, stop=self._stop, targets=targets, event_log=event_log
        )
        self._thread = threading.Thread(target=self._consume)
        self.ticks = []

    def __enter__(self):
        self.ticks.append(next(self._ticks))
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()

    def _consume(self):
        for tick in self._ticks:
            self.ticks.append(tick)

    @property
    def info(self):
        return self.ticks[-1].info

    @property
    def table(self):
        return pa.concat_tables(tick.final for tick in self.ticks)

    @property
    def rows(self):
        return self.table.to_pylist()

    @property
    def lookups(self):
        return [row for tick in self.ticks for row in tick.lookups.to_pylist()]

    def only(self, **columns):
        [row] = having(self.rows, **columns)
        return row

    def await_open(self, check=lambda row: True, **columns):
        """The first open row that matches, as the TUI would show it."""
        return eventually(
            lambda: next(filter(check, having(self.ticks[-1].open.to_pylist(), **columns)), None)
        )

    def await_final(self, **columns):
        return eventually(lambda: having(self.rows, **columns))[0]


def having(rows, **columns):
    return [row for row in rows if all(row[name] == value for name, value in columns.items())]


def pick(row, *columns):
    return tuple(row[column] for column in columns)


def eventually(look):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def live_command(hosts, *flags, **popen_options):
    return tracing_command(hosts, "live", *flags, **popen_options)


@contextmanager
def tracing_command(hosts, name, *flags, **popen_options):
    """`live` or `record` from its `tracing` line until SIGINT. Then the process has `out` and `err`."""
    command = [*DIALTRACE, name, *(f"--netns={host.netns}" for host in hosts), *map(str, flags)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **popen_options) as process:
        try:
            said = ""
            while not (line := process.stderr.readline()).startswith("tracing"):
                assert line, said
                said += line
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGINT)
            process.out, process.err = process.communicate()


def diagnosis_of(*inputs):
    done = subprocess.run([*DIALTRACE, "diagnose", "-o", "json", *inputs], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def diagnose_live(hosts, traffic):
    """Trace `traffic()` with `live -w`, and give the file to `diagnose`."""
    flows = hosts[0].lab.directory / "flows.parquet"
    with live_command(hosts, "-o", "none", "-w", flows) as process:
        traffic()
    assert (process.returncode, process.err) == (0, "")
    return diagnosis_of(flows)


def dial_many(host, address, port, count=8, pause_s=0.25, **options):
    with ThreadPoolExecutor(count) as pool:
        for _ in range(count):
            pool.submit(host.request, address, port, **{"timeout_s": 1.3} | options)
            time.sleep(pause_s)


def faults(diagnosis):
    """Each fault's id, with its culprits' addresses."""
    return {
        finding["id"]: [culprit["address"] for culprit in finding["culprits"]]
        for finding in diagnosis["findings"]
        if finding["severity"] == "fault"
    }
