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
    - address: fd61:1::b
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
    - ip: fd61:1::b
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
  spec: {}
  status:
    addresses:
    - address: fd61:1::1f
      type: InternalIP
    - address: worker-0
      type: Hostname
    conditions:
    - status: 'True'
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 10250
kind: List
