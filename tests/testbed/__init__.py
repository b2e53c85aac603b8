"""A real Kubernetes cluster in namespaces, with dialtrace deployed on it. See docs/lab.md."""
