"""What runs on the machines outside any pod, as systemd would run it."""

import json
import time

import yaml

from tests.testbed import images
from tests.testbed.layout import (
    API_NAME,
    BALANCERS,
    FILES,
    GATEWAY,
    MASTERS,
    NIC,
    POD_RANGE,
    POD_SUBNETS,
    VIP,
)
from tests.testbed.node import LAPTOP, Node, wait_until


def start_containerd(node: Node) -> None:
    bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True}
    bridge["ipam"] = {"type": "host-local", "subnet": POD_SUBNETS[node.name]}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    node.write("/etc/kubernetes/cni/pods.conflist", json.dumps(network))
    node.start("containerd", "containerd", "--config", FILES / "containerd.toml")
    wait_until((node.folder / "run/containerd/containerd.sock").exists, f"containerd on {node.name}")
    for image in (images.TOOLS, images.DIALTRACE, *([images.CONTROL_PLANE] if node.name in MASTERS else [])):
        import_image(node, image)


def import_image(node: Node, image: str) -> None:
    node.run("ctr", "--namespace=k8s.io", "images", "import", images.archive(image), timeout=600)


def start_kubelet(node: Node, *flags: str, **environment: str) -> None:
    """Later flags win over earlier ones."""
    files = [f"--config={FILES / 'kubelet.yaml'}", "--kubeconfig=/etc/kubernetes/kubelet.conf"]
    settings = (f"{name}={value}" for name, value in environment.items())
    node.start("kubelet", "env", *settings, "kubelet", *files, f"--node-ip={node.address}", *flags)


def restart_kubelet(node: Node, *flags: str, **environment: str) -> None:
    node.stop("kubelet")
    start_kubelet(node, *flags, **environment)


def start_kube_proxy(node: Node) -> None:
    """Not in a pod: a privileged one gets a writable /proc/sys. The zeros leave conntrack alone."""
    node.start(
        *(
            "kube-proxy",
            "kube-proxy",
            "--kubeconfig=/etc/kubernetes/kube-proxy.conf",
            "--proxy-mode=iptables",
        ),
        *(f"--cluster-cidr={POD_RANGE}", "--oom-score-adj=0", "--conntrack-max-per-core=0"),
        *("--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"),
    )


def start_haproxy(node: Node, backend_port: int = 6443, idle: str = "1h") -> None:
    servers = "".join(f"  server {name} {address}:{backend_port}\n" for name, address in MASTERS.items())
    node.write(
        "/etc/kubernetes/haproxy.cfg",
        (FILES / "haproxy.cfg").read_text().format(vip=VIP, idle=idle) + servers,
    )
    node.start("haproxy", "haproxy", "-db", "-f", "/etc/kubernetes/haproxy.cfg")


def start_keepalived(node: Node) -> None:
    """With keepalived's default kind of VIP: a plain /32, with no label."""
    settings = f"interface {NIC}\nvirtual_router_id 51\npriority {100 - BALANCERS.index(node.name)}\n"
    node.write(
        "/etc/kubernetes/vrrp.conf", f"vrrp_instance api {{\n{settings}virtual_ipaddress {{\n{VIP}\n}}\n}}\n"
    )
    flags = ["--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file=/etc/kubernetes/vrrp.conf"]
    node.start("keepalived", "keepalived", *flags)


def holds_vip(node: Node) -> bool:
    return f" {VIP}/" in node.run("ip", "address").stdout


def start_resolver(api_address: str | None = VIP) -> None:
    """The LAN's DNS server, which knows the API's name."""
    records = [f"@ 5 IN SOA ns hostmaster 1 60 60 60 5\nns.{API_NAME.partition('.')[2]}. 5 IN A {GATEWAY}"]
    records += [f"{API_NAME}. 5 IN A {api_address}"] if api_address else []
    (LAPTOP.folder / "zone").write_text("\n".join(records) + "\n")
    (LAPTOP.folder / "Corefile").write_text(f". {{\nbind {GATEWAY}\nfile {LAPTOP.folder / 'zone'}\n}}\n")
    LAPTOP.start("resolver", "coredns", "-conf", LAPTOP.folder / "Corefile")


def edit_static_pod(node: Node, name: str, edit) -> None:
    """`edit` changes the pod in place. The kubelet never sees half a file."""
    path = node.kubernetes / "manifests" / f"{name}.yaml"
    pod = yaml.safe_load(path.read_text())
    edit(pod)
    partial = node.kubernetes / "partial.yaml"
    partial.write_text(yaml.safe_dump(pod))
    partial.rename(path)


def replace_apiserver(node: Node, *flags: str) -> None:
    """With one that has kubeadm's flags and these. Returns once the old one is gone."""

    def edit(pod: dict) -> None:
        command = pod["spec"]["containers"][0]["command"]
        notes = pod["metadata"]["annotations"]
        command[int(notes.setdefault("testbed/kubeadm-words", str(len(command)))) :] = flags
        notes["testbed/replaced-at"] = str(time.time())

    old = node.pids("kube-apiserver")
    edit_static_pod(node, "kube-apiserver", edit)
    wait_until(lambda: not {*old} & {*node.pids("kube-apiserver")}, f"the API server on {node.name} to end")
