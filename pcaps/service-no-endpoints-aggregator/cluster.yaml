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
    - address: 10.82.2.11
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
    - ip: 10.82.2.11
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
    - address: 10.82.2.31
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
    name: metrics-server
    namespace: kube-system
  spec:
    clusterIP: 172.30.0.44
    clusterIPs:
    - 172.30.0.44
    ports:
    - port: 443
      protocol: TCP
      targetPort: 8443
    type: ClusterIP
- apiVersion: v1
  kind: Endpoints
  metadata:
    name: metrics-server
    namespace: kube-system
  subsets: []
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
    - reason: MissingEndpoints
      status: 'False'
      type: Available
kind: List
