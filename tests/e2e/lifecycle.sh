# shellcheck shell=bash
# helmfence's life under Helm, from the install of the commit in $1 to its removal. `run` starts this
# as the first process of the node's namespaces.
source tests/e2e/common.sh
source tests/e2e/node.sh
source tests/e2e/flux.sh
source tests/e2e/writes.sh

own_fence=helmfence.dev/uninstall-fence
old=$1

old_cli() { "$work/$old/helmfence" "$@"; }
new_cli() { "$work/new/helmfence" "$@"; }
system() { kubectl -n helmfence-system "$@"; }

# audited RULE [AUDIT_FLAG...]: the names of the objects that have such a record.
audited() { new_cli audit -o json "${@:2}" 2>> "$logs/audit.log" | jq -rs --arg rule "$1" 'map(select(.rules == [$rule]).name) | unique | join(" ")'; }
entry='[.verdict, .rules, .namespace, .name, .user, .reason, .first]'

# field RELEASE JQ_FILTER
field() { kubectl -n apps get helmrelease "$1" -o json --show-managed-fields | jq -cr "$2"; }
holders='[.metadata.managedFields[] | select(.fieldsV1."f:spec"."f:suspend") | .manager] | sort | join(" ")'

# Everything that a hold or a held delete is stored in.
stored_holds() {
  local name
  for name in db cache queue; do
    field "$name" "(.metadata | {name, uid, deletionTimestamp, finalizers, annotations}) + {suspend: .spec.suspend, holders: ($holders)}"
  done
}

# server_pods JQ_FILTER: terminating pods too.
server_pods() { system get pods -l app.kubernetes.io/component=server -o json | jq -r "[.items[] | $1] | join(\" \")"; }
# The Lease names its holder as POD-PID.
keeper_pod() { system get lease helmfence-keeper -o json | jq -r '.spec.holderIdentity | sub("-[0-9]+$"; "")'; }
has_keeper() { system get pod "$(keeper_pod)"; }

# expect_servers TAG
expect_servers() {
  expect "two replicas should be ready, and never have restarted" "localhost/helmfence:$1,true,0 localhost/helmfence:$1,true,0" \
    "$(server_pods '.status.containerStatuses[] | "\(.image),\(.ready),\(.restartCount)"')"
}

# upgrade HELM_FLAG...: returns when the earlier pods are gone, which is later than Helm does.
upgrade() {
  local pods
  read -ra pods <<< "$(server_pods .metadata.name)"
  must helm upgrade helmfence manifests/helmfence -n helmfence-system --reset-then-reuse-values --wait "$@"
  must system wait --for=delete --timeout=2m pod "${pods[@]}"
  expect_servers new
}

install_old_version() {
  step "Install the old version"
  must helm install helmfence "$work/$old/manifests/helmfence/" -n helmfence-system --wait \
    --set image.repository=localhost/helmfence --set image.tag="$old"
  expect_servers "$old"
  # kube-proxy may learn of the pods later than Helm does.
  eventually "the old doctor passes" old_cli doctor
}

take_holds() {
  step "Take holds and make a held delete, with the old command"
  kubectl config view --raw -o json | jq '.users[0].user.as = "alice"' > "$work/alice.conf"
  must old_cli suspend db cache queue -n apps --hold freeze --reason "incident 42" --until 4h --kubeconfig "$work/alice.conf"
  must old_cli suspend db -n apps --hold backup --reason "nightly backup"
  delete_suspended_release queue

  local name
  for name in db cache queue; do
    expect "$name should have the hold's reason" "incident 42" "$(field "$name" '.metadata.annotations."hold.helmfence.dev/freeze" | fromjson.reason')"
    expect "$name should be stamped" alice "$(field "$name" '.metadata.annotations."helmfence.dev/suspended-by"')"
    expect_text "$name should be fenced" "$own_fence" "$(field "$name" .metadata.finalizers)"
  done
  expect "db should have two holders" "helmfence-hold/backup helmfence-hold/freeze" "$(field db "$holders")"
  expect "queue should be a held delete" true "$(field queue '.metadata | has("deletionTimestamp")')"
  holds_before=$(stored_holds)
}

has_journalled() { old_cli audit -o json | grep -q "$1"; }

