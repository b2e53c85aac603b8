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
