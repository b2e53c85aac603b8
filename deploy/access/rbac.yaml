apiVersion: v1
kind: ServiceAccount
metadata:
  name: dialtrace
  namespace: dialtrace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dialtrace
rules:
  - apiGroups: [""]
    resources: [nodes, pods, services, endpoints]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [config.openshift.io]
    resources: [infrastructures]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dialtrace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dialtrace
subjects:
  - kind: ServiceAccount
    name: dialtrace
    namespace: dialtrace
