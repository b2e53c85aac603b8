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
    - address: 192.0.2.10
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
      node-role.kubernetes.io/worker: ''
    name: worker-0
  spec: {}
  status:
    addresses:
    - address: 192.0.2.20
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
