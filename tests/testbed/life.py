"""Ordinary life, which must raise no fault. In the order in which it happens."""

import time

from tests.testbed import api, cluster, daemons, images
from tests.testbed.api import kubectl
from tests.testbed.episodes import LIFE, life
from tests.testbed.node import CONTROL_PLANE, MASTER_0, MASTER_1, WORKER, wait_until

__all__ = ["LIFE"]


def _await_rollouts() -> None:
    for deployment in api.listed("deployments"):
        kubectl("rollout", "status", f"deployment/{deployment['metadata']['name']}", "--timeout=200s")


@life(MASTER_0, WORKER, in_ci=True)
def first_boot():
    """The kubelets start before any API server, and the add-ons follow."""
    cluster.boot()


@life(MASTER_0, WORKER, in_ci=True)
def rollouts():
    """Every Deployment is restarted: a webhook, CoreDNS, and a metrics server that listens on 10250."""
    kubectl("rollout", "restart", "deployments")
    _await_rollouts()


@life(MASTER_0, WORKER)
def jobs_logs_and_exec():
    """Jobs call the API and finish. A user reads logs, runs commands in pods and meets the webhook."""
    for number in range(2):
        kubectl(
            "create", "job", f"job-{number}", f"--image={images.TOOLS}", "--", "kubectl", "get", "services"
        )
    for node in CONTROL_PLANE:
        through = f"--server=https://{node.address}:6443"
        assert "serving" in kubectl(through, "logs", "deployment/web").stdout
        call = "(echo GET / HTTP/1.0; echo; sleep 0.5) | nc web.default.svc.cluster.local 80"
        assert "200 OK" in kubectl(through, "exec", "deployment/coredns", "--", "sh", "-c", call).stdout
        kubectl(through, "create", "configmap", "probe", "--namespace=guarded", "--dry-run=server")
    kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=200s")
    kubectl("delete", "jobs", "--all")


@life(MASTER_0, WORKER)
def drain():
    """The worker is drained and let back, and its pods return."""
    kubectl("drain", WORKER.name, "--ignore-daemonsets", "--delete-emptydir-data")
    _await_rollouts()
    kubectl("uncordon", WORKER.name)
    kubectl("rollout", "restart", "deployments")
    _await_rollouts()


@life(MASTER_0, WORKER, symptom=f"--server=https://{MASTER_0.address}:6443 logs deployment/web")
def kubelet_restart():
    """The worker's kubelet is down for a few seconds, while a user reads logs."""
    WORKER.stop("kubelet")
    time.sleep(4)
    daemons.start_kubelet(WORKER)


@life(MASTER_0, WORKER, symptom="get namespace default", in_ci=True)
def apiserver_rolling_restart():
    """Each API server's static pod is replaced in turn, as in an upgrade."""
    for node in CONTROL_PLANE:
        daemons.replace_apiserver(node)
        api.await_serving(node)


@life(MASTER_0, MASTER_1, WORKER, symptom="get namespace default", in_ci=True)
def vip_failover():
    """keepalived is stopped on the VIP's holder and started again, so the VIP moves and comes back."""
    MASTER_0.stop("keepalived")
    wait_until(lambda: daemons.holds_vip(MASTER_1), "the VIP to move")
    time.sleep(10)
    daemons.start_keepalived(MASTER_0)
    wait_until(lambda: daemons.holds_vip(MASTER_0), "the VIP to come back")
    time.sleep(10)
