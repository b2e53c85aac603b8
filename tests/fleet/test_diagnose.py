"""Whole diagnoses of a small generated fleet, in this process and on a real Dask cluster."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from bench.fleet_day import Day, generate
from dialtrace import inputs, pipeline
from dialtrace.cli.main import dialtrace
from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.fleet import merge, scheduler
from tests.scenarios.recordings import PCAPS, Recording

DAY = Day(nodes=8, rows=24_000, span_s=7200, rotate_s=1800)


def diagnose(*arguments, **options):
    return pipeline.diagnose(inputs.resolve([str(each) for each in arguments]), Cluster(), **options)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    generate(DAY, directory := tmp_path_factory.mktemp("fleet"))
    return directory


@pytest.fixture(scope="module", autouse=True)
def small_partitions():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merge, "PARTITION_ROWS", 4000)
        yield


@pytest.fixture(scope="module")
def embedded(fleet):
    return diagnose(fleet)


def test_the_planted_fault_is_one_finding_with_its_location(embedded):
    (finding,) = embedded.findings
    assert (finding.id, finding.location, finding.scope) == ("port-filtered", "forward-path", "server")
    assert [culprit.address for culprit in finding.culprits] == [DAY.addresses[DAY.victim]]


def test_every_clock_is_measured(embedded):
    offsets_us = dict(embedded.clock_offsets_us)
    for node, name in enumerate(DAY.names):
        drifted_us = DAY.drift(node) * DAY.span_s * 1e6
        assert offsets_us[name] == pytest.approx(DAY.ahead_us(node), abs=2000 + drifted_us)


def test_every_connect_is_counted_once(fleet, embedded):
    dialled = 0
    for name in DAY.names:
        for tick in pipeline.read(inputs.resolve([str(fleet / name)]), Cluster()):
            dialled += sum(direction != "inbound" for direction in tick.final["direction"].to_pylist())
    assert embedded.connections == dialled


def test_the_size_of_the_partitions_changes_nothing(fleet, embedded, monkeypatch):
    monkeypatch.setattr(merge, "PARTITION_ROWS", 1_000_000)
    assert diagnose(fleet) == embedded


def test_a_joined_trace_that_was_exported_gives_the_same_diagnosis(fleet, embedded, tmp_path):
    exported = tmp_path / "joined.parquet"
    assert CliRunner().invoke(dialtrace, ["replay", str(fleet), "-o", "none", "-w", exported]).exit_code == 0
    assert diagnose(exported) == embedded


def test_an_export_that_lies_beside_its_sources_adds_nothing(tmp_path):
    sources = Recording(PCAPS / "location-forward-path").inputs
    exported = tmp_path / "joined.parquet"
    assert CliRunner().invoke(dialtrace, ["replay", *sources, "-o", "none", "-w", exported]).exit_code == 0
    both, alone = diagnose(exported, *sources), diagnose(*sources)
    assert (both.connections, both.findings) == (alone.connections, alone.findings)


def test_with_an_unreadable_segment_the_verdict_says_that_the_data_is_incomplete(fleet, tmp_path):
    copy = shutil.copytree(fleet, tmp_path / "copy")
    damaged = min((copy / "worker-0").iterdir())
    os.truncate(damaged, 1000)
    result = CliRunner().invoke(dialtrace, ["diagnose", str(copy)])
    assert (result.exit_code, str(damaged) in result.stderr) == (1, True)
    assert "the data is incomplete" in result.stdout


def test_no_room_for_the_temporary_file_is_a_clear_error(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr("dialtrace.fleet.spill._IN_MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(DialtraceError, match="Set TMPDIR"):
        diagnose(fleet)


class Dask:
    """`dask scheduler` and `dask worker` processes, all on loopback."""

    def __init__(self, directory):
        self._directory, self.processes = directory, []
        file = directory / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", file)
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline, (directory / "log").read_text()
            time.sleep(0.1)
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self):
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny")

    def _start(self, *arguments):
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        with (self._directory / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *loopback],
                stdout=log,
                stderr=log,
                cwd=self._directory,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._directory)},
            )
        self.processes.append(process)
        return process

    def holders(self):
        """The pids of the workers, each with how many spills it holds."""
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            pids, held = client.run(os.getpid), client.has_what()
        return {pid: sum("spill_traces" in key for key in held[worker]) for worker, pid in pids.items()}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    cluster = Dask(tmp_path_factory.mktemp("dask"))
    try:
        cluster.add_worker()
        cluster.add_worker()
        cluster.holders()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def test_dask_gives_the_embedded_diagnosis(fleet, embedded, dask, monkeypatch):
    monkeypatch.chdir(fleet)
    assert diagnose(".", scheduler=dask.address) == embedded


def test_dask_takes_captures_and_single_traces_too(fleet, dask):
    for arguments in (Recording(PCAPS / "location-return-path").inputs, [fleet / "master-0"]):
        assert diagnose(*arguments, scheduler=dask.address) == diagnose(*arguments)


def test_input_that_a_worker_cannot_read_is_a_clear_error(fleet, dask):
    resolved = inputs.resolve(Recording(PCAPS / "location-return-path").inputs)
    moved = replace(resolved, traces=tuple(replace(t, locations=("/not/here",)) for t in resolved.traces))
    with pytest.raises(DialtraceError, match="on a Dask worker: cannot read /not/here"):
        pipeline.diagnose(moved, Cluster(), scheduler=dask.address)


def test_a_worker_killed_part_way_changes_nothing(fleet, embedded, dask):
    killed = []

    def kill_once_joining(info):
        if not killed and info.parts and info.progress:
            pid, spills = max(dask.holders().items(), key=lambda holder: holder[1])
            next(process for process in dask.processes if process.pid == pid).kill()
            killed.append((spills, info.progress))

    assert diagnose(fleet, scheduler=dask.address, watch=kill_once_joining) == embedded
    ((spills, progress),) = killed
    assert spills > 0
    assert progress < 0.7


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "nonsense://x", ""])
def test_a_scheduler_that_is_not_there_is_a_clear_error(fleet, address, monkeypatch):
    monkeypatch.setattr(scheduler, "_CONNECT_S", 0.3)
    with socket.socket() as deaf, pytest.raises(DialtraceError, match="cannot reach a Dask scheduler"):
        deaf.bind(("127.0.0.1", 0))
        diagnose(fleet, scheduler=address.format(port=deaf.getsockname()[1]))


def test_without_dask_it_says_how_to_install_it(fleet, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(DialtraceError, match=r"pip install '\.\[dask\]'"):
        diagnose(fleet, scheduler="tcp://127.0.0.1:1")
