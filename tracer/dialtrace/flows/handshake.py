"""The classifier of native/handshake.c, for a source written in Python."""

from enum import IntEnum

from dialtrace.flows import _handshake
from dialtrace.flows.schema import Handshake


class Answer(IntEnum):
    """`enum answer` in native/handshake.h."""

    NONE = 0
    SYN_ACK = 1
    RESET = 2
    UNREACHABLE = 3
    LOCAL_ERROR = 4


def handshake_of(answer: Answer, waited_us: int) -> Handshake:
    """Judge a connect whose client is no longer waiting."""
    return Handshake(_handshake.finished(answer, waited_us))
