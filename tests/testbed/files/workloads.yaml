apiVersion: v1
kind: Namespace
metadata: {name: guarded}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: view}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: coredns}
spec: {clusterIP: 10.96.0.10, selector: {app: coredns}, ports: [{port: 53, protocol: UDP}]}
---
apiVersion: v1
kind: Service
metadata: {name: policy-webhook}
spec: {clusterIP: 10.96.0.43, selector: {app: policy-webhook}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: v1
kind: Service
metadata: {name: metrics-server}
spec: {clusterIP: 10.96.0.44, selector: {app: metrics-server}, ports: [{port: 443, targetPort: 10250}]}
---
# A pod on every node that calls the API through its Service. On the worker it calls it often.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: operator
          image: localhost/testbed-tools:1
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          command:
            - sh
            - -c
            - |
              case $NODE in worker*) period=3 ;; *) period=15 ;; esac
              while sleep $period; do
                timeout 12 kubectl get --raw /api/v1/namespaces/default/services/web >/dev/null &
              done
