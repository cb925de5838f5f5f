# shellcheck shell=bash
# Flux's CRDs, accounts and RBAC, and the writes that its controllers would make. None of them runs.

declare work

helm_controller=system:serviceaccount:flux-system:helm-controller
plunger_fence=flux-plunger.cozystack.io/uninstall-fence

install_flux() {
  flux install --export --network-policy=false --components=source-controller,helm-controller,kustomize-controller |
    kubectl create --dry-run=client -o json -f - | jq 'select(.kind != "Deployment")' > "$work/flux.json"
  must kubectl create -f "$work/flux.json"
  eventually "Flux's CRDs are served" kubectl wait crd --all --for=condition=Established --timeout=5s
}

# as_helm_controller NAME PATCH [KUBECTL_FLAG...]
as_helm_controller() {
  must kubectl --as="$helm_controller" -n apps patch helmrelease "$1" --field-manager=helm-controller --type=merge -p "${@:2}"
}

# release_manifest NAME
release_manifest() {
  jq -nc --arg name "$1" '{
    apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease", metadata: {name: $name, namespace: "apps"},
    spec: {interval: "10m", chart: {spec: {chart: $name, sourceRef: {kind: "HelmRepository", name: "charts"}}}}
  }'
}

# create_installed_release NAME
create_installed_release() {
  must kubectl create -f - <<< "$(release_manifest "$1")"
  as_helm_controller "$1" '{"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}'
  as_helm_controller "$1" "$(jq -nc --arg name "$1" '(now | todate) as $now | {status: {
    observedGeneration: 1,
    storageNamespace: "apps",
    conditions: [{type: ("Ready", "Released"), status: "True", reason: "InstallSucceeded", message: "",
      observedGeneration: 1, lastTransitionTime: $now}],
    history: [{name: $name, namespace: "apps", version: 1, status: "deployed", chartName: $name, chartVersion: "1.0.0",
      digest: "sha256:0", configDigest: "sha256:0", firstDeployed: $now, lastDeployed: $now}],
    inventory: {entries: [{id: "apps_\($name)_apps_Deployment", v: "v1"}]}
  }}')" --subresource=status
}

# delete_suspended_release NAME: Flux then drops its finalizer, and does not uninstall.
delete_suspended_release() {
  local release
  must kubectl --as=bob -n apps delete helmrelease "$1" --wait=false
  release=$(kubectl -n apps get helmrelease "$1" -o json)
  as_helm_controller "$1" "$(jq -c '{status: {observedGeneration: .metadata.generation}}' <<< "$release")" --subresource=status
  as_helm_controller "$1" "$(jq -c '{metadata: {finalizers: (.metadata.finalizers - ["finalizers.fluxcd.io"])}}' <<< "$release")"
}

# fence_as_plunger NAME: flux-plunger applies its suspension and its fence together.
fence_as_plunger() {
  must kubectl --as=system:serviceaccount:cozy-fluxcd:flux-plunger apply --server-side --field-manager=flux-plunger -f - \
    <<< "$(release_manifest "$1" | jq --arg fence "$plunger_fence" '.metadata.finalizers = [$fence] | .spec = {suspend: true}')"
}
