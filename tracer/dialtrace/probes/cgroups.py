"""The root of the cgroup v2 tree, whose hooks run for every socket on the node."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# A container sees only its own branch. A debug pod has the node's mounts at /host, and its init as pid 1.
_PREFIXES = ("", "/host", "/proc/1/root")
_MOUNTS = ("/sys/fs/cgroup", "/sys/fs/cgroup/unified")
_KUBELETS = ("kubepods", "kubepods.slice", "kubelet.slice")


def _is_root(folder: str) -> bool:
    """Every cgroup but the root has a type."""
    return os.path.exists(f"{folder}/cgroup.controllers") and not os.path.exists(f"{folder}/cgroup.type")


def _is_a_nodes(folder: str) -> bool:
    """The nodes of kind and k3d are containers. There, the cgroup that holds the kubelet's pods must do."""
    has_pods = any(os.path.isdir(f"{folder}/{name}") for name in _KUBELETS)
    return has_pods and os.path.exists(f"{folder}/cgroup.controllers")


@contextmanager
def root_cgroup() -> Iterator[int]:
    folders = [prefix + mount for prefix in _PREFIXES for mount in _MOUNTS]
    folder = next(filter(_is_root, folders), None) or next(filter(_is_a_nodes, folders), None)
    if folder is None:
        raise FileNotFoundError(0, "the root of cgroup v2 is not mounted at /sys/fs/cgroup, here or in /host")
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
