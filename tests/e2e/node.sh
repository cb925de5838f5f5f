# shellcheck shell=bash
# Starts a control plane and one node, inside the namespaces that `run` made.

declare work logs cni_plugins

# config/ has these too.
node_address=10.244.0.1
pki=/var/lib/kubernetes/pki
kubeconfigs=/var/lib/kubernetes

start_cluster() {
  [ $$ = 1 ] || fail "this would change the machine's mounts and network: run make e2e"
  isolate
  start_control_plane
  start_node
}

isolate() {
  local directory setting
  # The last is where the hostPath provisioner makes its folders.
  for directory in /run /var/lib /var/log /tmp/hostpath_pv; do mount --mkdir -t tmpfs -o mode=755 tmpfs "$directory"; done
  mkdir -p /var/log/pods
  mount --make-rshared /

  # The kubelet writes these for the whole machine, unless it finds the values that it wants.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" > "/run/${setting//[\/=]/-}"
    mount --bind "/run/${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
  done

  echo node > /proc/sys/kernel/hostname
  ip link set lo up
  # Without an address of its own, a bridge takes a pod's and changes it when that pod goes.
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add "$node_address/24" dev cni0
  ip link set cni0 up
  # It leads nowhere, but a Service's address needs a route before iptables can rewrite it.
  ip route add default dev cni0
}

# daemon PROGRAM ARGUMENT...
daemon() {
  "$@" > "$logs/${1##*/}.log" 2>&1 &
  disown
}

start_control_plane() {
  local part
  for part in ca apiserver apiserver-kubelet-client sa; do
    must kubeadm init phase certs "$part" --config tests/e2e/config/kubeadm.yaml
  done
  for part in super-admin controller-manager scheduler kubelet; do
    must kubeadm init phase kubeconfig "$part" --config tests/e2e/config/kubeadm.yaml --kubeconfig-dir "$kubeconfigs"
  done
  export KUBECONFIG=$kubeconfigs/super-admin.conf

  daemon etcd --data-dir=/var/lib/etcd --unsafe-no-fsync --logger=zap --log-level=error
  daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
    --bind-address="$node_address" --advertise-address="$node_address" --service-cluster-ip-range=10.96.0.0/24 \
    --authorization-mode=Node,RBAC --client-ca-file="$pki/ca.crt" \
    --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-signing-key-file="$pki/sa.key" --service-account-key-file="$pki/sa.pub" \
    --kubelet-client-certificate="$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key="$pki/apiserver-kubelet-client.key" --kubelet-preferred-address-types=InternalIP
  eventually "kube-apiserver is ready" kubectl get --raw /readyz

  daemon kube-controller-manager --kubeconfig="$kubeconfigs/controller-manager.conf" --leader-elect=false \
    --secure-port=0 --use-service-account-credentials --root-ca-file="$pki/ca.crt" \
    --flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins --enable-hostpath-provisioner
  daemon kube-scheduler --kubeconfig="$kubeconfigs/scheduler.conf" --leader-elect=false --secure-port=0
}

start_node() {
  local image
  sed -e "s|@CNI_PLUGINS@|$cni_plugins|" -e "s|@WORK@|$work|" tests/e2e/config/containerd.toml > "$work/containerd.toml"
  install -D -t "$work/cni" tests/e2e/config/bridge.conflist
  daemon containerd --config "$work/containerd.toml"
  eventually "containerd answers" ctr version
  for image in "$work"/images/*; do must ctr -n k8s.io images import --no-unpack "$image"; done

  daemon kubelet --config=tests/e2e/config/kubelet.yaml --kubeconfig="$kubeconfigs/kubelet.conf" --node-ip="$node_address"
  # Some conntrack settings are the whole machine's, and 0 leaves them alone.
  daemon kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=iptables --cluster-cidr=10.244.0.0/24 --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  eventually "the node is ready" kubectl wait node/node --for=condition=Ready --timeout=5s
  eventually "kube-proxy serves the API server's Service" \
    curl --silent --show-error --fail --max-time 2 --cacert "$pki/ca.crt" https://10.96.0.1/readyz
  eventually "kube-controller-manager runs" kubectl get serviceaccount/default configmap/kube-root-ca.crt
}

# Answers for the names of Services, and for nothing else.
start_dns() {
  mkdir -p /run/hosts
  daemon dnsmasq --keep-in-foreground --user=root --log-facility=- --conf-file= --no-resolv --no-hosts \
    --bind-interfaces --listen-address="$node_address" --local=/#/ --hostsdir=/run/hosts
  daemon follow_services
}

# Writes the whole file again after each change, because a Service that is created anew has another address.
follow_services() {
  local line='{range .items[*]}{.spec.clusterIP} {.metadata.name}.{.metadata.namespace}.svc.cluster.local{"\n"}{end}'
  kubectl get services -A --watch -o name | while read -r _; do
    kubectl get services -A -o "jsonpath=$line" | grep -v ^None > /run/services
    mv /run/services /run/hosts/services
  done
}

# The default class. Its volumes are folders that any user may write to.
start_provisioner() {
  must kubectl create -f tests/e2e/config/folders.yaml
  daemon .tools/flux/provisioner /var/lib/folders
}

# Pods then reach the test's own servers, such as Git, at the node's address. Both settings are this network namespace's.
open_loopback_to_pods() {
  echo 1 > /proc/sys/net/ipv4/conf/cni0/route_localnet
  iptables -t nat -A PREROUTING -p tcp -d "$node_address" --dport 32768:60999 -j DNAT --to-destination 127.0.0.1
}

# Saves what would go with the node.
save_cluster_state() {
  cp -r /var/log/pods "$logs/" || true
  kubectl --request-timeout=10s get pods,jobs,events -A -o wide > "$logs/cluster.log" 2>&1 || true
  kubectl --request-timeout=10s get pv,pvc,namespaces -A -o yaml > "$logs/volumes.yaml" 2>&1 || true
  kubectl --request-timeout=10s get helmreleases,kustomizations -A -o yaml --show-managed-fields > "$logs/releases.yaml" 2>&1 || true
}
