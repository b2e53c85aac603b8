"""Cut what is never read out of kubectl's YAML, which is ten times cheaper than parsing it.

Only block-style entries go, and blank lines take their place, so line numbers stay true.
"""

import re

from dialtrace.cluster.containers import TELLTALES

_UNUSED_KEYS = """
    affinity allocatable blockOwnerDeletion capacity containerStatuses controller
    dnsPolicy enableServiceLinks envFrom features generateName generation imagePullPolicy imagePullSecrets
    images initContainerStatuses initContainers lastHeartbeatTime lastProbeTime lifecycle
    managedFields nodeInfo observedGeneration preemptionPolicy priority qosClass
    resourceVersion resources restartPolicy runtimeHandlers schedulerName
    securityContext selector serviceAccount serviceAccountName startTime
    terminationGracePeriodSeconds terminationMessagePath terminationMessagePolicy tolerations valueFrom
    volumeMounts volumes volumesAttached volumesInUse
"""


def _entries(indent: str, keys: str) -> re.Pattern[str]:
    """A key's line and all that hangs from it. Brackets may close at any indentation, so those stay."""
    names = "|".join(keys.split())
    return re.compile(rf"\n({indent})(?:{names}):(?: [^[{{\n].*+|(?=\n))(?:\n++\1(?:- | ).*+)*+")


_UNUSED = _entries(" ++", _UNUSED_KEYS)
_UNUSED_IN_ORDINARY_PODS = _entries("    ", "annotations")
_UNINDENTED_LINE = re.compile(r"\n(?=[^ \n])")


def pruned(text: str) -> str:
    items = map(_without_ordinary_containers, _UNINDENTED_LINE.split(text))
    return _UNUSED.sub(_blank_lines, "\n".join(items))


def _without_ordinary_containers(item: str) -> str:
    """Of a pod that runs no part of the control plane, only its name, place and addresses matter."""
    if "\n  kind: Pod\n" not in item or not item.startswith("- ") or any(word in item for word in TELLTALES):
        return item
    return _UNUSED_IN_ORDINARY_PODS.sub(_blank_lines, item)


def _blank_lines(entry: re.Match[str]) -> str:
    return "\n" * entry[0].count("\n")
