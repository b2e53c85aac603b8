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
    - address: fd85:2::b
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
    - ip: fd85:2::b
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
    - address: fd85:2::1f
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
    hostIP: fd85:2::1f
    phase: Running
    podIP: fd00:244:0:2::15
    podIPs:
    - ip: fd00:244:0:2::15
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
    hostIP: fd85:2::1f
    phase: Running
    podIP: fd00:244:0:2::e
    podIPs:
    - ip: fd00:244:0:2::e
- apiVersion: v1
  kind: Service
  metadata:
    name: etcd-client
    namespace: clusters-a
  spec:
    clusterIP: fd02::3d
    clusterIPs:
    - fd02::3d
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
    - ip: fd00:244:0:2::e
    ports:
    - port: 2379
      protocol: TCP
kind: List
