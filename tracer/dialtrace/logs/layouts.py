"""Where each kind of dump keeps what. A file's path says what it holds, and whose log it is."""

import re
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import NamedTuple

from dialtrace.cluster.manifests import holds_objects
from dialtrace.cluster.model import Cluster


class Holding(Enum):
    OBJECTS = auto()
    EVENTS = auto()
    CHECKS = auto()
    LOG = auto()
    PASTE = auto()


class Place(NamedTuple):
    holding: Holding
    namespace: str | None = None
    pod: str | None = None
    node: str | None = None


_NS, _POD, _NODE = (rf"(?P<{name}>[^/]+)" for name in ("namespace", "pod", "node"))
_LOGS = [
    re.compile(rf"(?:^|/){pattern}(?:\.gz)?$")
    for pattern in (
        rf"namespaces/{_NS}/pods/{_POD}/.+\.log[^/]*",  # must-gather, and Insights' conditional gatherers
        r"host_service_logs/[^/]+/[^/]+\.log",
        rf"nodes/{_NODE}/[^/]+_logs_\w+",
        rf"config/pod/{_NS}/(?:logs/)?{_POD}/[^/]+\.log",  # Insights
        rf"config/node/logs/{_NODE}\.log",
        rf"cluster-resources/pods/logs/{_NS}/{_POD}/[^/]+\.log",  # troubleshoot.sh
        rf"{_NS}/{_POD}/logs\.txt",  # kubectl cluster-info dump
        r"(?P<namespace>[a-z0-9-]+)_(?P<pod>[^/_]+)_[0-9a-f-]{32,36}/[^/]+/\d+\.log[^/]*",  # /var/log/pods
    )
]
# Never opened: credentials, and bulk that holds no dial.
_PASSED_OVER = re.compile(
    r"(?:^|/)(?:secrets?|image-pull-secrets|audit_logs|monitoring|\.[^/.][^/]*|__MACOSX)[/.]|kubeconfig|"
    r"(?:^|/)\.[^/]*$"
)
_TEXT_SUFFIXES = re.compile(
    r"(?:\.(?:log|txt|out|md|eml)(?:[.-]\d+)?|(?:^|/)(?:syslog|messages|dmesg))(?:\.gz|\.xz|\.zst|\.bz2)?$"
)
_CONTROL_PLANE_PODS = (
    "kube-apiserver",
    "etcd",
    "kube-controller-manager",
    "kube-scheduler",
    "konnectivity",
    "haproxy",
)
# What is at or near the top of each kind of dump.
DUMP_SIGNS = (
    "cluster-scoped-resources",
    "namespaces/*/pods",
    "namespaces/*/core",
    "pod_network_connectivity_check",
    "cluster-resources",
    "config/node",
    "insights-operator",
    "kube-system/pods.*",
)


def place_of(path: str) -> Place | None:
    """None for a file that is not worth opening."""
    path = path[-1000:]
    if _PASSED_OVER.search(path):
        return None
    for pattern in _LOGS:
        if found := pattern.search(path):
            place = Place(Holding.LOG, **found.groupdict())
            return place if _is_control_plane(place) else None
    parts = PurePosixPath(path)
    if parts.suffix in (".yaml", ".yml", ".json"):
        if "podnetworkconnectivitycheck" in path.lower() and "customresourcedefinitions" not in path:
            return Place(Holding.CHECKS)
        if "events" in (parts.stem, parts.parent.name):
            return Place(Holding.EVENTS)
    if holds_objects(path):
        return Place(Holding.OBJECTS)
    return Place(Holding.PASTE) if _TEXT_SUFFIXES.search(path) else None


def _is_control_plane(place: Place) -> bool:
    if place.namespace is None or place.pod is None:
        return True
    return Cluster().is_system_namespace(place.namespace) or place.pod.startswith(_CONTROL_PLANE_PODS)
