"""The faults that can be made on the cluster. Each mends what it broke, also when it is interrupted."""

import os
import signal
from contextlib import contextmanager

from tests.testbed import api, daemons
from tests.testbed.api import kubectl
from tests.testbed.episodes import FAULTS, fault
from tests.testbed.layout import API_NAME, FILES, GATEWAY, NIC, VIP
from tests.testbed.node import LAPTOP, MASTER_0, MASTER_1, MASTER_2, WORKER, Node, wait_until

__all__ = ["FAULTS"]

THROUGH_MASTER_0 = f"--server=https://{MASTER_0.address}:6443"
EXEC = f"{THROUGH_MASTER_0} exec deployment/web -- true"
READ = "get namespace default --request-timeout=10s"


@contextmanager
def undone_by(mend, *arguments):
    try:
        yield
    finally:
        mend(*arguments)


def firewall(node: Node, hook: str, *rules: str):
    chain = f"chain fault {{ type filter hook {hook} priority -10; {'; '.join(rules)}; }}"
    node.run("nft", "-f", "-", input=f"table inet fault {{\n{chain}\n}}\n")
    return undone_by(node.run, "nft", "delete table inet fault")


@contextmanager
def kubelet_with(node: Node, *flags: str, **environment: str):
    with undone_by(daemons.restart_kubelet, node):
        daemons.restart_kubelet(node, *flags, **environment)
        yield


@contextmanager
def apiserver_with(node: Node, flag: str):
    def mend():
        daemons.replace_apiserver(node)
        api.await_serving(node)
        daemons.restart_kubelet(node)  # its retries may have backed off to a minute

    with undone_by(mend):
        daemons.replace_apiserver(node, flag)
        yield


@contextmanager
def haproxy_with(**settings):
    def restart(settings):
        MASTER_0.stop("haproxy")
        daemons.start_haproxy(MASTER_0, **settings)

    with undone_by(restart, {}):
        restart(settings)
        yield


@contextmanager
def api_name_giving(address: str | None):
    def restart(address):
        LAPTOP.stop("resolver")
        daemons.start_resolver(address)

    with undone_by(restart, VIP):
        restart(address)
        yield


def stopped(node: Node, program: str):
    (pid,) = node.pids(program)
    os.kill(pid, signal.SIGSTOP)
    return undone_by(lambda: pid in node.pids(program) and os.kill(pid, signal.SIGCONT))


@contextmanager
def node_ip(node: Node, address: str):
    def report(address):
        daemons.restart_kubelet(node, f"--node-ip={address}")
        get = ("get", "node", node.name, "--output=jsonpath={.status.addresses[0].address}")
        wait_until(lambda: kubectl(*get, check=False).stdout == address, f"{node.name} to report {address}")

    def mend():
        report(node.address)
        # A pod on the host's network keeps the address that it was first given.
        for pod in api.listed("pods", "--all-namespaces", f"--field-selector=status.podIP={address}"):
            if "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {}):
                kubectl("delete", "pod", pod["metadata"]["name"], "--namespace=kube-system", "--wait=false")
        daemons.restart_kubelet(node)

    with undone_by(mend):
        report(address)
        yield


@fault("port-filtered", MASTER_0, symptom=EXEC, in_ci=True)
def kubelet_port_filtered():
    """A firewall on worker-0 drops port 10250, so logs and exec time out there."""
    with firewall(WORKER, "input", f"iifname {NIC} tcp dport 10250 drop"):
        yield [WORKER.address]


@fault("firewall-reject", MASTER_0, symptom=EXEC, lasts_s=12)
def kubelet_port_rejected():
    """A firewall on worker-0 rejects port 10250, as firewalld does by default."""
    with firewall(WORKER, "input", f"iifname {NIC} tcp dport 10250 reject with icmpx admin-prohibited"):
        yield [WORKER.address]


