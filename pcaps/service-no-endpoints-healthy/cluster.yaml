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
    - address: 10.82.3.11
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
    - ip: 10.82.3.11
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
    - address: 10.82.3.31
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
    name: checkout-7b6zz
    namespace: shop
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: checkout
  spec:
    containers:
    - image: registry.example/checkout:1
      name: checkout
    nodeName: worker-0
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.82.3.31
    phase: Running
    podIP: 10.244.2.21
    podIPs:
    - ip: 10.244.2.21
- apiVersion: v1
  kind: Service
  metadata:
    name: payments
    namespace: shop
  spec:
    clusterIP: 172.30.0.90
    clusterIPs:
    - 172.30.0.90
    ports:
    - port: 443
      protocol: TCP
      targetPort: 8443
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: payments
    namespace: shop
  subsets: []
kind: List
