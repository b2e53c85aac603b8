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
    - address: 10.84.2.11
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
    - ip: 10.84.2.11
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
    - address: 10.84.2.31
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
    - address: 10.84.2.32
      type: InternalIP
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
    name: injector-7c6dx
    namespace: mesh
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: injector
  spec:
    containers:
    - image: registry.example/injector:1
      name: injector
      ports:
      - containerPort: 9443
    nodeName: worker-0
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.84.2.31
    phase: Running
    podIP: 10.244.2.6
    podIPs:
    - ip: 10.244.2.6
- apiVersion: v1
  kind: Service
  metadata:
    name: injector
    namespace: mesh
  spec:
    clusterIP: 172.30.0.106
    clusterIPs:
    - 172.30.0.106
    ports:
    - port: 443
      protocol: TCP
      targetPort: 9443
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: injector
    namespace: mesh
  subsets:
  - addresses:
    - ip: 10.244.2.6
    ports:
    - port: 9443
      protocol: TCP
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: injector
  webhooks:
  - clientConfig:
      service:
        name: injector
        namespace: mesh
        port: 443
    failurePolicy: Fail
    name: injector.lab.example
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
    name: gatekeeper-7c7dx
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
    nodeName: worker-1
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.84.2.32
    phase: Running
    podIP: 10.244.3.7
    podIPs:
    - ip: 10.244.3.7
- apiVersion: v1
  kind: Service
  metadata:
    name: gatekeeper
    namespace: policy
  spec:
    clusterIP: 172.30.0.107
    clusterIPs:
    - 172.30.0.107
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
    - ip: 10.244.3.7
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
    name: metrics-server-7c8dx
    namespace: kube-system
    ownerReferences:
    - controller: true
      kind: ReplicaSet
      name: metrics-server
  spec:
    containers:
    - image: registry.example/metrics-server:1
      name: metrics-server
      ports:
      - containerPort: 10250
    nodeName: worker-1
  status:
    conditions:
    - status: 'True'
      type: Ready
    hostIP: 10.84.2.32
    phase: Running
    podIP: 10.244.3.8
    podIPs:
    - ip: 10.244.3.8
- apiVersion: v1
  kind: Service
  metadata:
    name: metrics-server
    namespace: kube-system
  spec:
    clusterIP: 172.30.0.108
    clusterIPs:
    - 172.30.0.108
    ports:
    - port: 443
      protocol: TCP
      targetPort: 10250
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: metrics-server
    namespace: kube-system
  subsets:
  - addresses:
    - ip: 10.244.3.8
    ports:
    - port: 10250
      protocol: TCP
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata:
    name: v1beta1.metrics.k8s.io
  spec:
    service:
      name: metrics-server
      namespace: kube-system
      port: 443
  status:
    conditions:
    - reason: Passed
      status: 'True'
      type: Available
kind: List
