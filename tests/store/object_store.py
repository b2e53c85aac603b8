"""A real S3 server, SeaweedFS, on the loopback of a lab host that has no way out."""

import json
import os
import subprocess
import sys
import time

from tests.lab import tools

PORT = 8333
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{PORT}",
    "AWS_ACCESS_KEY_ID": "lab",
    "AWS_SECRET_ACCESS_KEY": "lab-secret",
}
_IDENTITY = {
    "name": "lab",
    "credentials": [{"accessKey": "lab", "secretKey": "lab-secret"}],
    "actions": ["Admin", "Read", "Write", "List"],
}
_FLAGS = (
    "-ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -master.telemetry=false -master.raftHashicorp "
    "-master.electionTimeout=1s -master.volumeSizeLimitMB=16 -volume.max=32 -volume.minFreeSpace=0 "
    "-volume.preStopSeconds=0"
)


def environment(**changed):
    """This process's, with the lab's S3 settings in place of any others. None removes one."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    merged = (
        {name: value for name, value in kept.items() if "proxy" not in name.lower()} | ENVIRONMENT | changed
    )
    return {name: value for name, value in merged.items() if value is not None}


def start(host, bucket):
    data = host.lab.directory / "weed"
    data.mkdir()
    (data / "s3.json").write_text(json.dumps({"identities": [_IDENTITY]}))
    sockets = [f"-filer.localSocket={data}/filer.sock", f"-s3.localSocket={data}/s3.sock"]
    with (data / "log").open("w") as log:
        server = host.spawn(
            *("weed", f"-logdir={data}", "server", f"-dir={data}", f"-s3.config={data}/s3.json"),
            *(f"-s3.port={PORT}", *_FLAGS.split(), *sockets),
            stdout=log,
            stderr=subprocess.STDOUT,
            env=environment(**dict.fromkeys(ENVIRONMENT)),
            cwd=data,
        )
    host.lab.cleanup.callback(server.kill)  # it takes ten seconds to stop when asked
    deadline = time.monotonic() + 90
    while not _listening(host):
        if server.poll() is not None or time.monotonic() > deadline:
            raise tools.LabError(f"SeaweedFS did not start: {(data / 'log').read_text()[-2000:]}")
        time.sleep(0.2)
    host.run("weed", "shell", "-master=127.0.0.1:9333", input=f"s3.bucket.create -name {bucket}\n", cwd=data)
    _warm_up(host, bucket)


def _warm_up(host, bucket):
    """A new master takes one write and then holds the next for 15 s, which would look like an outage."""
    puts = f"for key in 'abc': s3.put_object('s3://{bucket}/warm-up/' + key, bytes(20_000))"
    command = (sys.executable, "-c", f"from dialtrace.store import s3\n{puts}")
    if host.run(*command, env=environment(), check=False).returncode:
        host.run(*command, env=environment())


def _listening(host):
    try:
        host.dial("127.0.0.1", PORT).close()
    except OSError:
        return False
    return True
