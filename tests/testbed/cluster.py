"""Bringing the cluster up, and removing it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from tests.lab import namespaces, tools
from tests.lab.tools import LabError
from tests.testbed import api, cgroups, daemons, kubeadm, workloads
from tests.testbed.layout import BALANCERS, GATEWAY, MASTERS, NIC, POD_SUBNETS, STATE
from tests.testbed.node import CONTROL_PLANE, LAPTOP, MASTER_0, NODES, wait_until

_MACHINES = (LAPTOP, *NODES.values())


def is_up() -> bool:
    return STATE.exists()


def refuse_a_second() -> None:
    if is_up():
        raise LabError(f"{STATE} exists, so there is a cluster already. `sudo make cluster-down` removes it.")


def assemble() -> None:
    """Everything short of the kubelets: the machines, their LAN, containerd, the images, kubeadm's files."""
    refuse_a_second()
    STATE.mkdir(mode=0o700)
    cgroups.create([machine.name for machine in _MACHINES])
    for machine in _MACHINES:
        machine.folder.mkdir()
        tools.run("ip", "netns", "add", machine.netns)
    _wire()
    daemons.start_resolver()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: node.confine(), NODES.values()))
        runtimes = pool.map(daemons.start_containerd, NODES.values())
        for name in BALANCERS:
            daemons.start_keepalived(NODES[name])
        kubeadm.write_files()
        list(runtimes)
    wait_until(lambda: daemons.holds_vip(MASTER_0), "the VIP")


def _wire() -> None:
    """One LAN that leads nowhere: its gateway drops what it is sent, as a router with no route might."""
    LAPTOP.ip("link set lo up", "link add lan up type bridge", f"address add {GATEWAY}/24 dev lan")
    LAPTOP.run("sysctl", "net.bridge.bridge-nf-call-iptables=0", "net.ipv4.ip_forward=0")
    for node in NODES.values():
        LAPTOP.ip(
            f"link add {node.name} type veth peer name {NIC} netns {node.netns}",
            f"link set {node.name} master lan up",
        )
        node.ip(
            *("link set lo up", f"address add {node.address}/24 dev {NIC}", f"link set {NIC} up"),
            f"route add default via {GATEWAY}",
            *(f"route add {POD_SUBNETS[o.name]} via {o.address}" for o in NODES.values() if o != node),
        )
        settings = ("ipv4.ip_forward", "ipv4.ip_nonlocal_bind", "bridge.bridge-nf-call-iptables")
        tools.run("ip", "netns", "exec", node.netns, "sysctl", *(f"net.{name}=1" for name in settings))


def boot() -> None:
    for name in BALANCERS:
        daemons.start_haproxy(NODES[name])
    for node in NODES.values():
        daemons.start_kubelet(node)
    wait_until(lambda: len(api.listed("nodes")) == len(NODES), "the nodes to register", within_s=400)
    # What `kubeadm init` does after its phases that write files.
    for binding in (
        "kubeadm:cluster-admins --clusterrole=cluster-admin --group=kubeadm:cluster-admins",
        "kubelet-api --clusterrole=system:kubelet-api-admin --user=kube-apiserver-kubelet-client",
    ):
        api.kubectl("create", "clusterrolebinding", *binding.split())
    # A kubelet that could not yet list its static pods in the API waits over a minute to try again.
    for node in CONTROL_PLANE:
        api.await_serving(node)
        daemons.restart_kubelet(node)
    kubeadm.phase(MASTER_0, "upload-config kubeadm")
    api.kubectl("label", "nodes", *MASTERS, "node-role.kubernetes.io/control-plane=")
    api.kubectl("taint", "nodes", *MASTERS, "node-role.kubernetes.io/control-plane:NoSchedule")
    for node in NODES.values():
        api.kubectl(
            "patch", "node", node.name, f'--patch={{"spec": {{"podCIDR": "{POD_SUBNETS[node.name]}"}}}}'
        )
        daemons.start_kube_proxy(node)
    workloads.deploy()
    api.await_well()


def down() -> None:
    """A node's mounts go with its last process."""
    cgroups.remove()
    for machine in _MACHINES:
        namespaces.remove(machine.netns)
    if STATE.exists():
        shutil.rmtree(STATE)
