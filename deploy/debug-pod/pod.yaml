# Set the node and the image, apply, then:
#   kubectl -n dialtrace exec -it dialtrace-debug -- dialtrace live
apiVersion: v1
kind: Pod
metadata:
  name: dialtrace-debug
  namespace: dialtrace
  labels:
    app.kubernetes.io/name: dialtrace
    app.kubernetes.io/component: debug
spec:
  nodeName: master-0
  serviceAccountName: dialtrace
  hostNetwork: true
  hostPID: true
  restartPolicy: Never
  activeDeadlineSeconds: 43200
  terminationGracePeriodSeconds: 0
  tolerations:
    - operator: Exists
  containers:
    - name: dialtrace
      image: localhost/dialtrace:dev
      command: [sleep, "43200"]
      securityContext:
        privileged: true
        runAsUser: 0
        readOnlyRootFilesystem: true
      resources:
        requests:
          cpu: 10m
          memory: 64Mi
        limits:
          cpu: "1"
          memory: 1Gi
      volumeMounts:
        - name: host
          mountPath: /host
          readOnly: true
          mountPropagation: HostToContainer
        - name: tmp
          mountPath: /tmp
  volumes:
    - name: host
      hostPath:
        path: /
        type: Directory
    - name: tmp
      emptyDir:
        sizeLimit: 1Gi
