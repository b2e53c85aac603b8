"""kubectl on the laptop, and waiting for the cluster to be well."""

import json
import subprocess
from pathlib import Path

from tests.testbed.layout import MASTERS, STATE, VIP
from tests.testbed.node import CONTROL_PLANE, LAPTOP, NODES, Node, wait_until


def kubectl(*arguments, **options) -> subprocess.CompletedProcess:
    return LAPTOP.run("kubectl", *arguments, **{"timeout": 300, **options})


def answers(*arguments) -> bool:
    return kubectl("--request-timeout=5s", *arguments, check=False).returncode == 0


def listed(*arguments) -> list[dict]:
    """Empty while the API does not answer."""
    done = kubectl("get", *arguments, "--output=json", "--request-timeout=10s", check=False)
    return json.loads(done.stdout)["items"] if done.returncode == 0 else []


def is_ready(each: dict) -> bool:
    conditions = each.get("status", {}).get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def pod_of(app: str, node: Node | None = None) -> dict:
    pods = listed("pods", "--all-namespaces", f"--selector=app={app}")
    pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    return next(pod for pod in pods if node is None or pod["spec"]["nodeName"] == node.name)


def serves(node: Node) -> bool:
    return answers(f"--server=https://{node.address}:6443", "get", "--raw=/readyz")


def kubeconfig_through(node: Node) -> Path:
    """An administrator's, for that API server alone."""
    path = STATE / f"kubeconfig-{node.name}"
    path.write_text((STATE / "kubeconfig").read_text().replace(VIP, node.address))
    return path


def await_serving(node: Node) -> None:
    wait_until(lambda: serves(node), f"the API server on {node.name}")


def _is_well() -> bool:
    objects = listed("nodes,pods,endpointslices", "--all-namespaces")
    nodes, pods, slices = (
        [o for o in objects if o["kind"] == kind] for kind in ("Node", "Pod", "EndpointSlice")
    )
    reported = {node["metadata"]["name"]: node["status"]["addresses"][0]["address"] for node in nodes}
    api = [each for each in slices if each["metadata"]["name"] == "kubernetes"]
    return (
        reported == {name: node.address for name, node in NODES.items()}
        and {end["addresses"][0] for each in api for end in each["endpoints"] or ()} == {*MASTERS.values()}
        and all(is_ready(each) or each["status"].get("phase") == "Succeeded" for each in nodes + pods)
        and sum(pod["metadata"]["namespace"] == "kube-system" for pod in pods) == 4 * len(MASTERS)
        and all(each["endpoints"] for each in slices)
        and all(map(serves, CONTROL_PLANE))
        and answers("logs", "deployment/web", "--tail=1")
    )


def await_well() -> None:
    wait_until(_is_well, "every node, pod and API server to be ready", within_s=300)
