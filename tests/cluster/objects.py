"""Kubernetes objects as kubectl writes them, and the context that they give."""

import uuid

import yaml

from dialtrace.cluster.load import load_cluster
from dialtrace.cluster.options import ContextOptions


def resource(kind, name, namespace=None, *, api="v1", labels=None, annotations=None, **body):
    metadata = {"name": name, "uid": str(uuid.uuid4()), "namespace": namespace}
    metadata |= {"labels": labels, "annotations": annotations}
    return {"apiVersion": api, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **body}


def node(name, *ips, spec=None, **metadata):
    addresses = [{"type": "InternalIP", "address": ip} for ip in ips] + [
        {"type": "Hostname", "address": name}
    ]
    status = {"addresses": addresses, "conditions": [{"type": "Ready", "status": "True"}]}
    status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": 10250}}
    return resource("Node", name, spec=spec or {}, status=status, **metadata)


def pod(name, *ips, namespace="default", on="worker-0", phase="Running", host_network=False, container=None):
    containers = [{"name": "app", "image": "app", **(container or {})}]
    spec = {"nodeName": on, "hostNetwork": host_network, "containers": containers}
    return resource(
        "Pod", name, namespace, spec=spec, status={"phase": phase, "podIPs": [{"ip": i} for i in ips]}
    )


def service(name, *ips, namespace="default", port=443):
    spec = {"clusterIP": ips[0], "clusterIPs": list(ips), "ports": [{"port": port, "protocol": "TCP"}]}
    return resource("Service", name, namespace, spec=spec)


def endpoints(name, *ips, namespace="default", port=6443):
    subsets = [{"addresses": [{"ip": ip} for ip in ips], "ports": [{"port": port}]}]
    return resource("Endpoints", name, namespace, subsets=subsets)


def infrastructure(platform="baremetal", **settings):
    status = {"platformStatus": {"type": platform, platform: settings}}
    return resource("Infrastructure", "cluster", api="config.openshift.io/v1", status=status)


def webhooks(name, client, *rules, kind="Validating", **settings):
    hook = {"name": f"{name}.example.com", "clientConfig": client, "rules": list(rules), **settings}
    return resource(
        f"{kind}WebhookConfiguration", name, api="admissionregistration.k8s.io/v1", webhooks=[hook]
    )


def api_service(name, behind, **condition):
    spec = {"service": behind, "groupPriorityMinimum": 100, "versionPriority": 100}
    spec["version"], _, spec["group"] = name.partition(".")
    status = {"conditions": [{"type": "Available", **condition}]} if condition else {}
    return resource("APIService", name, api="apiregistration.k8s.io/v1", spec=spec, status=status)


def kubeadm_config(endpoint, **networking):
    settings = yaml.safe_dump({"controlPlaneEndpoint": endpoint, "networking": networking})
    return resource("ConfigMap", "kubeadm-config", "kube-system", data={"ClusterConfiguration": settings})


def openshift(kind, name="cluster", namespace=None, group="config", **body):
    return resource(kind, name, namespace, api=f"{group}.openshift.io/v1", **body)


_HYBRID = {"hybridOverlayConfig": {"hybridClusterNetwork": [{"cidr": "10.132.0.0/14"}]}}
PLUMBING = [
    webhooks(
        "quota",
        {"service": {"namespace": "quota", "name": "guard"}},
        {"operations": ["CREATE", "UPDATE"], "apiGroups": ["apps"], "resources": ["deployments"]},
    ),
    api_service(
        "v1beta1.metrics.k8s.io",
        {"namespace": "kube-system", "name": "metrics-server"},
        status="False",
        reason="MissingEndpoints",
        lastTransitionTime="2026-01-01T00:00:00Z",
    ),
    kubeadm_config("API.example:8443", podSubnet="10.244.0.0/16,fd00:10::/56", dnsDomain="corp.local"),
    resource("ServiceCIDR", "kubernetes", api="networking.k8s.io/v1", spec={"cidrs": ["10.96.0.0/12"]}),
    openshift("Infrastructure", status={"apiServerInternalURI": "https://[2001:DB8::5]:6443"}),
    openshift(
        "Network", spec={"clusterNetwork": [{"cidr": "10.128.0.0/14"}], "serviceNetwork": ["172.30.0.0/16"]}
    ),
    openshift("Network", group="operator", spec={"defaultNetwork": {"ovnKubernetesConfig": _HYBRID}}),
    openshift(
        "Proxy",
        spec={"httpsProxy": "http://me:hun/ter@2@proxy.example:3128/", "noProxy": "a.example"},
        status={"noProxy": ".svc, a.example"},
    ),
    openshift(
        "Route",
        "konnectivity-server",
        "clusters-a",
        group="route",
        annotations={"haproxy.router.openshift.io/balance": "source"},
        spec={
            "host": "Tunnel.example",
            "to": {"name": "konnectivity-server"},
            "tls": {"termination": "passthrough"},
        },
    ),
]


def listed(*objects):
    return {"apiVersion": "v1", "items": list(objects), "kind": "List", "metadata": {"resourceVersion": ""}}


def unexpected(warning):
    raise AssertionError(f"unexpected warning: {warning}")


def load(*paths, warn=unexpected, **options):
    return load_cluster(ContextOptions(cluster=tuple(map(str, paths)), **options), on_node=False, warn=warn)


def cluster_of(directory, *objects, **options):
    path = directory / "cluster.yaml"
    path.write_text(yaml.safe_dump(listed(*objects)))
    return load(path, **options)