@fault("listener-down", MASTER_2, in_ci=True)
def apiserver_crash_loop():
    """master-2's API server is given a flag that it does not know, and exits each time it is started."""
    with apiserver_with(MASTER_2, "--no-such-flag"):
        yield [MASTER_2.address]


@fault("server-hung", MASTER_0, symptom=f"{THROUGH_MASTER_0} {READ}", lasts_s=25, in_ci=True)
def etcd_stopped():
    """master-0's etcd is stopped with SIGSTOP, and the API server hangs behind it."""
    with stopped(MASTER_0, "etcd"):
        yield [MASTER_0.address, "127.0.0.1"]


@fault("server-hung", MASTER_0, symptom=READ, lasts_s=25)
def apiserver_stopped():
    """master-1's API server is stopped with SIGSTOP. Its kernel goes on accepting connections."""
    with stopped(MASTER_1, "kube-apiserver"):
        yield [MASTER_1.address]


@fault("dns-failure", WORKER, lasts_s=15)
def api_name_missing():
    """The API's name is deleted from DNS, and worker-0's kubelet restarts."""
    with undone_by(daemons.restart_kubelet, WORKER), api_name_giving(None):
        daemons.restart_kubelet(WORKER)
        yield [GATEWAY]


@fault("dns-wrong-address", WORKER)
def api_name_stale():
    """The API's name gives an address that nothing has, and worker-0's kubelet restarts."""
    with undone_by(daemons.restart_kubelet, WORKER), api_name_giving("192.0.2.77"):
        daemons.restart_kubelet(WORKER)
        yield ["192.0.2.77"]


@fault("certificate-rejected", WORKER, lasts_s=15)
def kubelet_trusts_wrong_ca():
    """worker-0's kubelet trusts another authority than the one that signed the API's certificate."""
    wrong = "/etc/kubernetes/wrong-ca.conf"
    WORKER.run("cp", "/etc/kubernetes/kubelet.conf", wrong)
    authority = f"--certificate-authority={MASTER_0.kubernetes / 'pki/front-proxy-ca.crt'}"
    WORKER.run("kubectl", f"--kubeconfig={wrong}", "config", "set-cluster", "kubernetes", authority)
    with kubelet_with(WORKER, f"--kubeconfig={wrong}"):
        yield [VIP, API_NAME]  # a log gives only the name


@fault("proxy-in-the-way", WORKER, lasts_s=15)
def kubelet_behind_proxy():
    """worker-0's kubelet has HTTPS_PROXY set and no NO_PROXY. The proxy lets only port 443 through."""
    (LAPTOP.folder / "tinyproxy.conf").write_text(f"Listen {GATEWAY}\nPort 3128\nConnectPort 443\n")
    LAPTOP.start("proxy", "tinyproxy", "-d", "-c", LAPTOP.folder / "tinyproxy.conf")
    with undone_by(LAPTOP.stop, "proxy"), kubelet_with(WORKER, HTTPS_PROXY=f"http://{GATEWAY}:3128"):
        yield [GATEWAY]


@fault("balancer-no-backend", WORKER, lasts_s=18)
def balancer_has_wrong_port():
    """haproxy is given the wrong port for every API server."""
    with haproxy_with(backend_port=6444):
        yield [VIP, API_NAME]


@fault("idle-timeout", WORKER, lasts_s=45)
def balancer_drops_idle_connections():
    """haproxy closes a connection after 8 s of silence, which cuts the watches."""
    with haproxy_with(idle="8s"):
        yield [VIP]


@fault("packet-loss", MASTER_0, symptom=READ, lasts_s=30)
def lossy_link():
    """master-2 loses one in eight of the TCP segments that it is sent."""
    with firewall(MASTER_2, "input", f"iifname {NIC} meta l4proto tcp numgen random mod 8 0 drop"):
        yield [MASTER_2.address]


