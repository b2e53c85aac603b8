"""The entries by what they dialled, and which of that is the control plane."""

import re
from collections import defaultdict
from enum import Enum, auto
from typing import NamedTuple

from dialtrace.cluster.ip import canonical
from dialtrace.cluster.model import Service
from dialtrace.flows import ports
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.logs.phrases import Topic
from dialtrace.logs.prompts import CLIENTS
from dialtrace.logs.statements import host_of
from dialtrace.rules.case import Case, grouped
from dialtrace.rules.logged.entries import only
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.pasted import transcript_of, transcripts

# The `kubernetes` Service as kubeadm, OpenShift, k3s, Kubespray, EKS and Rancher set it up.
_USUAL_API_SERVICES = frozenset(
    {"10.96.0.1", "172.30.0.1", "fd02::1", "10.43.0.1", "10.233.0.1", "10.100.0.1", "10.254.0.1"}
)
_NOT_THE_CONTROL_PLANE = (Callee.PROBE, Callee.REGISTRY, Callee.CLIENT)
_API_BACKENDS = ("api", "kub", "k8s", "k3s", "rke", "master", "control", "6443")
_KUBERNETES = ("default", "kubernetes")


class Phase(Enum):
    """Which part of reaching a server."""

    CONNECT = auto()
    LOOKUP = auto()
    PROXY = auto()
    BACKEND = auto()
    KERNEL = auto()


class Dialled(NamedTuple):
    phase: Phase
    host: str | None  # an address where that is known, or else a name
    port: int | None = None
    callee: Callee | None = None  # only where there is no host to tell them apart


