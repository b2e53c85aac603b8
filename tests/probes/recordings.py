"""Real probe events, kept for the tests without root. `python -m tests.probes.recordings` remakes them."""

import gzip
import socket
from pathlib import Path

from tests.lab import Lab
from tests.probes import outcomes
from tests.probes.tracing import Trace

OUTCOMES = Path(__file__).with_name("outcomes.events.gz")
LOCAL = Path(__file__).with_name("local.events.gz")
LOCAL_CONNECTS = 60


def trace_local_connects(event_log):
    """Both ends are on one host. A third are refused, and the client or the server closes the rest."""
    with Lab() as lab:
        host = lab.host("master")
        with Trace(host, event_log=event_log), host.entered(), socket.create_server(("", 6443)) as listener:
            for index in range(LOCAL_CONNECTS):
                with socket.socket() as near:
                    near.bind(("127.0.0.1", 40000 + index))
                    if near.connect_ex(("127.0.0.1", 6443 if index % 3 else 6444)):
                        continue
                    with listener.accept()[0] as far:
                        near.sendall(b"ping")
                        far.recv(4)
                        if index % 2:
                            near.close()


if __name__ == "__main__":
    with gzip.GzipFile(OUTCOMES, "wb", mtime=0) as log:
        outcomes.trace_all(event_log=log)
    with gzip.GzipFile(LOCAL, "wb", mtime=0) as log:
        trace_local_connects(log)
