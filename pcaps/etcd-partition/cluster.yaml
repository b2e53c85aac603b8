apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/os: linux
      node-role.kubernetes.io/control-plane: ''
    name: master-0
  spec: {}
  status:
    addresses:
    - address: 10.86.0.11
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
  kind: Node
  metadata:
    labels:
      kubernetes.io/os: linux
      node-role.kubernetes.io/control-plane: ''
    name: master-1
  spec: {}
  status:
    addresses:
    - address: 10.86.0.12
      type: InternalIP
    - address: master-1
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
      node-role.kubernetes.io/control-plane: ''
    name: master-2
  spec: {}
  status:
    addresses:
    - address: 10.86.0.13
      type: InternalIP
    - address: master-2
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
    - ip: 10.86.0.11
    - ip: 10.86.0.12
    - ip: 10.86.0.13
    ports:
    - port: 6443
      protocol: TCP
- apiVersion: v1
  kind: Pod
  metadata:
    name: etcd-master-0
    namespace: kube-system
    ownerReferences:
    - controller: true
      kind: Node
      name: etcd-master
  spec:
    containers:
    - image: registry.example/etcd-master:1
      name: etcd
    hostNetwork: true
    nodeName: master-0
  status:
    phase: Running
    podIP: 10.86.0.11
    podIPs:
    - ip: 10.86.0.11
- apiVersion: v1
  kind: Pod
  metadata:
    name: etcd-master-1
    namespace: kube-system
    ownerReferences:
    - controller: true
      kind: Node
      name: etcd-master
  spec:
    containers:
    - image: registry.example/etcd-master:1
      name: etcd
    hostNetwork: true
    nodeName: master-1
  status:
    phase: Running
    podIP: 10.86.0.12
    podIPs:
    - ip: 10.86.0.12
- apiVersion: v1
  kind: Pod
  metadata:
    name: etcd-master-2
    namespace: kube-system
    ownerReferences:
    - controller: true
      kind: Node
      name: etcd-master
  spec:
    containers:
    - image: registry.example/etcd-master:1
      name: etcd
    hostNetwork: true
    nodeName: master-2
  status:
    phase: Running
    podIP: 10.86.0.13
    podIPs:
    - ip: 10.86.0.13
kind: List
