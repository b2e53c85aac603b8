apiVersion: v1
kind: Namespace
metadata:
  name: dialtrace
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    # Keeps OpenShift from rewriting the three labels above.
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # Lifts OpenShift's default node selector, which would keep the pods off the masters.
    openshift.io/node-selector: ""
