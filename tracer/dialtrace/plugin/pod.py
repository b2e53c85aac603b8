"""The debug pod, and what its status means. deploy/debug-pod/pod.yaml is the same pod."""

import re
import secrets
from typing import Any

SERVICE_ACCOUNT = "dialtrace"
LIFETIME_S = 12 * 3600  # a privileged pod must end even if the laptop that started it never comes back

_STILL_STARTING = ("ContainerCreating", "PodInitializing")


def pod_name(node: str) -> str:
    return f"dialtrace-{re.sub('[^a-z0-9]+', '-', node.lower())[:40].strip('-')}-{secrets.token_hex(3)}"


def manifest(name: str, node: str, image: str, *, with_account: bool) -> dict[str, Any]:
    """It only sleeps. dialtrace runs by exec, so that the pod is still there to copy a file from."""
    account = (
        {"serviceAccountName": SERVICE_ACCOUNT} if with_account else {"automountServiceAccountToken": False}
    )
    container = {
        "name": "dialtrace",
        "image": image,
        "command": ["sleep", str(LIFETIME_S)],
        "securityContext": {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True},
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
        "volumeMounts": [
            {"name": "host", "mountPath": "/host", "readOnly": True, "mountPropagation": "HostToContainer"},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {"app.kubernetes.io/name": "dialtrace", "app.kubernetes.io/component": "debug"},
        },
        "spec": {
            # Naming the node needs no scheduler, and works on a cordoned node.
            "nodeName": node,
            **account,
            "hostNetwork": True,
            "hostPID": True,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": LIFETIME_S,
            "terminationGracePeriodSeconds": 0,
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "volumes": [
                {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
                {"name": "tmp", "emptyDir": {"sizeLimit": "1Gi"}},
            ],
        },
    }


def is_running(pod: dict[str, Any]) -> bool:
    return bool(pod.get("status", {}).get("phase") == "Running")


def why_it_cannot_start(pod: dict[str, Any]) -> str | None:
    """Kubernetes' own reason, or None while there is hope."""
    status = pod.get("status", {})
    for container in status.get("containerStatuses", []):
        state = container.get("state", {})
        stuck = state.get("waiting") or state.get("terminated")
        if stuck and stuck.get("reason") not in (None, *_STILL_STARTING):
            return explained(stuck)
    for condition in status.get("conditions", []):
        if condition.get("type") == "PodScheduled" and condition.get("status") == "False":
            return explained(condition)
    if status.get("phase") in ("Failed", "Succeeded"):
        return explained(status) or "it ended at once"
    return None


def explained(status: dict[str, Any]) -> str:
    return ": ".join(status[key] for key in ("reason", "message") if status.get(key))