@fault("slow-path", MASTER_0, lasts_s=25)
def congested_link():
    """The link to master-2 is slow and full, so that its packets queue for a third of a second."""
    queue = ("dev", MASTER_2.name, "root")
    LAPTOP.run("tc", "qdisc", "add", *queue, "tbf", "rate", "4mbit", "burst", "16k", "limit", "4m")
    LAPTOP.start("cross-traffic", "python3", FILES / "cross_traffic.py", MASTER_2.address)
    with undone_by(LAPTOP.run, "tc", "qdisc", "delete", *queue), undone_by(LAPTOP.stop, "cross-traffic"):
        yield [MASTER_2.address]


@fault(
    "webhook-unreachable",
    MASTER_0,
    symptom=f"{THROUGH_MASTER_0} create configmap probe --namespace=guarded --dry-run=server",
    in_ci=True,
)
def webhook_filtered():
    """worker-0 drops what other nodes send to the webhook's pod. Its own kubelet's probes still pass."""
    with firewall(WORKER, "forward", f"iifname {NIC} tcp dport 9443 drop"):
        yield [api.pod_of("policy-webhook")["status"]["podIP"], "10.96.0.43"]


@fault("service-no-endpoints", MASTER_0, symptom=f"{THROUGH_MASTER_0} get --raw /apis/metrics.k8s.io/v1beta1")
def apiservice_without_endpoints():
    """The metrics server is scaled to nothing, and its APIService stays."""
    kubectl("scale", "deployment/metrics-server", "--replicas=0")
    with undone_by(kubectl, "scale", "deployment/metrics-server", "--replicas=1"):
        yield ["10.96.0.44"]


@fault("service-not-translated", WORKER, in_ci=True)
def kube_proxy_rules_flushed():
    """kube-proxy is down on worker-0, and its rules are flushed."""
    WORKER.stop("kube-proxy")
    with undone_by(daemons.start_kube_proxy, WORKER):
        WORKER.run("iptables", "--table=nat", "--flush")
        yield [WORKER.address]


@fault("etcd-partition", MASTER_2, lasts_s=25)
def etcd_member_cut_off():
    """A firewall on master-2 drops etcd's peer traffic in both directions."""
    with firewall(MASTER_2, "input", *(f"iifname {NIC} tcp {end} 2380 drop" for end in ("dport", "sport"))):
        yield [MASTER_2.address]


@fault("advertised-address-wrong", MASTER_0, symptom=EXEC)
def node_ip_on_wrong_nic():
    """worker-0's kubelet reports the address of a second NIC, on a network that the masters cannot reach."""
    wrong = "10.0.2.15"
    WORKER.ip("link add nat0 up type bridge", f"address add {wrong}/24 dev nat0")
    with undone_by(WORKER.ip, "link delete nat0"), node_ip(WORKER, wrong):
        yield [wrong]


@fault("node-ip-is-vip", MASTER_0, lasts_s=2, flags=("--vip", VIP), in_ci=True)
def node_ip_is_declared_vip():
    """master-0's kubelet has the VIP as its --node-ip. dialtrace is told the VIP."""
    with node_ip(MASTER_0, VIP):
        yield [VIP]


@fault("node-ip-is-vip", MASTER_0, lasts_s=2)
def node_ip_is_plain_vip():
    """master-0's kubelet has the VIP as its --node-ip. Nothing declares the VIP, which is a plain /32."""
    with node_ip(MASTER_0, VIP):
        yield [VIP]


@fault("endpoint-is-vip", MASTER_0, lasts_s=8)
def advertise_address_is_vip():
    """master-0's API server advertises the VIP, which joins the kubernetes Service's endpoints."""
    with apiserver_with(MASTER_0, f"--advertise-address={VIP}"):
        wait_until(
            lambda: VIP in kubectl("get", "endpoints", "kubernetes", check=False).stdout, "the endpoint"
        )
        api.await_serving(MASTER_0)
        yield [VIP]
