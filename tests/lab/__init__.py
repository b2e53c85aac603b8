"""A small cluster made of network namespaces, with real sockets, TLS and firewalls. See docs/lab.md."""

from tests.lab.host import Host
from tests.lab.lab import Lab

__all__ = ["Host", "Lab"]
