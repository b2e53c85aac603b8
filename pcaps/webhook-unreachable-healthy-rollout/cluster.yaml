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
    - address: 10.81.2.11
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
    - ip: 10.81.2.11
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
    - address: 10.81.2.31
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
  kind: Service
  metadata:
    name: gatekeeper
    namespace: policy
  spec:
    clusterIP: 172.30.0.210
    clusterIPs:
    - 172.30.0.210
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
    - ip: 10.244.2.15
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
- apiVersion: v1
  kind: Pod
  metadata:
    name: gatekeeper-84f7x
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
    hostIP: 10.81.2.31
    phase: Running
    podIP: 10.244.2.15
    podIPs:
    - ip: 10.244.2.15
kind: List
