# shellcheck shell=bash
# A Kubernetes control plane in $DIR, without nodes.

# Trades memory for processor time, which is what the tests wait on.
GO_GC=GOGC=400

# start_apiserver PORT ETCD_PORT ETCD_PEER_PORT
start_apiserver() {
  local server=https://127.0.0.1:$1 etcd=http://127.0.0.1:$2 token
  token=$(openssl rand -hex 16)
  openssl genrsa -out "$DIR/sa.key" 2048 2>/dev/null
  echo "$token,admin,1,system:masters" >"$DIR/tokens.csv"
  define etcd "$GO_GC" "$K8S/etcd" --data-dir "$DIR/etcd" --unsafe-no-fsync --listen-client-urls "$etcd" \
    --advertise-client-urls "$etcd" --listen-peer-urls "http://127.0.0.1:$3"
  ready_at etcd "$etcd/health"
  define apiserver "$GO_GC" "$K8S/kube-apiserver" --etcd-servers "$etcd" --cert-dir "$DIR/pki" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --secure-port "$1" --token-auth-file "$DIR/tokens.csv" --authorization-mode RBAC \
    --service-account-issuer https://lab.invalid --service-account-key-file "$DIR/sa.key" \
    --service-account-signing-key-file "$DIR/sa.key" --service-cluster-ip-range 10.96.0.0/24 \
    --disable-admission-plugins ServiceAccount
  ready_at apiserver "$server/readyz" --cacert "$DIR/pki/apiserver.crt" -H "Authorization: Bearer $token"
  launch etcd
  launch apiserver
  cat >"$DIR/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "$server", certificate-authority: "$DIR/pki/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: lab, context: {cluster: lab, user: admin, namespace: default}}]
END
}

# The garbage collector looks for new kinds only every 30 s, so the CRDs go in before it starts.
start_controllers() {
  local crds=$HERE/../../config/crd kubectl=("$K8S/kubectl" --kubeconfig "$DIR/kubeconfig" --cache-dir "$DIR/cache")
  await apiserver
  if [[ -f $crds/kustomization.yaml ]]; then
    logged crds "${kubectl[@]}" apply --server-side -k "$crds"
    logged crds "${kubectl[@]}" wait --for condition=Established crd --all
  fi
  define controllers "$K8S/kube-controller-manager" --kubeconfig "$DIR/kubeconfig" --secure-port 0 \
    --leader-elect=false --controllers garbagecollector,namespace,serviceaccount,clusterrole-aggregation
  launch controllers
}
