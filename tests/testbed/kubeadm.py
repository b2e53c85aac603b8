"""Certificates, kubeconfigs and static pods, from kubeadm's own phases."""

import shutil

import yaml

from tests.testbed import images
from tests.testbed.daemons import edit_static_pod
from tests.testbed.layout import API_NAME, MASTERS, POD_RANGE, SERVICE_RANGE, STATE, VIP
from tests.testbed.node import CONTROL_PLANE, MASTER_0, NODES, Node

_CONFIGURATION = "/etc/kubernetes/kubeadm.yaml"
_SHARED_KEYS = ("ca.*", "sa.*", "front-proxy-ca.*", "etcd/ca.*")


def _flags(**values: str) -> list[dict]:
    return [{"name": name.replace("_", "-"), "value": value} for name, value in values.items()]


def _configuration(node: Node) -> str:
    members = ",".join(f"{name}=https://{address}:2380" for name, address in MASTERS.items())
    version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    this_node = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": node.address},
        "nodeRegistration": {"name": node.name, "criSocket": "unix:///run/containerd/containerd.sock"},
    }
    cluster = {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": node.run("kubeadm", "version", "--output=short").stdout.strip(),
        "controlPlaneEndpoint": f"{API_NAME}:6443",
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"podSubnet": POD_RANGE, "serviceSubnet": SERVICE_RANGE},
        "etcd": {"local": {"extraArgs": _flags(initial_cluster=members, unsafe_no_fsync="true")}},
        "apiServer": {
            "certSANs": [VIP],
            # haproxy has port 6443 of the VIP. With no grace period, watches delay a restart by a minute.
            "extraArgs": _flags(bind_address=node.address, shutdown_watch_termination_grace_period="1s"),
        },
        "controllerManager": {"extraArgs": _flags(allocate_node_cidrs="false")},
    }
    return yaml.safe_dump_all([version | this_node, version | cluster])


def phase(node: Node, name: str) -> None:
    node.run("kubeadm", "init", "phase", *name.split(), f"--config={_CONFIGURATION}")


def _fit_to_the_programs_at_hand(pod: dict) -> None:
    (container,) = pod["spec"]["containers"]
    container["image"] = images.CONTROL_PLANE
    # kubeadm has the node create these folders, and the node's root is read-only.
    foreign = {each["name"] for each in pod["spec"]["volumes"] if each["hostPath"]["path"].startswith("/usr")}
    pod["spec"]["volumes"] = [each for each in pod["spec"]["volumes"] if each["name"] not in foreign]
    container["volumeMounts"] = [each for each in container["volumeMounts"] if each["name"] not in foreign]
    container["startupProbe"] |= {"initialDelaySeconds": 1, "periodSeconds": 2, "failureThreshold": 120}
    if container["name"] == "etcd":  # conda-forge's is 3.4
        newer = ("--feature-gates", "--experimental-", "--watch-progress")
        container["command"] = [word for word in container["command"] if not word.startswith(newer)]
        for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
            container[probe]["httpGet"]["path"] = "/health"


def _kubeconfig(user: str, *flags: str) -> str:
    command = ["kubeadm", "kubeconfig", "user", f"--config={_CONFIGURATION}", f"--client-name={user}", *flags]
    return MASTER_0.run(*command).stdout


def write_files() -> None:
    for node in CONTROL_PLANE:
        node.write(_CONFIGURATION, _configuration(node))
        if node != MASTER_0:
            _copy_keys(node, _SHARED_KEYS)
        for name in ("certs all", "kubeconfig all", "control-plane all", "etcd local"):
            phase(node, name)
        for manifest in list((node.kubernetes / "manifests").iterdir()):
            edit_static_pod(node, manifest.stem, _fit_to_the_programs_at_hand)
    proxy = _kubeconfig("system:kube-proxy")
    for node in NODES.values():
        (node.kubernetes / "kube-proxy.conf").write_text(proxy)
        if node not in CONTROL_PLANE:
            _copy_keys(node, ["ca.crt"])
            kubelet = _kubeconfig(f"system:node:{node.name}", "--org=system:nodes")
            (node.kubernetes / "kubelet.conf").write_text(kubelet)
    # The laptop has this machine's resolver, which does not know the API's name.
    administrator = (MASTER_0.kubernetes / "super-admin.conf").read_text()
    (STATE / "kubeconfig").write_text(administrator.replace(API_NAME, VIP))


def _copy_keys(node: Node, patterns) -> None:
    (node.kubernetes / "pki/etcd").mkdir(parents=True)
    for pattern in patterns:
        for path in (MASTER_0.kubernetes / "pki").glob(pattern):
            shutil.copy(path, node.kubernetes / path.relative_to(MASTER_0.kubernetes))
