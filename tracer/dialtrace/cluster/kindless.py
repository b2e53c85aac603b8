"""The kind of an object that does not say it, as in an Insights archive, from the fields that only it has."""

from dialtrace.cluster.fields import Object, section, sections

# Part of the object ("" for its top), a key there, and the kind that has it. The first that fits decides.
_SIGNS = (
    ("spec", "providerSpec", "Machine"),  # it has addresses, as a Node does
    ("spec", "infrastructureRef", "Machine"),
    ("spec", "containers", "Pod"),
    ("status", "podIP", "Pod"),
    ("status", "nodeInfo", "Node"),
    ("status", "addresses", "Node"),
    ("spec", "clusterIP", "Service"),
    ("", "subsets", "Endpoints"),
    ("", "addressType", "EndpointSlice"),
    ("", "webhooks", "ValidatingWebhookConfiguration"),
    ("spec", "groupPriorityMinimum", "APIService"),
    ("status", "platformStatus", "Infrastructure"),
    ("status", "apiServerURL", "Infrastructure"),
    ("spec", "clusterNetwork", "Network"),
    ("status", "clusterNetwork", "Network"),
    ("spec", "httpProxy", "Proxy"),
    ("spec", "httpsProxy", "Proxy"),
    ("spec", "wildcardPolicy", "Route"),
)
TELLING_KEYS = tuple(dict.fromkeys(key for _, key, _ in _SIGNS))


def kind_by_shape(body: Object) -> str | None:
    if "name" not in section(body, "metadata"):
        return None
    if any("reinvocationPolicy" in hook for hook in sections(body, "webhooks")):
        return "MutatingWebhookConfiguration"
    return next((kind for part, key, kind in _SIGNS if key in (section(body, part) if part else body)), None)
