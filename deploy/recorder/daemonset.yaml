apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dialtrace
  namespace: dialtrace
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dialtrace
      app.kubernetes.io/component: recorder
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dialtrace
        app.kubernetes.io/component: recorder
    spec:
      serviceAccountName: dialtrace
      hostNetwork: true
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      # Masters, and nodes tainted as not ready or unreachable: the ones that need recording.
      tolerations:
        - operator: Exists
      containers:
        - name: dialtrace
          # No image is published. Build one and set it here or in an overlay.
          image: localhost/dialtrace:dev
          args:
            - record
            - /var/lib/dialtrace
            - --keep=1GiB
            - --node=$(NODE_NAME)
            - --metrics=[$(HOST_IP)]:9759
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: metrics
              containerPort: 9759
          # An httpGet follows the Node's InternalIP, so it would kill the recorder just when that goes wrong.
          startupProbe:
            exec: &healthz
              command:
                - python3
                - -Sc
                - |
                  import http.client, os
                  recorder = http.client.HTTPConnection(os.environ["HOST_IP"], 9759, timeout=8)
                  recorder.request("GET", "/healthz")
                  assert recorder.getresponse().status == 200
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 60
          livenessProbe:
            exec: *healthz
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 20m
              memory: 192Mi
            limits:
              cpu: 500m
              memory: 512Mi
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: HostToContainer
            - name: recording
              mountPath: /var/lib/dialtrace
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: host
          hostPath:
            path: /
            type: Directory
        - name: recording
          hostPath:
            path: /var/lib/dialtrace
            type: DirectoryOrCreate
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
