import sys

from tests.scenarios.catalogue import scenario
from tests.scenarios.pod_network import PodNetwork
from tests.scenarios.stage import KAS, KUBELET, SLL, SLL2, Setting, addresses, expect
from tests.scenarios.truth import REFUSAL, SYN, SYN_ACK, Truth, sent_by, to

HOOK_PORT = 9443
SERVICE, POD = "policy/gatekeeper", "policy/gatekeeper-6c9bd"


def cast(stage):
    (master,) = stage.masters(1)
    (worker,) = stage.workers(1)
    network = PodNetwork(stage, [master, worker])
    pod = network.pod(worker, POD, 14, HOOK_PORT)
    service = network.service(SERVICE, 210, pod.address, HOOK_PORT)
    stage.watch(worker, master.address, KAS, 5)
    return master, worker, network, pod, service


def dial_as_api_server(stage, master, address):
    """From a process of that name, which is how a live trace knows who dialled."""
    program = stage.lab.directory / "kube-apiserver"
    program.symlink_to(sys.executable)
    dial = f"import socket; socket.create_connection(({address!r}, 443), 2.5)"

    def attempt():
        done = master.run(program, "-I", "-S", "-c", dial, check=False)
        return "timeout" if "timed out" in done.stderr else done.stderr or "ok"

    return stage.every(0.2, attempt)


@scenario("webhook-unreachable", Setting("10.81.0.0/24", 16, "ens5", 96, SLL2))
def firewall_lets_the_control_plane_dial_only_kubelets(stage):
    master, worker, _, pod, service = cast(stage)
    stage.manifests.webhook(SERVICE)
    worker.filter(f"tcp dport {HOOK_PORT} drop", hook="forward")
    with stage.recording(master):
        stage.poll(master, worker.address, KUBELET, 4)
        outcomes = dial_as_api_server(stage, master, service.address)
    expect(outcomes, timeout=3)
    return Truth(
        fault="webhook-unreachable",
        culprits=[pod.address],
        innocent=addresses([master, worker]),
        needs_context=True,
        story="A firewall passes the API server's dials to kubelets, and drops those to a webhook's pod.",
        evidence="Every connect to the webhook's one endpoint goes unanswered. Its node's kubelet answers.",
        shows={f"{SYN} && {to(pod.address, HOOK_PORT)}": 6},
        lacks=[sent_by(pod.address)],
    )


@scenario("webhook-unreachable-worker", Setting("fd81:1::/64", 16, "eno1", 128, SLL))
def network_policy_shuts_the_aggregator_out(stage):
    master, worker, _, pod, _ = cast(stage)
    stage.manifests.metrics_api(SERVICE, "FailedDiscoveryCheck")
    worker.filter(f"tcp dport {HOOK_PORT} drop", hook="forward")
    with stage.recording(worker):
        probes = stage.poll(worker, pod.address, HOOK_PORT, 3)
        outcomes = stage.poll(master, pod.address, HOOK_PORT, 0.5, timeout_s=2.5)
    expect(outcomes, timeout=3)
    expect(probes, ok=3)
    return Truth(
        fault="webhook-unreachable",
        culprits=[pod.address],
        innocent=addresses([master, worker]),
        needs_context=True,
        story="A NetworkPolicy lets only its own node reach the pod behind an aggregated API.",
        evidence="The kubelet's probes are answered, and none of the API server's connects is.",
        shows={f"{SYN} && {sent_by(master.address)} && {to(pod.address, HOOK_PORT)}": 6},
        lacks=[f"{sent_by(pod.address)} && {to(master.address)}"],
    )


@scenario("webhook-unreachable-healthy-rollout", Setting("10.81.2.0/24", 16, "ens5", 96, SLL2))
def webhook_is_rolled_out(stage):
    master, worker, network, old, service = cast(stage)
    stage.manifests.webhook(SERVICE)
    new = network.pod(worker, "policy/gatekeeper-84f7x", 15, HOOK_PORT)
    stage.manifests.delete("Pod", POD)
    stage.manifests.endpoints(SERVICE, [new.address], HOOK_PORT)
    with stage.recording(master):
        outcomes = stage.poll(master, service.address, 443, 0.9, timeout_s=2)
        stage.at(4)
        stage.stop_listening(old, HOOK_PORT)
        stage.at(8.5)
        service.point_at(new.address, HOOK_PORT)
    assert outcomes["ok"] >= 6 and outcomes["ECONNREFUSED"] >= 3, outcomes
    return Truth(
        innocent=addresses([master, worker, old, new]),
        needs_context=True,
        story="A webhook's old pod stops 4 s before kube-proxy points its Service at the new one.",
        evidence="The old pod, which the dump no longer has, refuses a few connects. The new one answers "
        "all.",
        shows={f"{REFUSAL} && {sent_by(old.address)}": 3, f"{SYN_ACK} && {sent_by(new.address)}": 3},
    )


@scenario("webhook-unreachable-healthy-restart", Setting("fd81:3::/64", 16, "eno1", 128))
def webhooks_container_restarts(stage):
    master, worker, _, pod, service = cast(stage)
    stage.manifests.webhook(SERVICE)
    with stage.recording(master):
        outcomes = stage.poll(master, service.address, 443, 0.9)
        stage.at(3)
        stage.stop_listening(pod, HOOK_PORT)
        stage.at(7.5)
        stage.listen(pod, HOOK_PORT)
    assert outcomes["ok"] >= 6 and outcomes["ECONNREFUSED"] >= 3, outcomes
    return Truth(
        innocent=addresses([master, worker, pod]),
        story="A webhook's container restarts, which takes 4 s.",
        evidence="The pod refuses a few connects, and then answers every one.",
        shows={f"{REFUSAL} && {sent_by(pod.address)}": 3},
    )


@scenario("webhook-unreachable-healthy-one-lost-syn", Setting("10.81.4.0/24", 10, "ens5"))
def one_syn_to_a_webhook_is_lost(stage):
    master, worker, _, pod, service = cast(stage)
    stage.manifests.webhook(SERVICE)
    worker.filter(f"tcp dport {HOOK_PORT} tcp flags == syn numgen inc mod 1000 == 2 drop", hook="forward")
    with stage.recording(master):
        outcomes = stage.poll(master, service.address, 443, 1.2)
    expect(outcomes, ok=4)
    return Truth(
        innocent=addresses([master, worker, pod]),
        story="One of the API server's SYNs to a webhook is lost.",
        evidence="Its retry is answered a second later.",
        shows={f"{SYN} && tcp.analysis.retransmission": 1},
    )
