"""Real probe events, kept for the tests without root. `python -m tests.probes.recordings` remakes them."""

import gzip
import io
import socket
import struct
from pathlib import Path

from tests.lab import Lab
from tests.probes import outcomes
from tests.probes.tracing import Trace

OUTCOMES = Path(__file__).with_name("outcomes.events.gz")
LOCAL = Path(__file__).with_name("local.events.gz")
LOCAL_CONNECTS = 60


def split(stream):
    at = 0
    while at < len(stream):
        [size] = struct.unpack_from("=H", stream, at)
        yield stream[at : at + size]
        at += size


def trace_local_connects(event_log):
    """Both ends are on one host. A third are refused, and the client or the server closes the rest."""
    with Lab() as lab:
        host = lab.host("master")
        host.serve(10250)
        lab.cleanup.enter_context(host.dial("127.0.0.1", 10250))  # so that the recording ends with a survey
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
    for path, trace in ((OUTCOMES, outcomes.trace_all), (LOCAL, trace_local_connects)):
        trace(event_log=(log := io.BytesIO()))
        path.write_bytes(gzip.compress(log.getvalue(), mtime=0))
