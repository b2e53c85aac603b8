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
    podCIDR: 10.244.1.0/24
    podCIDRs:
    - 10.244.1.0/24
  status:
    addresses:
    - address: 10.82.0.11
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
    clusterIP: 172.30.0.1
    clusterIPs:
    - 172.30.0.1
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
    - ip: 10.82.0.11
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
    podCIDR: 10.244.2.0/24
    podCIDRs:
    - 10.244.2.0/24
  status:
    addresses:
    - address: 10.82.0.31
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
    hostIP: 10.82.0.31
    phase: Running
    podIP: 10.244.2.9
    podIPs:
    - ip: 10.244.2.9
- apiVersion: v1
  kind: Service
  metadata:
    name: webhook
    namespace: cert-manager
  spec:
    clusterIP: 172.30.0.77
    clusterIPs:
    - 172.30.0.77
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
    - ip: 10.244.2.9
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
