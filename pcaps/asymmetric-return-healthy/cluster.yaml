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
    - address: 10.85.3.11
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
    - ip: 10.85.3.11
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
    - address: 10.85.3.31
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
    name: kube-apiserver-5d9fk
    namespace: clusters-a
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: kube-apiserver
  spec:
    containers:
    - image: registry.example/kube-apiserver:1
      name: kube-apiserver
    nodeName: worker-0
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.85.3.31
    phase: Running
    podIP: 10.244.2.21
    podIPs:
    - ip: 10.244.2.21
- apiVersion: v1
  kind: Pod
  metadata:
    name: etcd-0
    namespace: clusters-a
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: etcd
  spec:
    containers:
    - image: registry.example/etcd:1
      name: etcd
      ports:
      - containerPort: 2379
    nodeName: worker-0
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.85.3.31
    phase: Running
    podIP: 10.244.2.14
    podIPs:
    - ip: 10.244.2.14
- apiVersion: v1
  kind: Service
  metadata:
    name: etcd-client
    namespace: clusters-a
  spec:
    clusterIP: 172.30.0.61
    clusterIPs:
    - 172.30.0.61
    ports:
    - port: 2379
      protocol: TCP
      targetPort: 2379
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: etcd-client
    namespace: clusters-a
  subsets:
  - addresses:
    - ip: 10.244.2.14
    ports:
    - port: 2379
      protocol: TCP
kind: List