class TextCase:
    def __init__(self, case: Case) -> None:
        self.case, self.entries = case, case.logged
        self.transcript = transcript_of(transcripts(case.info))
        self.remarks = grouped(self.transcript.remarks, lambda remark: remark.topic)
        cluster = case.cluster
        self.api_servers = {e.address for e in cluster.endpoints if (e.namespace, e.service) == _KUBERNETES}
        self.api_services = {
            ip for s in cluster.services if (s.namespace, s.name) == _KUBERNETES for ip in s.ips
        }
        self.api_services = self.api_services or set(_USUAL_API_SERVICES)
        self.nodes = {
            address: node for node in cluster.nodes for address in node.internal_ips + node.external_ips
        }
        self.vips = {vip.address for vip in cluster.vips}
        self._services = grouped(cluster.services, lambda service: service.name)
        self._service_at = {address: service for service in cluster.services for address in service.ips}
        self._pod_nodes = {pod.name: pod.node for pod in cluster.pods}
        self._node_addresses = {node.name: node.internal_ips for node in cluster.nodes}
        self.addresses_of: dict[str, set[str]] = defaultdict(set)  # by name, or etcd member id
        self._ports: dict[str | None, set[int]] = defaultdict(set)
        self._answers: dict[tuple[str | None, str | None], str] = {}  # by who asked, and what
        for entry in self.entries:
            self._learn(entry)
        self.etcd_removed = set(self.said(Topic.ETCD_REMOVED))  # etcd never gives an id out again
        self.etcd_members = set()
        for member in self.said(Topic.ETCD_MEMBER):
            self.etcd_members.add(address := host_of(member.rpartition("//")[2]))
            self.addresses_of[re.split(r"\W", member)[0]].add(address)
        self._by_symptom = self._api_hosts_by_symptom()
        self.by_dialled = grouped(
            (e for e in self.entries if e.callee not in _NOT_THE_CONTROL_PLANE), self.dialled
        )
        self.successes = grouped((entry for entry in self.entries if entry.worked), self.dialled)
        self.backends = [dialled for dialled in self.successes if dialled.phase is Phase.BACKEND]
        self.by_name = {
            name: list(dict.fromkeys(map(self.dialled, own)))
            for name, own in grouped(
                (e for e in self.entries if e.worked and not e.is_lookup), lambda e: e.server_name
            ).items()
            if name
        }
        self._api_names = {e.server_name for e in self.entries if e.callee is Callee.API} | set(
            cluster.api_names
        )

    def said(self, topic: Topic) -> list[str]:
        return [remark.value for remark in self.remarks.get(topic, [])]

    def _learn(self, entry: Entry) -> None:
        if entry.is_lookup:
            if entry.server_name and entry.subject:
                self.addresses_of[entry.server_name].update(entry.subject.split(","))
                self._answers[entry.client_node, entry.server_name] = entry.subject.partition(",")[0]
            return
        if entry.server_port:
            self._ports[entry.server_ip or entry.server_name].add(entry.server_port)
        alias = entry.subject if entry.callee is Callee.ETCD_PEER else entry.server_name
        if alias and entry.server_ip:
            self.addresses_of[alias].add(entry.server_ip)

    def _api_hosts_by_symptom(self) -> dict[Symptom | None, set[str | None]]:
        """kubectl's summary names no host. It is taken for the one host of which other lines say the same."""
        hosts: dict[Symptom | None, set[str | None]] = defaultdict(set)
        for entry in self.entries:
            if entry.callee is Callee.API and not entry.is_lookup and (host := self._host(entry)):
                hosts[entry.symptom].add(host)
                hosts[None].add(host)
        return hosts

    def service(self, entry: Entry) -> Service | None:
        """A pasted table may not say its namespace, so a Service's name is enough where it is unique."""
        if entry.server_ip in self._service_at:
            return self._service_at[entry.server_ip]
        namespace, _, name = (entry.subject or "").rpartition("/")
        named = self._services.get(name, [])
        exact = [service for service in named if service.namespace == namespace]
        likely = (service for service in named if not namespace or service.namespace == "default")
        return next(iter(exact or likely), None)

    def _host(self, entry: Entry) -> str | None:
        if entry.server_ip:
            return entry.server_ip
        if (
            entry.callee in (Callee.WEBHOOK, Callee.API_SERVICE)
            and (service := self.service(entry))
            and service.ips
        ):
            return service.ips[0]
        if entry.callee is Callee.KUBELET and entry.subject:
            return next(iter(self._node_addresses.get(self._pod_nodes.get(entry.subject) or "", ())), None)
        alias = entry.server_name or (None if entry.callee is Callee.KONNECTIVITY else entry.subject)
        return (
            only(self.addresses_of.get(alias or "", ()))
            or self._answers.get((entry.client_node, alias))
            or alias
        )

    def dialled(self, entry: Entry) -> Dialled:
        if entry.is_lookup:
            return Dialled(Phase.LOOKUP, entry.server_name)
        if entry.symptom in (Symptom.PROXY_FAILED, Symptom.PROXY_DENIED):
            return Dialled(Phase.PROXY, entry.proxy_target)
        if entry.callee is Callee.BACKEND:
            return Dialled(Phase.BACKEND, entry.subject)
        if entry.symptom in (Symptom.CONNTRACK_FULL, Symptom.QUEUE_FULL):
            return Dialled(Phase.KERNEL, entry.client_node, entry.server_port)
        host = self._host(entry)
        if host is None and entry.callee is Callee.API and not entry.worked:
            configured = only(map(host_of, self.said(Topic.API_URL)))
            host = only(self._by_symptom[entry.symptom]) or configured or only(self._by_symptom[None])
        if host is None:
            return Dialled(Phase.CONNECT, None, None, entry.callee)
        known = self._ports.get(host, set())
        usual = {Callee.KUBELET: ports.KUBELET, Callee.ETCD_PEER: 2380}.get(entry.callee or Callee.API)
        return Dialled(
            Phase.CONNECT, host, entry.server_port or usual or (min(known) if len(known) == 1 else None)
        )

    def callee(self, dialled: Dialled) -> Callee | None:
        """What the control plane has there. None for anything else."""
        entries, host = self.by_dialled[dialled], dialled.host or ""
        callee = next((entry.callee for entry in entries if entry.callee), None)
        if dialled.phase is Phase.KERNEL:
            return (
                Callee.API
                if dialled.port is None or dialled.port in ports.CONTROL_PLANE - {ports.HTTPS}
                else None
            )
        if dialled.phase is Phase.BACKEND:
            return callee if any(word in host.lower() for word in _API_BACKENDS) else None
        if dialled.phase is Phase.PROXY:
            host = host_of(host.rpartition(":")[0])
        if callee is None:
            return Callee.API if self._is_the_api(host, dialled, entries) else None
        if callee is Callee.KUBELET and canonical(host) and self.case.names.pod_at(host):
            return None  # metrics-server listens on the same port
        cluster = self.case.cluster
        own_store = all(
            e.namespace
            and e.pod
            and not cluster.is_system_namespace(e.namespace)
            and not e.pod.startswith("kube-apiserver")
            for e in entries
        )
        return None if callee in (Callee.ETCD, Callee.ETCD_PEER) and own_store else callee

    def _is_the_api(self, host: str, dialled: Dialled, entries: list[Entry]) -> bool:
        if host in self.api_services:
            return dialled.port in (ports.HTTPS, None)
        if host in self._api_names or host.startswith(("api-int.", "kubernetes.default.svc")):
            return True
        if host == "kubernetes.default":  # busybox's nslookup does not try the search path
            return any(entry.symptom is not Symptom.NO_SUCH_NAME for entry in entries)
        # Half the internet is called api.something, so it takes OpenShift's form and a person who asks.
        return host.startswith("api.") and host.count(".") > 2 and any(e.comm in CLIENTS for e in entries)
