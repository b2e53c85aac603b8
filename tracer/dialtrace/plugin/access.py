"""Which nodes are meant, and what it takes to start a pod on them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dialtrace.cli.console import warn
from dialtrace.errors import DialtraceError
from dialtrace.plugin.kubectl import Kubectl
from dialtrace.plugin.pod import SERVICE_ACCOUNT

NAMESPACE = "dialtrace"  # the one that deploy/ makes


@dataclass(frozen=True)
class Access:
    kubectl: Kubectl  # in the namespace for the pods
    image: str
    with_account: bool
    timeout_s: float  # for a pod to start

    @classmethod
    def find(cls, kubectl: Kubectl, namespace: str | None, image: str | None, timeout_s: float) -> "Access":
        ours = kubectl.within(namespace or NAMESPACE)
        with_account = ours.get_if_allowed("serviceaccount", SERVICE_ACCOUNT) is not None
        image = image or _recorder_image(ours)
        if not with_account:
            warn(
                "no dialtrace service account, so no cluster names. `kubectl apply -k deploy/access` adds it."
            )
        return cls(ours if with_account or namespace else kubectl, image, with_account, timeout_s)


def _recorder_image(kubectl: Kubectl) -> str:
    recorder = kubectl.get_if_allowed("daemonset", "dialtrace")
    if recorder is None:
        raise DialtraceError(
            "no image: give --image or set DIALTRACE_IMAGE. None is published; "
            "docs/deploy.md shows how to build one and push it to your registry."
        )
    return str(recorder["spec"]["template"]["spec"]["containers"][0]["image"])


def _runs_linux(node: dict[str, Any]) -> bool:
    return bool(node["metadata"].get("labels", {}).get("kubernetes.io/os", "linux") == "linux")


def chosen_nodes(kubectl: Kubectl, names: Sequence[str], selector: str | None) -> list[str]:
    """Those named and those selected, less any that does not run Linux."""
    found = {}
    for name in names:
        if (node := kubectl.get("node", name)) is None:
            raise DialtraceError(f"there is no node '{name}'. `{kubectl.argv[0]} get nodes` lists them.")
        found[name] = node
    if selector is not None:
        selected = json.loads(kubectl.run("get", "nodes", f"--selector={selector}", "--output=json"))["items"]
        if not selected:
            raise DialtraceError(
                f"no node matches '{selector}'. `{kubectl.argv[0]} get nodes --show-labels` lists the labels."
            )
        found |= {node["metadata"]["name"]: node for node in selected}
    others = [name for name, node in found.items() if not _runs_linux(node)]
    if len(others) == len(found):
        raise DialtraceError(f"{others[0]} does not run Linux. Trace the other end: a control-plane node.")
    for name in others:
        warn(f"{name} does not run Linux, and is left out")
    return [name for name in found if name not in others]
