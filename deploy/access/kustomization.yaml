# All that `kubectl dialtrace` needs. It starts nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - scc.yaml
