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
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, networks, proxies]
    verbs: [list]
  - apiGroups: [operator.openshift.io]
    resources: [networks]
    verbs: [list]
  - apiGroups: [route.openshift.io]
    resources: [routes]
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
---
# kubeadm keeps the API's name and the cluster's ranges in this one ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dialtrace-kubeadm-config
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dialtrace-kubeadm-config
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: dialtrace-kubeadm-config
subjects:
  - kind: ServiceAccount
    name: dialtrace
    namespace: dialtrace
