"""The context that came with the text."""

from functools import lru_cache
from typing import TYPE_CHECKING

from dialtrace.cluster.model import Cluster
from dialtrace.flows.tick import TraceInfo

if TYPE_CHECKING:
    from dialtrace.logs.transcript import Transcript


def transcripts(info: TraceInfo) -> tuple[str, ...]:
    """Empty unless text was among the inputs."""
    return tuple(dict.fromkeys(part.transcript for part in (info, *info.parts) if part.transcript))


@lru_cache(2)
def transcript_of(encoded: tuple[str, ...]) -> "Transcript":
    from dialtrace.logs.transcript import combined, decoded

    return combined(map(decoded, encoded))


def with_pasted(cluster: Cluster, info: TraceInfo) -> Cluster:
    """The very same cluster where there is no text."""
    if not (encoded := transcripts(info)):
        return cluster
    from dialtrace.logs.transcript import overlaid

    return overlaid(cluster, transcript_of(encoded).cluster)
