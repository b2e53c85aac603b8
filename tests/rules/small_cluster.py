"""A cluster for stories that need context: two masters, two workers, a webhook and an application."""

from dataclasses import replace

from dialtrace.cluster.model import Cluster, Endpoint, Node, Pod, Role, Service, ServicePort, Subnet, Webhook

MASTER, OTHER_MASTER, WORKER, OTHER_WORKER = "192.0.2.10", "192.0.2.11", "192.0.2.20", "192.0.2.21"
HOOK_POD, SHOP_POD, OTHER_SHOP_POD, GONE_POD = "10.244.2.5", "10.244.2.6", "10.244.3.6", "10.244.2.99"
API_SERVICE, HOOK_SERVICE, SHOP_SERVICE = "10.96.0.1", "10.96.0.50", "10.96.0.80"
TO_KUBELET = {"server_ip": WORKER, "server_port": 10250}
TO_API = {"client_ip": WORKER, "server_ip": MASTER}
TO_HOOK = {"server_ip": HOOK_SERVICE, "server_port": 443, "backend_ip": HOOK_POD, "backend_port": 9443}


def _node(name, address, number):
    subnets = (Subnet(f"10.244.{number}.0/24", "spec.podCIDR"),)
    return Node(name, (address,), pod_subnets=subnets, control_plane=name.startswith("master"), ready=True)


def _service(namespace, name, address, port, target):
    return Service(
        namespace, name, (address,), (port,), cluster_ips=(address,), port_map=(ServicePort(port, target),)
    )


CLUSTER = Cluster(
    nodes=(
        _node("master-0", MASTER, 0),
        _node("master-1", OTHER_MASTER, 1),
        _node("worker-0", WORKER, 2),
        _node("worker-1", OTHER_WORKER, 3),
    ),
    pods=(
        Pod("policy", "hook", "worker-0", (HOOK_POD,), ready=True),
        Pod("shop", "web-0", "worker-0", (SHOP_POD,), ready=True),
        Pod("shop", "web-1", "worker-1", (OTHER_SHOP_POD,), ready=True),
        Pod("kube-system", "kube-proxy-w0", "worker-0", (WORKER,), host_network=True, service_proxy=True),
        Pod(
            "kube-system",
            "kas",
            "master-0",
            (MASTER,),
            host_network=True,
            roles=(Role.KAS,),
            control_plane=True,
        ),
    ),
    services=(
        _service("default", "kubernetes", API_SERVICE, 443, 6443),
        _service("policy", "hook", HOOK_SERVICE, 443, 9443),
        _service("shop", "web", SHOP_SERVICE, 80, 8080),
    ),
    endpoints=(
        Endpoint("default", "kubernetes", MASTER, (6443,)),
        Endpoint("default", "kubernetes", OTHER_MASTER, (6443,)),
        Endpoint("policy", "hook", HOOK_POD, (9443,), pod="hook"),
        Endpoint("shop", "web", SHOP_POD, (8080,), pod="web-0"),
    ),
    endpoints_listed=frozenset({("default", "kubernetes"), ("policy", "hook"), ("shop", "web")}),
    webhooks=(Webhook("policy", "images.example.com", "policy", "hook", blocks="creating pods"),),
)


def changed(kind, name, cluster=CLUSTER, **fields):
    """The cluster with one of its nodes, pods or webhooks changed."""
    objects = tuple(replace(each, **fields) if each.name == name else each for each in getattr(cluster, kind))
    return replace(cluster, **{kind: objects})


def without_endpoints(service):
    return replace(CLUSTER, endpoints=tuple(each for each in CLUSTER.endpoints if each.service != service))
