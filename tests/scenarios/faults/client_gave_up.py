from contextlib import suppress

from tests.lab import Host
from tests.scenarios.balancers import round_robin
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    API_NAME,
    KAS,
    KUBELET,
    SLL,
    SLL2,
    Setting,
    Stage,
    addresses,
)
from tests.scenarios.truth import SYN, SYN_ACK, Truth, after, sent_by, to

SHORT_BACKOFF_S = (1, 2, 4, 8, 8, 8)
PATIENT_S = (*SHORT_BACKOFF_S, *[8] * 10)
CLIENT_GO_BACKOFF_S = (1, 2, 4, 8, 16, 32, 60)


def retry(stage: Stage, client: Host, address: str, port: int, gaps_s) -> None:
    """Dial until it works or the gaps run out; then keep the connection, or never dial again."""
    time_s = 0.5
    for gap_s in (0, *gaps_s):
        stage.at(time_s := time_s + gap_s)
        with suppress(ConnectionRefusedError):
            return stage.watch(client, address, port, 20, sni=API_NAME)


class ColdStart:
    """A cluster whose only API server comes up late. The capture is on worker-0, with the pods."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        (self.master,) = stage.masters(1)
        (self.worker,) = stage.workers(1)
        self._gaps_s: dict[Host, tuple] = {}
        stage.stop_listening(self.master, KAS)
        self.worker.nat(round_robin(stage.service_ip, 443, [self.master.address]))
        stage.bustle(self.worker)

    def controller(self, name: str, gaps_s, **manifest) -> Host:
        pod = self._stage.pod(self.worker, name, f"10.128.2.{14 + len(self._gaps_s)}/23", **manifest)
        self._stage.listen(pod, 8080, tls=False)
        self._gaps_s[pod] = gaps_s
        return pod

    def play(self, api_up_s: float, alive: list[Host]) -> None:
        stage = self._stage
        with stage.recording(self.worker):
            for pod, gaps_s in self._gaps_s.items():
                stage.meanwhile(retry, stage, pod, stage.service_ip, 443, gaps_s)
            for pod in alive:
                stage.poll(self.worker, pod.address, 8080, 30, tls=False)
            stage.meanwhile(retry, stage, self.worker, self.master.address, KAS, [7] * 20)
            stage.at(api_up_s)
            stage.listen(self.master, KAS)
            stage.poll(self.worker, self.master.address, KAS, 20, sni=API_NAME)

    @property
    def everyone(self) -> list[str]:
        return [self._stage.service_ip, *addresses([self.master, self.worker, *self._gaps_s])]


@scenario("client-gave-up", Setting("10.36.0.0/24", 150, "ens3", 96, SLL2))
def watcher_dies_while_its_process_lives(stage):
    cluster = ColdStart(stage)
    quitter = cluster.controller("kube-service-catalog/controller-manager-r8m2d", SHORT_BACKOFF_S)
    patient = cluster.controller("openshift-dns/dns-default-k4z9p", PATIENT_S)
    cluster.play(api_up_s=42, alive=[quitter])
    return Truth(
        fault="client-gave-up",
        culprits=[quitter.address],
        innocent=cluster.everyone,
        story="A controller retries the API for 31 s and stops trying, though its process lives on. The API "
        "server comes up at 42 s.",
        evidence="The DNS pod and the kubelet connect. The controller, whose longest gap was 8 s, "
        "still answers its liveness probe but never dials again in the remaining two minutes.",
        shows={f"{SYN} && {sent_by(quitter.address)}": 7, f"{SYN_ACK} && {to(patient.address)}": 1},
        lacks=[f"{SYN} && {sent_by(quitter.address)} && {after(35)}"],
    )


@scenario("client-gave-up-server", Setting("2001:db8:36::/64", 140, "eno1", 128))
@scenario("client-gave-up-healthy-reconnects", Setting("2001:db8:37::/64", 120, "eno1", 128), gives_up=False)
def kubelets_wait_for_the_api(stage, gives_up=True):
    (master,) = stage.masters(1)
    *others, last = workers = stage.workers(3)
    stage.stop_listening(master, KAS)
    stage.bustle(master)
    with stage.recording(master):
        for worker in others:
            stage.meanwhile(retry, stage, worker, master.address, KAS, PATIENT_S)
        stage.meanwhile(retry, stage, last, master.address, KAS, [3] * 9 if gives_up else CLIENT_GO_BACKOFF_S)
        stage.poll(master, last.address, KUBELET, 30)
        stage.at(36)
        stage.listen(master, KAS)
    served = {f"{SYN_ACK} && {sent_by(master.address, KAS)} && {to(each.address)}": 1 for each in workers}
    if not gives_up:
        return Truth(
            innocent=addresses([master, *workers]),
            story="The API server comes up at 36 s. worker-2 has backed off furthest, and connects at 63 s.",
            evidence="Every client that was refused later connects and stays.",
            shows=served,
        )
    *of_others, of_last = served
    return Truth(
        fault="client-gave-up",
        culprits=[last.address],
        innocent=addresses([master, *others]),
        story="worker-2's kubelet tries the API ten times, 3 s apart, and stops. The API server comes "
        "up at 36 s.",
        evidence="The other kubelets connect. worker-2 still answers on 10250, but never dials again.",
        shows=dict.fromkeys(of_others, 1),
        lacks=[of_last, f"{SYN} && {sent_by(last.address)} && {after(31)}"],
    )


@scenario("client-gave-up-healthy-backoff", Setting("10.37.0.0/24", 150, "ens3", 96, SLL))
def between_retries(stage):
    cluster = ColdStart(stage)
    waiting = cluster.controller("etcd-backup/agent-t5n8c", (1, 2, 4, 8, 16, 42, 110))
    cluster.play(api_up_s=78, alive=[waiting])
    return Truth(
        innocent=cluster.everyone,
        story="A gRPC client's backoff has grown to 110 s when the API server comes up. The capture "
        "ends first.",
        evidence="It has been silent for 76 s, but its last gap was already 42 s and growing.",
        shows={f"{SYN} && {sent_by(waiting.address)} && {after(70)}": 1},
        lacks=[f"{SYN} && {sent_by(waiting.address)} && {after(77)}"],
    )


@scenario("client-gave-up-healthy-exited", Setting("10.38.0.0/24", 140, "ens3", 96, SLL2))
def job_finished_and_pod_gone(stage):
    cluster = ColdStart(stage)
    job = cluster.controller(
        "openshift-image-registry/pruner-x2f6b", SHORT_BACKOFF_S, owner="Job", phase="Succeeded"
    )
    deleted = cluster.controller("ci/runner-m3j7w", SHORT_BACKOFF_S)
    stage.manifests.delete("Pod", "ci/runner-m3j7w")
    cluster.controller("openshift-dns/dns-default-k4z9p", PATIENT_S)
    cluster.play(api_up_s=42, alive=[])
    return Truth(
        innocent=cluster.everyone,
        needs_context=True,
        story="Two pods retry the API and fall silent before it is up: a Job that finished, and a "
        "deleted pod.",
        evidence="The Job's pod has phase Succeeded, and the other is no longer among the Pods.",
        shows={f"{SYN} && {sent_by(pod.address)}": 7 for pod in (job, deleted)},
        lacks=[f"{sent_by(pod.address)} && tcp && {after(35)}" for pod in (job, deleted)],
    )
