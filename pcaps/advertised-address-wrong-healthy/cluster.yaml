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
    - address: 10.87.3.11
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
    - ip: 10.87.3.11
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
    - address: 10.87.3.31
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
  kind: Node
  metadata:
    labels:
      kubernetes.io/os: linux
      node-role.kubernetes.io/worker: ''
    name: worker-1
  spec:
    podCIDR: 10.244.3.0/24
    podCIDRs:
    - 10.244.3.0/24
  status:
    addresses:
    - address: 10.87.3.32
      type: InternalIP
    - address: 203.0.113.57
      type: ExternalIP
    - address: worker-1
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
    name: metrics-server-6d94b
    namespace: kube-system
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: metrics-server
  spec:
    containers:
    - image: registry.example/metrics-server:1
      name: metrics-server
    nodeName: worker-1
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.87.3.32
    phase: Running
    podIP: 10.244.3.8
    podIPs:
    - ip: 10.244.3.8
kind: List
