"""What marks the rows and the connections of `dialtrace check`."""

from enum import StrEnum

COMM = "dialtrace"
# Sent to etcd, which routes nothing by name. Its refusal of a client with no certificate looks like a
# fault on the wire, and this tells a capture that it is none.
MARK_SNI = "dialtrace-check.invalid"


class CheckStage(StrEnum):
    """In order. The last three are the values of `failed_stage`."""

    RESOLVE = "resolve"
    CONNECT = "connect"
    TLS = "tls"
    READYZ = "readyz"
