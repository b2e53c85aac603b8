"""A small made-up incident: the API servers cannot reach the kubelet on worker-3."""

from dialtrace.cluster.model import Cluster, Node, Role, Vip
from dialtrace.flows.tick import Source
from dialtrace.rules.diagnosis import (
    Confidence,
    Diagnosis,
    DialPath,
    Evidence,
    Finding,
    Party,
    RowRef,
    Severity,
    Skipped,
    Verdict,
)
from tests.rows import at, flow, tick

IPV4, IPV6 = "192.0.2.{}", "2001:db8:1111:2222:3333:4444:5555:{}"


class Incident:
    def __init__(self, pattern=IPV4, workers=4, seconds=120):
        self.masters = [pattern.format(10 + n) for n in range(3)]
        self.workers = [pattern.format(20 + n) for n in range(workers)]
        self.vip = pattern.format(5)
        nodes = [Node(f"master-{n}", (ip,), control_plane=True) for n, ip in enumerate(self.masters)]
        nodes += [Node(f"worker-{n}", (ip,)) for n, ip in enumerate(self.workers)]
        self.cluster = Cluster(tuple(nodes), vips=(Vip(self.vip, Role.API_VIP, "--vip"),), node="master-0")
        self.rows = []
        for second in range(0, seconds, 10):
            for worker in self.workers:
                self._dial(second, worker, self.vip, 6443, backend_ip=self.masters[0], backend_port=6443)
                down = worker == self.workers[3] and second >= 50
                self._dial(second + 1, self.masters[0], worker, 10250, down, comm="kube-apiserver", pid=4242)
            self._dial(second + 2, self.masters[0], self.masters[1], 2379, comm="kube-apiserver", pid=4242)
        self.failed = [row for row in self.rows if row["handshake"] == "timeout"]

    def _dial(self, second, client, server, port, down=False, **columns):
        number = len(self.rows) + 1
        columns |= {"id": number, "client_port": 40000 + number, "start_time": at(second) + number}
        if down:
            columns |= {"handshake": "timeout", "end_reason": "client_gave_up", "syn_retries": 3}
            columns |= {"end_time": at(second + 8), "drop_reason": "NETFILTER_DROP"}
        else:
            columns |= {"connect_us": 200 + number * 7, "handshake_acked": True}
        self.rows.append(flow(client_ip=client, server_ip=server, server_port=port, **columns))

    @property
    def ticks(self):
        return [tick(self.rows, inputs=("/traces/incident.pcap",), progress=1.0)]

    def live_tick(self, rows, still_open=(), *, number, **info):
        times = {"start_us": at(0), "clock_us": at(130 + number)}
        return tick(rows, still_open, source=Source.LIVE, seen=number, **times | info)

    @property
    def diagnosis(self):
        master, worker = self.masters[0], self.workers[3]
        finding = Finding(
            "port-filtered",
            Severity.FAULT,
            Confidence.OBSERVED,
            "kube-apiserver on master-0 cannot reach the kubelet on worker-3: "
            "7 of 12 connects unanswered; 3 other kubelets answer",
            culprits=(Party(worker, "worker-3"),),
            affected=(Party(master, "master-0"),),
            evidence=(
                Evidence("The last 7 connects drew no answer.", time_us=at(51), frames=(48, 57)),
                Evidence("A filter drops them.", Confidence.INFERRED),
            ),
            next_steps=("On worker-3, run nft list ruleset.", "Capture on worker-3 as well."),
            display_filter="tcp.port == 10250 && tcp.flags.syn == 1",
            paths=(DialPath(master, worker, 10250),),
            examples=tuple(RowRef("master-0", row["id"]) for row in self.failed[:2]),
        )
        skipped = (Skipped("endpoint-is-vip", "--cluster with Endpoints"),)
        return Diagnosis(
            Verdict.FAULT, "1 fault in 108 connections.", (finding,), skipped, ("port-filtered",)
        )