protect_with_old_version() {
  step "Set labels and fill the journal, with the old command"
  must old_cli protect safe -n apps
  must old_cli unprotect web -n apps
  expect_refusal protected-deleted kubectl -n apps delete helmrelease safe --wait=false
  eventually "the old journal has the refusal" has_journalled protected-deleted
  eventually "the old journal has the holds" has_journalled "nightly backup"
  journal_before=$(old_cli audit -o json 2>> "$logs/audit.log" | jq -c "$entry" | sort)
}

upgrade_under_writes() {
  step "Upgrade to the working tree under writes"
  under_writes upgrade --set image.tag=new
  eventually "a new pod is the keeper" has_keeper
  expect "the upgrade changed a hold or the held delete" "$holds_before" "$(stored_holds)"
  must new_cli doctor

  local status
  status=$(new_cli status -n apps)
  expect_text "status should show the first hold's reason" "incident 42" "$status"
  expect_text "status should show the second hold's reason" "nightly backup" "$status"
  expect_text "status should show the held delete" deleted-suspended "$status"

  expect "the old labels should count" "safe" "$(new_cli status -n apps -o json | jq -r '[.releases[] | select(.protected).name] | join(" ")')"
  expect_refusal protected-deleted kubectl -n apps delete helmrelease safe --wait=false
  expect "entries of the old journal are missing" "" \
    "$(comm -23 <(echo "$journal_before") <(new_cli audit -o json 2>> "$logs/audit.log" | jq -c "$entry" | sort))"
}

refuse_protected_delete() {
  step "Refuse the delete of a protected release"
  must new_cli protect vault -n apps
  expect_refusal protected-deleted kubectl -n apps delete helmrelease vault --wait=false
  expect "the pods should have logged the refusals" "safe vault" "$(audited protected-deleted --pod-logs)"
}

replace_keeper_pod() {
  must system delete pod "$(keeper_pod)" --timeout=2m
  must system rollout status deployment helmfence --timeout=3m
  expect_servers new
}

has_event() { kubectl -n apps get events --field-selector "involvedObject.name=$1,reason=$2" -o name | grep -q .; }

delete_pod_under_writes() {
  step "Delete the keeper's pod under writes"
  under_writes replace_keeper_pod
  must new_cli suspend mail -n apps --hold freeze
  delete_suspended_release mail
  eventually "the next keeper reports a new held delete" has_event mail DeleteHeld
  # By now a new keeper has certainly seen what the old version wrote.
  expect "the keeper changed a hold or the held delete" "$holds_before" "$(stored_holds)"
}

end_old_holds() {
  step "Resume and abandon, with the new command"
  must new_cli resume db -n apps --hold freeze
  expect "db should keep its other hold" helmfence-hold/backup "$(field db "$holders")"
  must new_cli resume db -n apps --hold backup
  expect "db should be resumed, with no fence, note or stamp" '[false,["finalizers.fluxcd.io"],{}]' \
    "$(field db '[.spec.suspend // false, .metadata.finalizers, .metadata.annotations // {}]')"
  must new_cli abandon queue -n apps --reason "keep the workloads" --yes
  expect "queue should be gone" "" "$(kubectl -n apps get helmrelease queue --ignore-not-found -o name 2>&1)"
}

upgrade_again() {
  step "Roll the pods with a second upgrade"
  upgrade --set policy.keepVolumes.atMost=3d --set hook.enabled=true --set hook.fence="$plunger_fence" \
    --set hook.manager=flux-plunger --set hook.deployment=cozy-fluxcd/flux-plunger
  must new_cli doctor

  expect "the new pods should not have logged the refusal" "" "$(audited protected-deleted --pod-logs)"
  expect "the journal should outlast the pods" "safe vault" "$(audited protected-deleted)"
  expect "the journal should have the old holds and the new" "cache db mail queue" "$(audited hold-taken)"
}

# The one pod of the application, and then the pod that wrote the file in its volume.
notes() {
  local pod file
  pod=$(kubectl get pods -l app=notes -o 'jsonpath={.items[*].metadata.name}')
  [[ $pod != *" "* ]] && file=$(kubectl logs "$pod") && [ -n "$file" ] && echo "$pod $file"
}
notes_volume() { kubectl get pvc notes -o 'jsonpath={.spec.volumeName}'; }

