"""What runs on the cluster: its add-ons, a few applications, and dialtrace's own DaemonSet."""

import base64
import json
import os

import yaml

from tests.lab import tools
from tests.testbed import api, images
from tests.testbed.layout import FILES, STATE
from tests.testbed.node import NODES, Node, wait_until

# The nodes share one kernel, so a tracer is told which namespaces are its node's: the node's own, and
# that of the pod on it that calls the API.
_OPERATOR_NETNS = "/run/operator-netns"
NETNS_FLAGS = ("--netns=/proc/self/ns/net", f"--netns={_OPERATOR_NETNS}")
NETNS_FLAGS_IN_A_POD = ("--netns=/proc/self/ns/net", f"--netns=/host{_OPERATOR_NETNS}")
RECORDING = "var/lib/dialtrace"  # in a node's folder


def _deployment(
    name: str, image: str, command: list, probe: dict, *, replicas=1, namespace="default"
) -> dict:
    """On the worker, unless that is drained."""
    role = "node-role.kubernetes.io/control-plane"
    worker = {"weight": 100, "preference": {"matchExpressions": [{"key": role, "operator": "DoesNotExist"}]}}
    container = {"name": name, "image": image, "command": command}
    container["readinessProbe"] = probe | {"periodSeconds": 2, "timeoutSeconds": 5}
    container["volumeMounts"] = [{"name": "files", "mountPath": "/files"}]
    pod = {
        "containers": [container],
        "volumes": [{"name": "files", "secret": {"secretName": "files"}}],
        "tolerations": [{"key": role, "operator": "Exists"}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [worker]}},
        "terminationGracePeriodSeconds": 2,
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


def _deployments() -> list[dict]:
    def https(name: str, port: int) -> dict:
        probe = {"httpGet": {"port": port, "path": "/readyz", "scheme": "HTTPS"}}
        return _deployment(name, images.DIALTRACE, ["python3", "/files/extension.py", str(port)], probe)

    web = ["sh", "-c", "sleep 2; echo ok > /tmp/index.html; echo serving; exec httpd -f -p 8080 -h /tmp"]
    coredns = ["coredns", "-conf", "/files/Corefile"]
    return [
        _deployment("web", images.TOOLS, web, {"httpGet": {"port": 8080}}),
        _deployment("coredns", images.TOOLS, coredns, {"httpGet": {"port": 8181, "path": "/ready"}}),
        https("policy-webhook", 9443),
        https("metrics-server", 10250),
    ]


def _apply(objects: list[dict]) -> None:
    api.kubectl(
        "apply", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    )


def deploy() -> None:
    key, certificate = STATE / "extension.key", STATE / "extension.crt"
    tools.run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-subj", "/CN=extension", "-addext", "subjectAltName=DNS:policy-webhook.default.svc"),
        *("-days", "365", "-keyout", key, "-out", certificate),
    )
    files = (key, certificate, FILES / "extension.py", FILES / "Corefile")
    api.kubectl("create", "secret", "generic", "files", *(f"--from-file={path}" for path in files))
    wait_until(lambda: api.answers("get", "serviceaccount", "default"), "the controller manager")
    _apply([*yaml.safe_load_all((FILES / "workloads.yaml").read_text()), *_deployments()])
    api.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=280s")
    registrations = (FILES / "registrations.yaml").read_text()
    authority = base64.b64encode(certificate.read_bytes()).decode()
    _apply(list(yaml.safe_load_all(registrations.replace("$AUTHORITY", authority))))
    api.kubectl("rollout", "status", "daemonset/operator", "--timeout=280s")
    for node in NODES.values():
        _link_operator_netns(node)


def _link_operator_netns(node: Node) -> None:
    address = api.pod_of("operator", node)["status"]["podIP"]
    for name in node.run("ls", "/run/netns").stdout.split():
        if f" {address}/" in node.run("ip", "-netns", name, "address").stdout:
            node.run("ln", "-sfn", f"netns/{name}", _OPERATOR_NETNS)


def deploy_recorder() -> None:
    """deploy/ through an overlay, as docs/deploy.md says. All that it changes is to add --netns."""
    overlay = STATE / "my-cluster"
    overlay.mkdir(exist_ok=True)
    path = "/spec/template/spec/containers/0/args/-"
    patch = json.dumps([{"op": "add", "path": path, "value": flag} for flag in NETNS_FLAGS_IN_A_POD])
    kustomization = {
        "resources": [os.path.relpath(tools.REPOSITORY / "deploy", overlay)],
        "patches": [{"target": {"kind": "DaemonSet"}, "patch": patch}],
    }
    (overlay / "kustomization.yaml").write_text(json.dumps(kustomization))
    api.kubectl("apply", "--kustomize", overlay)
    api.kubectl("rollout", "status", "--namespace=dialtrace", "daemonset/dialtrace", "--timeout=280s")
