"""The scenario's cluster, as `kubectl get -o yaml` would write the fields that matter."""

from collections.abc import Mapping, Sequence

import yaml


class Manifests:
    def __init__(self) -> None:
        self._objects: dict[tuple[str, str], dict] = {}

    def node(
        self,
        name: str,
        internal_ips: Sequence[str],
        *,
        role: str = "worker",
        os: str = "linux",
        annotations: Mapping[str, str] | None = None,
        ready: bool = True,
        external_ips: Sequence[str] = (),
    ) -> None:
        addresses = [{"type": "InternalIP", "address": address} for address in internal_ips]
        addresses += [{"type": "ExternalIP", "address": address} for address in external_ips]
        self._put(
            "Node",
            name,
            metadata={
                "labels": {"kubernetes.io/os": os, f"node-role.kubernetes.io/{role}": ""},
                **({"annotations": dict(annotations)} if annotations else {}),
            },
            spec={},
            status={
                "addresses": [*addresses, {"type": "Hostname", "address": name}],
                "conditions": [{"type": "Ready", "status": "True" if ready else "Unknown"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            },
        )

    def pod_subnet(self, node: str, cidr: str) -> None:
        self._objects["Node", node]["spec"] = {"podCIDR": cidr, "podCIDRs": [cidr]}

    def pod(
        self,
        qualified_name: str,
        node: str,
        address: str,
        *,
        host_network: bool = False,
        phase: str = "Running",
        owner: str = "ReplicaSet",
        **container,
    ) -> None:
        workload = qualified_name.partition("/")[2].rpartition("-")[0]
        container = {"name": workload, "image": f"registry.example/{workload}:1", **container}
        self._put(
            "Pod",
            qualified_name,
            metadata={"ownerReferences": [{"kind": owner, "name": workload, "controller": True}]},
            spec={
                "nodeName": node,
                "containers": [container],
                **({"hostNetwork": True} if host_network else {}),
            },
            status={"phase": phase, "podIP": address, "podIPs": [{"ip": address}]},
        )

    def pod_status(self, qualified_name: str, *, ready: bool = True, host_ip: str | None = None) -> None:
        status = self._objects["Pod", qualified_name]["status"]
        status["conditions"] = [{"type": "Ready", "status": str(ready)}]
        status |= {"hostIP": host_ip} if host_ip else {}

    def service(self, qualified_name: str, address: str, port: int, target_port: int) -> None:
        ports = [{"port": port, "protocol": "TCP", "targetPort": target_port}]
        spec = {"type": "ClusterIP", "clusterIP": address, "clusterIPs": [address], "ports": ports}
        self._put("Service", qualified_name, spec=spec)

    def endpoints(
        self, qualified_name: str, addresses: Sequence[str], port: int, *, ready: bool = True
    ) -> None:
        subset = {
            "addresses" if ready else "notReadyAddresses": [{"ip": each} for each in addresses],
            "ports": [{"port": port, "protocol": "TCP"}],
        }
        self._put("Endpoints", qualified_name, subsets=[subset] if addresses else [])

    def endpoint_slice(self, qualified_name: str, addresses: Sequence[str], port: int) -> None:
        """The Service's addresses in their newer form, in place of its Endpoints."""
        self.delete("Endpoints", qualified_name)
        self._put(
            "EndpointSlice",
            qualified_name,
            apiVersion="discovery.k8s.io/v1",
            metadata={"labels": {"kubernetes.io/service-name": qualified_name.partition("/")[2]}},
            addressType="IPv6" if ":" in addresses[0] else "IPv4",
            endpoints=[{"addresses": [each], "conditions": {"ready": True}} for each in addresses],
            ports=[{"port": port, "protocol": "TCP"}],
        )

    def webhook(self, service: str, failure_policy: str = "Fail") -> None:
        """A validating webhook on the creation of pods, behind the Service's port 443."""
        namespace, _, name = service.partition("/")
        hook = {
            "name": f"{name}.lab.example",
            "clientConfig": {"service": {"namespace": namespace, "name": name, "port": 443}},
            "failurePolicy": failure_policy,
            "rules": [{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}],
        }
        version = "admissionregistration.k8s.io/v1"
        self._put("ValidatingWebhookConfiguration", name, apiVersion=version, webhooks=[hook])

    def metrics_api(self, service: str, reason: str = "Passed") -> None:
        namespace, _, name = service.partition("/")
        self._put(
            "APIService",
            "v1beta1.metrics.k8s.io",
            apiVersion="apiregistration.k8s.io/v1",
            spec={"service": {"namespace": namespace, "name": name, "port": 443}},
            status={
                "conditions": [{"type": "Available", "status": str(reason == "Passed"), "reason": reason}]
            },
        )

    def infrastructure(self, api_vip: str, ingress_vip: str) -> None:
        vips = {"apiServerInternalIPs": [api_vip], "ingressIPs": [ingress_vip]}
        self._put(
            "Infrastructure",
            "cluster",
            apiVersion="config.openshift.io/v1",
            status={"platform": "BareMetal", "platformStatus": {"type": "BareMetal", "baremetal": vips}},
        )

    def kube_vip(self, node: str, node_ip: str, vip: str) -> None:
        env = [{"name": "cp_enable", "value": "true"}, {"name": "address", "value": vip}]
        self.pod(
            f"kube-system/kube-vip-{node}",
            node,
            node_ip,
            host_network=True,
            owner="Node",
            name="kube-vip",
            image="registry.example/kube-vip/kube-vip:v0.8.9",
            args=["manager"],
            env=env,
        )

    def kubeadm_config(self, control_plane_endpoint: str | None = None, **networking: str) -> None:
        settings = {"controlPlaneEndpoint": control_plane_endpoint, "networking": networking}
        configuration = {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration"}
        text = yaml.safe_dump(configuration | {key: value for key, value in settings.items() if value})
        self._put("ConfigMap", "kube-system/kubeadm-config", data={"ClusterConfiguration": text})

    def delete(self, kind: str, qualified_name: str) -> None:
        del self._objects[kind, qualified_name]

    def as_yaml(self) -> str:
        return yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": list(self._objects.values())})

    def _put(self, kind: str, qualified_name: str, /, metadata: Mapping | None = None, **fields) -> None:
        """A later object replaces an earlier one of the same name."""
        namespace, _, name = qualified_name.rpartition("/")
        identity = {"name": name, **({"namespace": namespace} if namespace else {})}
        self._objects[kind, qualified_name] = {
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {**identity, **(metadata or {})},
            **fields,
        }
