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
    - address: fd81:3::b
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
    - ip: fd81:3::b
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
    - address: fd81:3::1f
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
    name: gatekeeper-6c9bd
    namespace: policy
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: gatekeeper
  spec:
    containers:
    - image: registry.example/gatekeeper:1
      name: gatekeeper
      ports:
      - containerPort: 9443
    nodeName: worker-0
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: fd81:3::1f
    phase: Running
    podIP: fd00:244:0:2::e
    podIPs:
    - ip: fd00:244:0:2::e
- apiVersion: v1
  kind: Service
  metadata:
    name: gatekeeper
    namespace: policy
  spec:
    clusterIP: fd02::d2
    clusterIPs:
    - fd02::d2
    ports:
    - port: 443
      protocol: TCP
      targetPort: 9443
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: gatekeeper
    namespace: policy
  subsets:
  - addresses:
    - ip: fd00:244:0:2::e
    ports:
    - port: 9443
      protocol: TCP
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: gatekeeper
  webhooks:
  - clientConfig:
      service:
        name: gatekeeper
        namespace: policy
        port: 443
    failurePolicy: Fail
    name: gatekeeper.lab.example
    rules:
    - apiGroups:
      - ''
      operations:
      - CREATE
      resources:
      - pods
kind: List