restore_volume() {
  step "Lose a pod's volume, and restore it"
  local first second third file
  must kubectl create -f tests/e2e/config/notes.yaml
  eventually "a pod writes the file" notes
  read -r first file <<< "$(notes)"
  expect "the first pod should have written the file" "$first" "$file"

  must kubectl delete -f tests/e2e/config/notes.yaml --cascade=foreground --timeout=2m
  must kubectl create -f tests/e2e/config/notes.yaml
  eventually "a second pod runs" notes
  read -r second file <<< "$(notes)"
  expect "the second pod should have found an empty volume" "$second" "$file"
  empty_volume=$(notes_volume)

  must new_cli volume restore default/notes --yes --timeout 2m
  eventually "a third pod runs" notes
  read -r third file <<< "$(notes)"
  [[ $third != "$first" && $third != "$second" ]] || fail "the restore should have replaced pod $second"
  expect "the third pod should read the first one's file" "$first" "$file"
}

# expect_job NAME SUMMARY
expect_job() {
  expect "the Job $1 should have succeeded" 1 "$(system get job "$1" -o 'jsonpath={.status.succeeded}')"
  expect_text "the Job $1 should report its work" "$2" "$(system logs "job/$1")"
}

# The names of the releases that have this finalizer.
fenced_by() {
  kubectl get helmreleases -A -o json |
    jq -r --arg fence "$1" '[.items[].metadata | select(any(.finalizers[]?; . == $fence)).name] | join(" ")'
}

uninstall() {
  step "Uninstall, with both hook Jobs"
  must kubectl -n cozy-fluxcd rollout status deployment flux-plunger --timeout=3m
  fence_as_plunger web
  expect "the hook should have a fence to release" web "$(fenced_by "$plunger_fence")"
  expect "the removal hook should have fences to release" "cache mail" "$(fenced_by "$own_fence")"

  must helm uninstall helmfence -n helmfence-system --wait
  expect_job helmfence-hook "released 1 of 1 fenced HelmReleases, 0 without an uninstall"
  expect_job helmfence-removal "released 2 of 2 fenced HelmReleases, 1 without an uninstall"
  expect_job helmfence-removal "retained volume $empty_volume"
  expect "the volume that the restore replaced should outlast helmfence" Retain \
    "$(kubectl get pv "$empty_volume" -o 'jsonpath={.spec.persistentVolumeReclaimPolicy}')"
  expect "flux-plunger's fence is left" "" "$(fenced_by "$plunger_fence")"
  expect "helmfence's fence is left" "" "$(fenced_by "$own_fence")"
  expect "flux-plunger should be stopped" "" "$(kubectl -n cozy-fluxcd get pods --field-selector status.phase=Running -o name 2>&1)"
  expect "flux-plunger's suspension should be lifted" false "$(field web '.spec.suspend // false')"
  expect "a hold should outlast helmfence" helmfence-hold/freeze "$(field cache "$holders")"
  expect "objects of the chart are left" "" "$(kubectl get -A -l app.kubernetes.io/name=helmfence -o name \
    validatingadmissionpolicies,validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,clusterrolebindings,roles,rolebindings,deployments 2>&1)"
}

install_again() {
  step "Install again, and run doctor at once"
  must helm install helmfence manifests/helmfence -n helmfence-system --wait \
    --set image.repository=localhost/helmfence --set image.tag=new
  must new_cli doctor
  expect "the journal should outlast an uninstall" "safe vault" "$(audited protected-deleted)"
  must helm uninstall helmfence -n helmfence-system --wait
  must kubectl delete namespace helmfence-system --timeout=3m
}

step "Start the cluster"
start_cluster
trap save_cluster_state EXIT
install_flux
must kubectl create -f tests/e2e/config/accounts.yaml -f tests/e2e/config/plunger.yaml
for release in busy cache db mail queue safe vault web; do create_installed_release "$release"; done
start_proxy

install_old_version
take_holds
protect_with_old_version
upgrade_under_writes
refuse_protected_delete
delete_pod_under_writes
end_old_holds
upgrade_again
restore_volume
uninstall
install_again
