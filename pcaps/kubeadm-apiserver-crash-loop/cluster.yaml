apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: '2026-12-25T19:32:02Z'
    labels: {beta.kubernetes.io/arch: amd64, beta.kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: master-0, kubernetes.io/os: linux, node-role.kubernetes.io/control-plane: ''}
    name: master-0
  spec:
    podCIDR: 10.244.0.0/24
    podCIDRs: [10.244.0.0/24]
    taints:
    - {effect: NoSchedule, key: node-role.kubernetes.io/control-plane}
  status:
    addresses:
    - {address: 192.0.2.10, type: InternalIP}
    - {address: master-0, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:03Z', message: kubelet is posting ready status, reason: KubeletReady, status: 'True', type: Ready}
    daemonEndpoints:
      kubeletEndpoint: {Port: 10250}
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: '2026-12-25T19:32:02Z'
    labels: {beta.kubernetes.io/arch: amd64, beta.kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: master-1, kubernetes.io/os: linux, node-role.kubernetes.io/control-plane: ''}
    name: master-1
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs: [10.244.1.0/24]
    taints:
    - {effect: NoSchedule, key: node-role.kubernetes.io/control-plane}
  status:
    addresses:
    - {address: 192.0.2.11, type: InternalIP}
    - {address: master-1, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:03Z', message: kubelet is posting ready status, reason: KubeletReady, status: 'True', type: Ready}
    daemonEndpoints:
      kubeletEndpoint: {Port: 10250}
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: '2026-12-25T19:32:02Z'
    labels: {beta.kubernetes.io/arch: amd64, beta.kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: master-2, kubernetes.io/os: linux, node-role.kubernetes.io/control-plane: ''}
    name: master-2
  spec:
    podCIDR: 10.244.2.0/24
    podCIDRs: [10.244.2.0/24]
    taints:
    - {effect: NoSchedule, key: node-role.kubernetes.io/control-plane}
  status:
    addresses:
    - {address: 192.0.2.12, type: InternalIP}
    - {address: master-2, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:03Z', message: kubelet is posting ready status, reason: KubeletReady, status: 'True', type: Ready}
    daemonEndpoints:
      kubeletEndpoint: {Port: 10250}
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: '2026-12-25T19:32:02Z'
    labels: {beta.kubernetes.io/arch: amd64, beta.kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: worker-0, kubernetes.io/os: linux}
    name: worker-0
  spec:
    podCIDR: 10.244.3.0/24
    podCIDRs: [10.244.3.0/24]
  status:
    addresses:
    - {address: 192.0.2.20, type: InternalIP}
    - {address: worker-0, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:03Z', message: kubelet is posting ready status, reason: KubeletReady, status: 'True', type: Ready}
    daemonEndpoints:
      kubeletEndpoint: {Port: 10250}
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:36:48Z'
    labels: {app: coredns, pod-template-hash: 7bc667f454}
    name: coredns-7bc667f454-znkb9
    namespace: default
  spec:
    containers:
    - command: [coredns, -conf, /files/Corefile]
      image: localhost/testbed-tools:1
      name: coredns
    nodeName: worker-0
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:37:19Z', status: 'True', type: Ready}
    hostIP: 192.0.2.20
    hostIPs:
    - {ip: 192.0.2.20}
    phase: Running
    podIP: 10.244.3.13
    podIPs:
    - {ip: 10.244.3.13}
    startTime: '2026-12-25T19:36:48Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:36:48Z'
    labels: {app: metrics-server, pod-template-hash: 5694b689fb}
    name: metrics-server-5694b689fb-bf72w
    namespace: default
  spec:
    containers:
    - command: [python3, /files/extension.py, '10250']
      image: localhost/dialtrace:dev
      name: metrics-server
    nodeName: worker-0
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:37:18Z', status: 'True', type: Ready}
    hostIP: 192.0.2.20
    hostIPs:
    - {ip: 192.0.2.20}
    phase: Running
    podIP: 10.244.3.14
    podIPs:
    - {ip: 10.244.3.14}
    startTime: '2026-12-25T19:36:48Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:14Z'
    labels: {app: operator, controller-revision-hash: 6fbbbbd7d4, pod-template-generation: '1'}
    name: operator-7dgxx
    namespace: default
  spec:
    containers:
    - command: [sh, -c, "case $NODE in worker*) period=3 ;; *) period=15 ;; esac\nwhile sleep $period; do\n  timeout 12 kubectl get --raw /api/v1/namespaces/default/services/web >/dev/null &\ndone\n"]
      image: localhost/testbed-tools:1
      name: operator
    nodeName: master-1
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:16Z', status: 'True', type: Ready}
    hostIP: 192.0.2.11
    hostIPs:
    - {ip: 192.0.2.11}
    phase: Running
    podIP: 10.244.1.2
    podIPs:
    - {ip: 10.244.1.2}
    startTime: '2026-12-25T19:32:14Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:14Z'
    labels: {app: operator, controller-revision-hash: 6fbbbbd7d4, pod-template-generation: '1'}
    name: operator-f77vk
    namespace: default
  spec:
    containers:
    - command: [sh, -c, "case $NODE in worker*) period=3 ;; *) period=15 ;; esac\nwhile sleep $period; do\n  timeout 12 kubectl get --raw /api/v1/namespaces/default/services/web >/dev/null &\ndone\n"]
      image: localhost/testbed-tools:1
      name: operator
    nodeName: master-2
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:16Z', status: 'True', type: Ready}
    hostIP: 192.0.2.12
    hostIPs:
    - {ip: 192.0.2.12}
    phase: Running
    podIP: 10.244.2.2
    podIPs:
    - {ip: 10.244.2.2}
    startTime: '2026-12-25T19:32:14Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:14Z'
    labels: {app: operator, controller-revision-hash: 6fbbbbd7d4, pod-template-generation: '1'}
    name: operator-lqkfw
    namespace: default
  spec:
    containers:
    - command: [sh, -c, "case $NODE in worker*) period=3 ;; *) period=15 ;; esac\nwhile sleep $period; do\n  timeout 12 kubectl get --raw /api/v1/namespaces/default/services/web >/dev/null &\ndone\n"]
      image: localhost/testbed-tools:1
      name: operator
    nodeName: worker-0
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:17Z', status: 'True', type: Ready}
    hostIP: 192.0.2.20
    hostIPs:
    - {ip: 192.0.2.20}
    phase: Running
    podIP: 10.244.3.4
    podIPs:
    - {ip: 10.244.3.4}
    startTime: '2026-12-25T19:32:14Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:14Z'
    labels: {app: operator, controller-revision-hash: 6fbbbbd7d4, pod-template-generation: '1'}
    name: operator-rg9sf
    namespace: default
  spec:
    containers:
    - command: [sh, -c, "case $NODE in worker*) period=3 ;; *) period=15 ;; esac\nwhile sleep $period; do\n  timeout 12 kubectl get --raw /api/v1/namespaces/default/services/web >/dev/null &\ndone\n"]
      image: localhost/testbed-tools:1
      name: operator
    nodeName: master-0
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:16Z', status: 'True', type: Ready}
    hostIP: 192.0.2.10
    hostIPs:
    - {ip: 192.0.2.10}
    phase: Running
    podIP: 10.244.0.2
    podIPs:
    - {ip: 10.244.0.2}
    startTime: '2026-12-25T19:32:14Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:36:48Z'
    labels: {app: policy-webhook, pod-template-hash: 66bff8df6b}
    name: policy-webhook-66bff8df6b-6xd7s
    namespace: default
  spec:
    containers:
    - command: [python3, /files/extension.py, '9443']
      image: localhost/dialtrace:dev
      name: policy-webhook
    nodeName: worker-0
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:37:19Z', status: 'True', type: Ready}
    hostIP: 192.0.2.20
    hostIPs:
    - {ip: 192.0.2.20}
    phase: Running
    podIP: 10.244.3.15
    podIPs:
    - {ip: 10.244.3.15}
    startTime: '2026-12-25T19:36:49Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:36:49Z'
    labels: {app: web, pod-template-hash: d9cb95d6c}
    name: web-d9cb95d6c-gl9hg
    namespace: default
  spec:
    containers:
    - command: [sh, -c, sleep 2; echo ok > /tmp/index.html; echo serving; exec httpd -f -p 8080 -h /tmp]
      image: localhost/testbed-tools:1
      name: web
    nodeName: worker-0
    restartPolicy: Always
    serviceAccount: default
    serviceAccountName: default
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:37:18Z', status: 'True', type: Ready}
    hostIP: 192.0.2.20
    hostIPs:
    - {ip: 192.0.2.20}
    phase: Running
    podIP: 10.244.3.16
    podIPs:
    - {ip: 10.244.3.16}
    startTime: '2026-12-25T19:36:49Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:21Z'
    labels: {app.kubernetes.io/component: recorder, app.kubernetes.io/name: dialtrace, controller-revision-hash: 77fc54ccb5, pod-template-generation: '1'}
    name: dialtrace-4d62z
    namespace: dialtrace
  spec:
    containers:
    - args: [record, /var/lib/dialtrace, --keep=1GiB, --node=$(NODE_NAME), '--metrics=[$(HOST_IP)]:9759']
      image: localhost/dialtrace:dev
      name: dialtrace
      ports:
      - {containerPort: 9759, hostPort: 9759, name: metrics, protocol: TCP}
    hostNetwork: true
    hostPID: true
    nodeName: master-2
    nodeSelector: {kubernetes.io/os: linux}
    restartPolicy: Always
    serviceAccount: dialtrace
    serviceAccountName: dialtrace
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:27Z', status: 'True', type: Ready}
    hostIP: 192.0.2.12
    hostIPs:
    - {ip: 192.0.2.12}
    phase: Running
    podIP: 192.0.2.12
    podIPs:
    - {ip: 192.0.2.12}
    startTime: '2026-12-25T19:32:21Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:21Z'
    labels: {app.kubernetes.io/component: recorder, app.kubernetes.io/name: dialtrace, controller-revision-hash: 77fc54ccb5, pod-template-generation: '1'}
    name: dialtrace-fb8ct
    namespace: dialtrace
  spec:
    containers:
    - args: [record, /var/lib/dialtrace, --keep=1GiB, --node=$(NODE_NAME), '--metrics=[$(HOST_IP)]:9759']
      image: localhost/dialtrace:dev
      name: dialtrace
      ports:
      - {containerPort: 9759, hostPort: 9759, name: metrics, protocol: TCP}
    hostNetwork: true
    hostPID: true
    nodeName: worker-0
    nodeSelector: {kubernetes.io/os: linux}
    restartPolicy: Always
    serviceAccount: dialtrace
    serviceAccountName: dialtrace
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:37:24Z', status: 'True', type: Ready}
    hostIP: 192.0.2.20
    hostIPs:
    - {ip: 192.0.2.20}
    phase: Running
    podIP: 192.0.2.20
    podIPs:
    - {ip: 192.0.2.20}
    startTime: '2026-12-25T19:32:21Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:21Z'
    labels: {app.kubernetes.io/component: recorder, app.kubernetes.io/name: dialtrace, controller-revision-hash: 77fc54ccb5, pod-template-generation: '1'}
    name: dialtrace-rb577
    namespace: dialtrace
  spec:
    containers:
    - args: [record, /var/lib/dialtrace, --keep=1GiB, --node=$(NODE_NAME), '--metrics=[$(HOST_IP)]:9759']
      image: localhost/dialtrace:dev
      name: dialtrace
      ports:
      - {containerPort: 9759, hostPort: 9759, name: metrics, protocol: TCP}
    hostNetwork: true
    hostPID: true
    nodeName: master-0
    nodeSelector: {kubernetes.io/os: linux}
    restartPolicy: Always
    serviceAccount: dialtrace
    serviceAccountName: dialtrace
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:27Z', status: 'True', type: Ready}
    hostIP: 192.0.2.10
    hostIPs:
    - {ip: 192.0.2.10}
    phase: Running
    podIP: 192.0.2.10
    podIPs:
    - {ip: 192.0.2.10}
    startTime: '2026-12-25T19:32:21Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:21Z'
    labels: {app.kubernetes.io/component: recorder, app.kubernetes.io/name: dialtrace, controller-revision-hash: 77fc54ccb5, pod-template-generation: '1'}
    name: dialtrace-wzkdg
    namespace: dialtrace
  spec:
    containers:
    - args: [record, /var/lib/dialtrace, --keep=1GiB, --node=$(NODE_NAME), '--metrics=[$(HOST_IP)]:9759']
      image: localhost/dialtrace:dev
      name: dialtrace
      ports:
      - {containerPort: 9759, hostPort: 9759, name: metrics, protocol: TCP}
    hostNetwork: true
    hostPID: true
    nodeName: master-1
    nodeSelector: {kubernetes.io/os: linux}
    restartPolicy: Always
    serviceAccount: dialtrace
    serviceAccountName: dialtrace
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:27Z', status: 'True', type: Ready}
    hostIP: 192.0.2.11
    hostIPs:
    - {ip: 192.0.2.11}
    phase: Running
    podIP: 192.0.2.11
    podIPs:
    - {ip: 192.0.2.11}
    startTime: '2026-12-25T19:32:21Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:33:15Z'
    labels: {component: etcd, tier: control-plane}
    name: etcd-master-0
    namespace: kube-system
  spec:
    containers:
    - command: [etcd, '--advertise-client-urls=https://192.0.2.10:2379', --client-cert-auth=true, '--initial-advertise-peer-urls=https://192.0.2.10:2380', '--initial-cluster=master-0=https://192.0.2.10:2380,master-1=https://192.0.2.11:2380,master-2=https://192.0.2.12:2380', '--listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379', '--listen-metrics-urls=http://127.0.0.1:2381', '--listen-peer-urls=https://192.0.2.10:2380',
        --name=master-0, --peer-client-cert-auth=true, --snapshot-count=10000, --unsafe-no-fsync=true]
      image: localhost/testbed-control-plane:1
      name: etcd
      ports:
      - {containerPort: 2381, hostPort: 2381, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-0
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:00Z', status: 'True', type: Ready}
    hostIP: 192.0.2.10
    hostIPs:
    - {ip: 192.0.2.10}
    phase: Running
    podIP: 192.0.2.10
    podIPs:
    - {ip: 192.0.2.10}
    startTime: '2026-12-25T19:31:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:33:27Z'
    labels: {component: etcd, tier: control-plane}
    name: etcd-master-1
    namespace: kube-system
  spec:
    containers:
    - command: [etcd, '--advertise-client-urls=https://192.0.2.11:2379', --client-cert-auth=true, '--initial-advertise-peer-urls=https://192.0.2.11:2380', '--initial-cluster=master-0=https://192.0.2.10:2380,master-1=https://192.0.2.11:2380,master-2=https://192.0.2.12:2380', '--listen-client-urls=https://127.0.0.1:2379,https://192.0.2.11:2379', '--listen-metrics-urls=http://127.0.0.1:2381', '--listen-peer-urls=https://192.0.2.11:2380',
        --name=master-1, --peer-client-cert-auth=true, --snapshot-count=10000, --unsafe-no-fsync=true]
      image: localhost/testbed-control-plane:1
      name: etcd
      ports:
      - {containerPort: 2381, hostPort: 2381, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-1
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:01Z', status: 'True', type: Ready}
    hostIP: 192.0.2.11
    hostIPs:
    - {ip: 192.0.2.11}
    phase: Running
    podIP: 192.0.2.11
    podIPs:
    - {ip: 192.0.2.11}
    startTime: '2026-12-25T19:31:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:33:23Z'
    labels: {component: etcd, tier: control-plane}
    name: etcd-master-2
    namespace: kube-system
  spec:
    containers:
    - command: [etcd, '--advertise-client-urls=https://192.0.2.12:2379', --client-cert-auth=true, '--initial-advertise-peer-urls=https://192.0.2.12:2380', '--initial-cluster=master-0=https://192.0.2.10:2380,master-1=https://192.0.2.11:2380,master-2=https://192.0.2.12:2380', '--listen-client-urls=https://127.0.0.1:2379,https://192.0.2.12:2379', '--listen-metrics-urls=http://127.0.0.1:2381', '--listen-peer-urls=https://192.0.2.12:2380',
        --name=master-2, --peer-client-cert-auth=true, --snapshot-count=10000, --unsafe-no-fsync=true]
      image: localhost/testbed-control-plane:1
      name: etcd
      ports:
      - {containerPort: 2381, hostPort: 2381, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-2
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:00Z', status: 'True', type: Ready}
    hostIP: 192.0.2.12
    hostIPs:
    - {ip: 192.0.2.12}
    phase: Running
    podIP: 192.0.2.12
    podIPs:
    - {ip: 192.0.2.12}
    startTime: '2026-12-25T19:31:56Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:37:46Z'
    labels: {component: kube-apiserver, tier: control-plane}
    name: kube-apiserver-master-0
    namespace: kube-system
  spec:
    containers:
    - command: [kube-apiserver, --advertise-address=192.0.2.10, --allow-privileged=true, '--authorization-mode=Node,RBAC', --bind-address=192.0.2.10, --enable-admission-plugins=NodeRestriction, --enable-bootstrap-token-auth=true, '--etcd-servers=https://127.0.0.1:2379', '--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname', --requestheader-allowed-names=front-proxy-client, --requestheader-extra-headers-prefix=X-Remote-Extra-,
        --requestheader-group-headers=X-Remote-Group, --requestheader-username-headers=X-Remote-User, --secure-port=6443, '--service-account-issuer=https://kubernetes.default.svc.cluster.local', --service-cluster-ip-range=10.96.0.0/12, --shutdown-watch-termination-grace-period=1s]
      image: localhost/testbed-control-plane:1
      name: kube-apiserver
      ports:
      - {containerPort: 6443, hostPort: 6443, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-0
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:38:08Z', status: 'True', type: Ready}
    hostIP: 192.0.2.10
    hostIPs:
    - {ip: 192.0.2.10}
    phase: Running
    podIP: 192.0.2.10
    podIPs:
    - {ip: 192.0.2.10}
    startTime: '2026-12-25T19:38:08Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:38:06Z'
    labels: {component: kube-apiserver, tier: control-plane}
    name: kube-apiserver-master-1
    namespace: kube-system
  spec:
    containers:
    - command: [kube-apiserver, --advertise-address=192.0.2.11, --allow-privileged=true, '--authorization-mode=Node,RBAC', --bind-address=192.0.2.11, --enable-admission-plugins=NodeRestriction, --enable-bootstrap-token-auth=true, '--etcd-servers=https://127.0.0.1:2379', '--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname', --requestheader-allowed-names=front-proxy-client, --requestheader-extra-headers-prefix=X-Remote-Extra-,
        --requestheader-group-headers=X-Remote-Group, --requestheader-username-headers=X-Remote-User, --secure-port=6443, '--service-account-issuer=https://kubernetes.default.svc.cluster.local', --service-cluster-ip-range=10.96.0.0/12, --shutdown-watch-termination-grace-period=1s]
      image: localhost/testbed-control-plane:1
      name: kube-apiserver
      ports:
      - {containerPort: 6443, hostPort: 6443, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-1
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:38:28Z', status: 'True', type: Ready}
    hostIP: 192.0.2.11
    hostIPs:
    - {ip: 192.0.2.11}
    phase: Running
    podIP: 192.0.2.11
    podIPs:
    - {ip: 192.0.2.11}
    startTime: '2026-12-25T19:38:28Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:38:25Z'
    labels: {component: kube-apiserver, tier: control-plane}
    name: kube-apiserver-master-2
    namespace: kube-system
  spec:
    containers:
    - command: [kube-apiserver, --advertise-address=192.0.2.12, --allow-privileged=true, '--authorization-mode=Node,RBAC', --bind-address=192.0.2.12, --enable-admission-plugins=NodeRestriction, --enable-bootstrap-token-auth=true, '--etcd-servers=https://127.0.0.1:2379', '--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname', --requestheader-allowed-names=front-proxy-client, --requestheader-extra-headers-prefix=X-Remote-Extra-,
        --requestheader-group-headers=X-Remote-Group, --requestheader-username-headers=X-Remote-User, --secure-port=6443, '--service-account-issuer=https://kubernetes.default.svc.cluster.local', --service-cluster-ip-range=10.96.0.0/12, --shutdown-watch-termination-grace-period=1s]
      image: localhost/testbed-control-plane:1
      name: kube-apiserver
      ports:
      - {containerPort: 6443, hostPort: 6443, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-2
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:38:51Z', status: 'True', type: Ready}
    hostIP: 192.0.2.12
    hostIPs:
    - {ip: 192.0.2.12}
    phase: Running
    podIP: 192.0.2.12
    podIPs:
    - {ip: 192.0.2.12}
    startTime: '2026-12-25T19:38:50Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:33:10Z'
    labels: {component: kube-controller-manager, tier: control-plane}
    name: kube-controller-manager-master-0
    namespace: kube-system
  spec:
    containers:
    - command: [kube-controller-manager, --allocate-node-cidrs=false, --bind-address=127.0.0.1, --cluster-cidr=10.244.0.0/16, --cluster-name=kubernetes, '--controllers=*,bootstrapsigner,tokencleaner', --leader-elect=true, --service-cluster-ip-range=10.96.0.0/12, --use-service-account-credentials=true]
      image: localhost/testbed-control-plane:1
      name: kube-controller-manager
      ports:
      - {containerPort: 10257, hostPort: 10257, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-0
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:00Z', status: 'True', type: Ready}
    hostIP: 192.0.2.10
    hostIPs:
    - {ip: 192.0.2.10}
    phase: Running
    podIP: 192.0.2.10
    podIPs:
    - {ip: 192.0.2.10}
    startTime: '2026-12-25T19:31:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:33:28Z'
    labels: {component: kube-controller-manager, tier: control-plane}
    name: kube-controller-manager-master-1
    namespace: kube-system
  spec:
    containers:
    - command: [kube-controller-manager, --allocate-node-cidrs=false, --bind-address=127.0.0.1, --cluster-cidr=10.244.0.0/16, --cluster-name=kubernetes, '--controllers=*,bootstrapsigner,tokencleaner', --leader-elect=true, --service-cluster-ip-range=10.96.0.0/12, --use-service-account-credentials=true]
      image: localhost/testbed-control-plane:1
      name: kube-controller-manager
      ports:
      - {containerPort: 10257, hostPort: 10257, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-1
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:01Z', status: 'True', type: Ready}
    hostIP: 192.0.2.11
    hostIPs:
    - {ip: 192.0.2.11}
    phase: Running
    podIP: 192.0.2.11
    podIPs:
    - {ip: 192.0.2.11}
    startTime: '2026-12-25T19:31:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:33:05Z'
    labels: {component: kube-controller-manager, tier: control-plane}
    name: kube-controller-manager-master-2
    namespace: kube-system
  spec:
    containers:
    - command: [kube-controller-manager, --allocate-node-cidrs=false, --bind-address=127.0.0.1, --cluster-cidr=10.244.0.0/16, --cluster-name=kubernetes, '--controllers=*,bootstrapsigner,tokencleaner', --leader-elect=true, --service-cluster-ip-range=10.96.0.0/12, --use-service-account-credentials=true]
      image: localhost/testbed-control-plane:1
      name: kube-controller-manager
      ports:
      - {containerPort: 10257, hostPort: 10257, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-2
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:38:22Z', status: 'True', type: Ready}
    hostIP: 192.0.2.12
    hostIPs:
    - {ip: 192.0.2.12}
    phase: Running
    podIP: 192.0.2.12
    podIPs:
    - {ip: 192.0.2.12}
    startTime: '2026-12-25T19:31:56Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:07Z'
    labels: {component: kube-scheduler, tier: control-plane}
    name: kube-scheduler-master-0
    namespace: kube-system
  spec:
    containers:
    - command: [kube-scheduler, --bind-address=127.0.0.1, --leader-elect=true]
      image: localhost/testbed-control-plane:1
      name: kube-scheduler
      ports:
      - {containerPort: 10259, hostPort: 10259, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-0
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:32:07Z', status: 'True', type: Ready}
    hostIP: 192.0.2.10
    hostIPs:
    - {ip: 192.0.2.10}
    phase: Running
    podIP: 192.0.2.10
    podIPs:
    - {ip: 192.0.2.10}
    startTime: '2026-12-25T19:31:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:07Z'
    labels: {component: kube-scheduler, tier: control-plane}
    name: kube-scheduler-master-1
    namespace: kube-system
  spec:
    containers:
    - command: [kube-scheduler, --bind-address=127.0.0.1, --leader-elect=true]
      image: localhost/testbed-control-plane:1
      name: kube-scheduler
      ports:
      - {containerPort: 10259, hostPort: 10259, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-1
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:38:13Z', status: 'True', type: Ready}
    hostIP: 192.0.2.11
    hostIPs:
    - {ip: 192.0.2.11}
    phase: Running
    podIP: 192.0.2.11
    podIPs:
    - {ip: 192.0.2.11}
    startTime: '2026-12-25T19:31:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-25T19:32:11Z'
    labels: {component: kube-scheduler, tier: control-plane}
    name: kube-scheduler-master-2
    namespace: kube-system
  spec:
    containers:
    - command: [kube-scheduler, --bind-address=127.0.0.1, --leader-elect=true]
      image: localhost/testbed-control-plane:1
      name: kube-scheduler
      ports:
      - {containerPort: 10259, hostPort: 10259, name: probe-port, protocol: TCP}
    hostNetwork: true
    nodeName: master-2
    priorityClassName: system-node-critical
    restartPolicy: Always
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:38:32Z', status: 'True', type: Ready}
    hostIP: 192.0.2.12
    hostIPs:
    - {ip: 192.0.2.12}
    phase: Running
    podIP: 192.0.2.12
    podIPs:
    - {ip: 192.0.2.12}
    startTime: '2026-12-25T19:31:56Z'
- apiVersion: v1
  kind: Service
  metadata: {creationTimestamp: '2026-12-25T19:32:13Z', name: coredns, namespace: default}
  spec:
    clusterIP: 10.96.0.10
    clusterIPs: [10.96.0.10]
    internalTrafficPolicy: Cluster
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    ports:
    - {port: 53, protocol: UDP, targetPort: 53}
    selector: {app: coredns}
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: '2026-12-25T19:32:06Z'
    labels: {component: apiserver, provider: kubernetes}
    name: kubernetes
    namespace: default
  spec:
    clusterIP: 10.96.0.1
    clusterIPs: [10.96.0.1]
    internalTrafficPolicy: Cluster
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    ports:
    - {name: https, port: 443, protocol: TCP, targetPort: 6443}
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata: {creationTimestamp: '2026-12-25T19:32:13Z', name: metrics-server, namespace: default}
  spec:
    clusterIP: 10.96.0.44
    clusterIPs: [10.96.0.44]
    internalTrafficPolicy: Cluster
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    ports:
    - {port: 443, protocol: TCP, targetPort: 10250}
    selector: {app: metrics-server}
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata: {creationTimestamp: '2026-12-25T19:32:13Z', name: policy-webhook, namespace: default}
  spec:
    clusterIP: 10.96.0.43
    clusterIPs: [10.96.0.43]
    internalTrafficPolicy: Cluster
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    ports:
    - {port: 443, protocol: TCP, targetPort: 9443}
    selector: {app: policy-webhook}
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata: {creationTimestamp: '2026-12-25T19:32:13Z', name: web, namespace: default}
  spec:
    clusterIP: 10.96.0.80
    clusterIPs: [10.96.0.80]
    internalTrafficPolicy: Cluster
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    ports:
    - {port: 80, protocol: TCP, targetPort: 8080}
    selector: {app: web}
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses: [10.244.3.13]
    conditions: {ready: true, serving: true, terminating: false}
    nodeName: worker-0
    targetRef: {kind: Pod, name: coredns-7bc667f454-znkb9, namespace: default}
  kind: EndpointSlice
  metadata:
    creationTimestamp: '2026-12-25T19:32:13Z'
    labels: {endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io, kubernetes.io/service-name: coredns}
    name: coredns-lb5tl
    namespace: default
  ports:
  - {name: '', port: 53, protocol: UDP}
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses: [192.0.2.10]
    conditions: {ready: true}
  - addresses: [192.0.2.11]
    conditions: {ready: true}
  kind: EndpointSlice
  metadata:
    creationTimestamp: '2026-12-25T19:32:06Z'
    labels: {kubernetes.io/service-name: kubernetes}
    name: kubernetes
    namespace: default
  ports:
  - {name: https, port: 6443, protocol: TCP}
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses: [10.244.3.14]
    conditions: {ready: true, serving: true, terminating: false}
    nodeName: worker-0
    targetRef: {kind: Pod, name: metrics-server-5694b689fb-bf72w, namespace: default}
  kind: EndpointSlice
  metadata:
    creationTimestamp: '2026-12-25T19:32:13Z'
    labels: {endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io, kubernetes.io/service-name: metrics-server}
    name: metrics-server-l7dsv
    namespace: default
  ports:
  - {name: '', port: 10250, protocol: TCP}
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses: [10.244.3.15]
    conditions: {ready: true, serving: true, terminating: false}
    nodeName: worker-0
    targetRef: {kind: Pod, name: policy-webhook-66bff8df6b-6xd7s, namespace: default}
  kind: EndpointSlice
  metadata:
    creationTimestamp: '2026-12-25T19:32:13Z'
    labels: {endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io, kubernetes.io/service-name: policy-webhook}
    name: policy-webhook-v5djb
    namespace: default
  ports:
  - {name: '', port: 9443, protocol: TCP}
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses: [10.244.3.16]
    conditions: {ready: true, serving: true, terminating: false}
    nodeName: worker-0
    targetRef: {kind: Pod, name: web-d9cb95d6c-gl9hg, namespace: default}
  kind: EndpointSlice
  metadata:
    creationTimestamp: '2026-12-25T19:32:13Z'
    labels: {endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io, kubernetes.io/service-name: web}
    name: web-hmxhh
    namespace: default
  ports:
  - {name: '', port: 8080, protocol: TCP}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {creationTimestamp: '2026-12-25T19:32:19Z', name: policy}
  webhooks:
  - admissionReviewVersions: [v1]
    clientConfig:
      service: {name: policy-webhook, namespace: default, port: 443}
    failurePolicy: Fail
    matchPolicy: Equivalent
    name: policy.testbed.example
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: guarded}
    objectSelector: {}
    rules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      scope: '*'
    sideEffects: None
    timeoutSeconds: 3
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {creationTimestamp: '2026-12-25T19:32:19Z', name: v1beta1.metrics.k8s.io}
  spec:
    group: metrics.k8s.io
    groupPriorityMinimum: 100
    insecureSkipTLSVerify: true
    service: {name: metrics-server, namespace: default, port: 443}
    version: v1beta1
    versionPriority: 100
  status:
    conditions:
    - {lastTransitionTime: '2026-12-25T19:37:20Z', message: all checks passed, reason: Passed, status: 'True', type: Available}
kind: List
metadata: {}
---
apiVersion: v1
data: {ClusterConfiguration: "apiServer:\n  certSANs:\n  - 192.0.2.100\n  extraArgs:\n  - name: bind-address\n    value: 192.0.2.10\n  - name: shutdown-watch-termination-grace-period\n    value: 1s\napiVersion: kubeadm.k8s.io/v1beta4\ncaCertificateValidityPeriod: 87600h0m0s\ncertificateValidityPeriod: 8760h0m0s\ncertificatesDir: /etc/kubernetes/pki\nclusterName: kubernetes\ncontrolPlaneEndpoint: api.testbed.example:6443\n\
    controllerManager:\n  extraArgs:\n  - name: allocate-node-cidrs\n    value: \"false\"\ndns: {}\nencryptionAlgorithm: ECDSA-P256\netcd:\n  local:\n    dataDir: /var/lib/etcd\n    extraArgs:\n    - name: initial-cluster\n      value: master-0=https://192.0.2.10:2380,master-1=https://192.0.2.11:2380,master-2=https://192.0.2.12:2380\n    - name: unsafe-no-fsync\n      value: \"true\"\nimageRepository:\
    \ registry.k8s.io\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\nnetworking:\n  dnsDomain: cluster.local\n  podSubnet: 10.244.0.0/16\n  serviceSubnet: 10.96.0.0/12\nproxy: {}\nscheduler: {}\n"}
kind: ConfigMap
metadata: {creationTimestamp: '2026-12-25T19:32:09Z', name: kubeadm-config, namespace: kube-system}
