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
    - address: fd86:1::b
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
    - address: fd86:1::c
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
    - address: fd86:1::d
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
    - ip: fd86:1::b
    - ip: fd86:1::c
    - ip: fd86:1::d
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
    podIP: fd86:1::b
    podIPs:
    - ip: fd86:1::b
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
    podIP: fd86:1::c
    podIPs:
    - ip: fd86:1::c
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
    podIP: fd86:1::d
    podIPs:
    - ip: fd86:1::d
kind: List
