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
    - address: 10.69.3.11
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
    - address: 10.69.3.12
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
    - ip: 10.69.3.11
    - ip: 10.69.3.12
    ports:
    - port: 6443
      protocol: TCP
kind: List
