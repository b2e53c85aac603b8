"""The ports of a Kubernetes control plane."""

API = 6443
HTTPS = 443
KUBELET = 10250
KONNECTIVITY_AGENT = frozenset({8091, 8132})
API_BALANCERS = frozenset({6444, 7443, 7445, 9445})  # k3s, k0s, Talos, OpenShift on premises
ETCD = frozenset({2379, 2380})

CONTROL_PLANE = frozenset(
    {API, HTTPS, KUBELET, 8090, 9345, 10257, 10259, 22623} | KONNECTIVITY_AGENT | API_BALANCERS | ETCD
)
