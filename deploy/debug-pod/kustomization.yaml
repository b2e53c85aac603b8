# The pod that `kubectl dialtrace` starts, for those who cannot install the plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../access
  - pod.yaml
