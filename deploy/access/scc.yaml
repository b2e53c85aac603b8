# Lets the service account use OpenShift's privileged SCC, in this namespace only.
# On other clusters it grants nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dialtrace-scc
  namespace: dialtrace
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dialtrace-scc
  namespace: dialtrace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: dialtrace-scc
subjects:
  - kind: ServiceAccount
    name: dialtrace
    namespace: dialtrace
