import json
import sys
import time

import pytest

from dialtrace.errors import DialtraceError
from dialtrace.store import s3
from dialtrace.store.directory import Retention
from dialtrace.store.locations import list_files
from dialtrace.store.parquet import read_info
from dialtrace.store.recording import segments
from dialtrace.store.upload import destination
from tests.lab import Lab
from tests.rows import at
from tests.store import object_store
from tests.store.recorded import Run, client_ports, lookup, read_back, ticks_of, watch

SMALL_BYTES = 80_000


@pytest.fixture
def settings(monkeypatch):
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    for name, value in object_store.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return monkeypatch


@pytest.mark.parametrize("unset", [["AWS_SECRET_ACCESS_KEY"], list(object_store.ENVIRONMENT)])
def test_missing_keys_are_an_error_and_are_not_looked_for(settings, unset):
    for name in unset:
        settings.delenv(name)
    with pytest.raises(DialtraceError, match="needs keys"):
        s3.settings()


def test_keys_pasted_with_a_newline_work_and_are_never_shown(settings):
    settings.setenv("AWS_SECRET_ACCESS_KEY", "lab-secret\n")
    assert s3.settings().secret_key == "lab-secret"
    assert "lab-secret" not in repr(s3.settings())


@pytest.mark.parametrize(
    "address", ["", "s3://", "/backup", "gs://bucket", "s3://lab:lab-secret@bucket", "s3://b?x=1"]
)
def test_a_malformed_address_is_refused_without_repeating_it(settings, address):
    with pytest.raises(DialtraceError, match="s3://BUCKET/PREFIX") as raised:
        destination(address)
    assert "lab-secret" not in str(raised.value)


@pytest.fixture(scope="module")
def storage():
    with Lab() as lab:
        host = lab.host("storage", "192.0.2.50/24")
        object_store.start(host, "traces")
        yield host


@pytest.fixture
def prefix(storage, settings, request):
    """Threads inherit the namespace, so the uploader's requests stay in the lab too."""
    with storage.entered():
        yield f"s3://traces/{request.node.name}"


def outage(storage):
    return storage.filter(f"tcp dport {object_store.PORT} reject with tcp reset")


def wait_until_sent(run):
    deadline = time.monotonic() + 60
    while run.recorder.usage().unsent_segments:
        assert time.monotonic() < deadline, run.warnings
        time.sleep(0.05)


@pytest.mark.live
def test_segments_are_stored_by_date_and_node_and_read_back_the_same(tmp_path, prefix):
    tunnel = watch()
    with Run(tmp_path, retention=Retention(1 << 30, prefix)) as run:
        run.segments([1])
        run.tick(86_400, open_rows=[tunnel])
        run.tick(86_410, open_rows=[tunnel], lookups=[lookup(86_405)])
    assert sum(tick.lookups.num_rows for tick in ticks_of(prefix)) == 1
    stored = [location for location, _ in list_files(prefix) if location.endswith(".parquet")]
    days = ["2026-09-21", "2026-09-21", "2026-09-22"]
    assert [location.rpartition("/")[0] for location in stored] == [
        f"{prefix}/date={day}/node=master-0" for day in days
    ]
    assert stored[-1].endswith(segments(tmp_path)[-1].name)
    assert read_back(prefix)[0].equals(read_back(tmp_path)[0])
    assert client_ports(prefix, since_us=at(86_405)) == [50000]
    assert read_info(stored[0]).clock_us == at(10)
    assert not run.warnings


@pytest.mark.live
def test_an_outage_keeps_segments_past_keep_and_uploads_catch_up(tmp_path, storage, prefix):
    with Run(tmp_path, retention=Retention(SMALL_BYTES, prefix, 1 << 30)) as run:
        with outage(storage):
            run.segments(range(1, 11))
            while not run.warnings:
                time.sleep(0.05)
            assert run.recorder.usage().disk_bytes > SMALL_BYTES
        wait_until_sent(run)
        assert run.recorder.usage().disk_bytes <= SMALL_BYTES
    assert client_ports(prefix) == list(range(1, 11))
    assert [text.split()[0] for text in run.warnings] == ["cannot", "uploads"]


@pytest.mark.live
def test_past_keep_unsent_the_oldest_are_counted_and_a_later_run_sends_the_rest(tmp_path, storage, prefix):
    retention = Retention(SMALL_BYTES, prefix, 2 * SMALL_BYTES)
    with outage(storage), Run(tmp_path, retention=retention) as run:
        run.segments(range(1, 21))
        usage = run.recorder.usage()
    assert SMALL_BYTES < usage.disk_bytes <= 2 * SMALL_BYTES
    assert usage.discarded_segments + usage.unsent_segments == 20
    assert "not uploaded yet" in run.warnings[-1]
    with Run(tmp_path, 200, retention) as run:
        wait_until_sent(run)
    assert client_ports(prefix) == list(range(usage.discarded_segments + 1, 21))


@pytest.mark.live
def test_a_restart_does_not_send_again_what_is_stored(tmp_path, storage, prefix):
    retention = Retention(1 << 30, prefix)
    with Run(tmp_path, retention=retention) as run:
        run.segments([1, 2])
    with outage(storage), Run(tmp_path, 20, retention) as run:
        assert run.recorder.usage().unsent_segments == 0


@pytest.mark.live
def test_every_reader_takes_an_s3_address(tmp_path, storage, prefix):
    with Run(tmp_path, retention=Retention(1 << 30, prefix)) as run:
        run.segments([1, 2, 3])

    def dialtrace(*arguments):
        command = (sys.executable, "-m", "dialtrace", *arguments, "-o", "json")
        return storage.run(*command, env=object_store.environment()).stdout

    assert dialtrace("replay", prefix) == dialtrace("replay", tmp_path) != ""
    assert json.loads(dialtrace("diagnose", prefix))["verdict"] == "healthy"
    assert "6" in dialtrace("query", "select sum(client_port) as total from flows", prefix)


@pytest.mark.live
def test_a_wrong_key_an_empty_prefix_and_an_outage_are_clear_errors(storage, settings, prefix):
    with pytest.raises(DialtraceError, match="there is nothing at"):
        list_files(prefix)
    with outage(storage), pytest.raises(DialtraceError, match=r"cannot list .* at http://127\.0\.0\.1:8333"):
        list_files(prefix)
    settings.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(DialtraceError, match="ACCESS_DENIED"):
        list_files(prefix)


def connects_without_a_route(host):
    names, values = (line.split() for line in host.run("cat", "/proc/net/snmp").stdout.splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


@pytest.mark.live
@pytest.mark.parametrize("keys", [{}, {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}])
def test_nothing_but_the_endpoint_is_dialled_with_keys_or_without(storage, keys):
    before = connects_without_a_route(storage)
    assert storage.request("198.51.100.1", 80) == "ENETUNREACH"  # as any address beyond the lab would be
    command = (sys.executable, "-m", "dialtrace", "replay", "s3://traces/absent")
    run = storage.run(*command, env=object_store.environment(**keys), check=False)
    assert ("there is nothing at" if not keys else "ACCESS_DENIED") in run.stderr
    assert connects_without_a_route(storage) == before + 1
