"""Every reading command on s3://, against a real server in the lab."""

import json
import sys

import pytest

from bench.fleet_day import Day, generate
from tests.lab import Lab
from tests.store import object_store

pytestmark = pytest.mark.live

DAY = Day(nodes=6, rows=6000, span_s=3600, rotate_s=1800)
UPLOAD = """
import sys
from pathlib import Path
from dialtrace.store import s3
for path in Path(sys.argv[1]).glob("*/*.parquet"):
    s3.put_object(f"s3://traces/fleet/date=2026-09-22/node={path.parent.name}/{path.name}", path.read_bytes())
s3.put_object("s3://traces/fleet/README", b"not ours")
"""
COUNT = "SELECT count(*) AS connects, count(DISTINCT node) AS nodes FROM flows"


@pytest.fixture(scope="module")
def storage():
    with Lab() as lab:
        host = lab.host("storage", "192.0.2.50/24")
        object_store.start(host, "traces")
        generate(DAY, lab.directory / "fleet")
        upload = (sys.executable, "-c", UPLOAD, lab.directory / "fleet")
        # The server's first write waits for an election.
        assert any(
            not host.run(*upload, env=object_store.environment(), check=False).returncode for _ in range(5)
        )
        yield host


def dialtrace(host, *arguments):
    return host.run(
        sys.executable, "-m", "dialtrace", *arguments, env=object_store.environment(), check=False
    )


def test_an_uploaded_fleet_gives_the_diagnosis_of_its_local_copy(storage):
    remote = dialtrace(storage, "diagnose", "-o", "json", "s3://traces/fleet")
    local = dialtrace(storage, "diagnose", "-o", "json", storage.lab.directory / "fleet")
    assert (remote.returncode, remote.stderr, remote.stdout) == (1, "", local.stdout)
    assert json.loads(remote.stdout)["findings"][0]["location"] == "forward-path"


def test_a_glob_a_key_and_a_local_copy_can_be_mixed(storage):
    folder = storage.lab.directory / "fleet"
    key = f"s3://traces/fleet/date=2026-09-22/node=worker-0/{min((folder / 'worker-0').iterdir()).name}"
    mixed = dialtrace(storage, "query", COUNT, "s3://traces/fleet/*/node=master-*", key, folder / "master-0")
    local = dialtrace(storage, "query", COUNT, folder / "master-*", min((folder / "worker-0").iterdir()))
    assert (mixed.stderr, mixed.stdout) == ("", local.stdout)
    assert mixed.stdout.split()[-1] == "4"


@pytest.mark.parametrize(
    "address", ["s3://traces/nothing", "s3://traces/fleet/x*", "s3://no-such-bucket/fleet"]
)
def test_an_address_with_nothing_behind_it_is_a_clear_error(storage, address):
    done = dialtrace(storage, "replay", address)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
