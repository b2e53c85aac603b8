apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/os: linux
      node-role.kubernetes.io/control-plane: ''
    name: master-0
  spec:
    podCIDR: fd00:244:0:1::/64
    podCIDRs:
    - fd00:244:0:1::/64
  status:
    addresses:
    - address: fd82:1::b
      type: InternalIP
    - address: master-0
      type: Hostname
    conditions:
    - status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 10250
- apiVersion: v1
  kind: Service
  metadata:
    name: kubernetes
    namespace: default
  spec:
    clusterIP: fd02::1
    clusterIPs:
    - fd02::1
    ports:
    - port: 443
      protocol: TCP
      targetPort: 6443
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: kubernetes
    namespace: default
  subsets:
  - addresses:
    - ip: fd82:1::b
    ports:
    - port: 6443
      protocol: TCP
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/os: linux
      node-role.kubernetes.io/worker: ''
    name: worker-0
  spec:
    podCIDR: fd00:244:0:2::/64
    podCIDRs:
    - fd00:244:0:2::/64
  status:
    addresses:
    - address: fd82:1::1f
      type: InternalIP
    - address: worker-0
      type: Hostname
    conditions:
    - status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 10250
- apiVersion: v1
  kind: Pod
  metadata:
    name: webhook-5f8kq
    namespace: cert-manager
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: webhook
  spec:
    containers:
    - image: registry.example/webhook:1
      name: webhook
    nodeName: worker-0
  status:
    conditions:
    - status: 'False'
      type: Ready
    hostIP: fd82:1::1f
    phase: Running
    podIP: fd00:244:0:2::9
    podIPs:
    - ip: fd00:244:0:2::9
- apiVersion: v1
  kind: Service
  metadata:
    name: webhook
    namespace: cert-manager
  spec:
    clusterIP: fd02::4d
    clusterIPs:
    - fd02::4d
    ports:
    - port: 443
      protocol: TCP
      targetPort: 8443
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: webhook
    namespace: cert-manager
  subsets:
  - notReadyAddresses:
    - ip: fd00:244:0:2::9
    ports:
    - port: 8443
      protocol: TCP
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: webhook
  webhooks:
  - clientConfig:
      service:
        name: webhook
        namespace: cert-manager
        port: 443
    failurePolicy: Fail
    name: webhook.lab.example
    rules:
    - apiGroups:
      - ''
      operations:
      - CREATE
      resources:
      - pods
kind: List
