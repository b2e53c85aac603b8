"""Who cannot reach whom in a Kubernetes control plane, and why."""
