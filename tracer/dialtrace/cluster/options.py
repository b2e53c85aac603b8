"""Where the cluster context comes from: the flags that every naming or judging command takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ContextOptions:
    cluster: tuple[str, ...] = ()  # files or directories of Kubernetes objects
    kubeconfig: str | None = None
    addresses: str | None = None  # a file with the output of `ip addr`
    node: str | None = None
    vips: tuple[str, ...] = ()
    server_count: int | None = None
