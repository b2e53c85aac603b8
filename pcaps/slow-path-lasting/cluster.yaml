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
    - address: 2001:db8:75::b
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
    - address: 2001:db8:75::c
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
    - address: 2001:db8:75::d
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
    - ip: 2001:db8:75::b
    - ip: 2001:db8:75::c
    - ip: 2001:db8:75::d
    ports:
    - port: 6443
      protocol: TCP
kind: List
