{{- /* Takes a list: the root context, the name, the resource and the operation. The spec goes on below it. */}}
{{- define "helmfence.volumePolicy" }}
{{- $name := index . 1 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "helmfence.labels" (first .) | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "helmfence.labels" (first .) | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- /* The defaults are spelt out, because this is one value to a server-side apply, which would conflict with them. */}}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        scope: "*"
        apiVersions: [v1]
        resources: [{{ index . 2 }}]
        operations: [{{ index . 3 }}]
{{- end }}

{{- define "helmfence.cel.isKept" }}({{ . }}.metadata.?labels[?'helmfence.dev/kept'].orValue('') == 'true'){{ end }}

{{- $policy := include "helmfence.policy" . | fromYaml }}

{{- /* GKE Autopilot rejects these policies. Anywhere else, dropping them could erase a waiting volume. */}}
{{- if $policy.gkeAutopilot }}
{{- if lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "helmfence-keep-volumes" }}
{{- fail "policy.gkeAutopilot: this cluster keeps volumes, so it is not GKE Autopilot" }}
{{- end }}
{{- else }}

{{- /*
A provisioner erases the disk of a volume that is Released and has Delete. This makes it wait. No value
may change this policy: with the server down, that would erase the volumes that are waiting.
*/}}
{{- template "helmfence.volumePolicy" (list . "helmfence-keep-volumes" "persistentvolumes/status" "UPDATE") }}
  matchConditions:
    - name: release
      expression: oldObject.?status.?phase.orValue('') == 'Bound' && object.?status.?phase.orValue('') == 'Released'
  validations:
    - expression: |
        oldObject.spec.persistentVolumeReclaimPolicy != 'Delete'
        || oldObject.metadata.?annotations[?'helmfence.dev/let-go'].orValue('') == oldObject.spec.?claimRef.?uid.orValue('')
      reason: Forbidden
      message: "The volume of a deleted claim waits until helmfence has kept it or let it go. If that lasts, run: helmfence doctor"

{{- /* Where Git or a chart has the volume itself, Flux would take the Retain for drift. */}}
{{- template "helmfence.volumePolicy" (list . "helmfence-volume-drift" "persistentvolumes" "UPDATE") }}
  matchConditions:
    - name: kept
      expression: "{{ template "helmfence.cel.isKept" "oldObject" }}"
    - name: by-flux
      expression: request.options.?fieldManager.orValue('') in ['kustomize-controller', 'helm-controller']
  validations:
    - expression: object.spec.persistentVolumeReclaimPolicy != 'Delete'
      reason: Forbidden
      message: >-
        This volume's claim was deleted, and the reclaim policy Delete would erase its data. Give it Retain in Git, or
        restore or purge it. To find it: helmfence volume list -A

{{- /* Storage drivers clean up by deleting the object, so service accounts pass unless it is kept. */}}
{{- template "helmfence.volumePolicy" (list . "helmfence-volume-deletes" "persistentvolumes" "DELETE") }}
  matchConditions:
    - name: by-a-person-or-kept
      expression: |
        (!request.userInfo.username.matches('^system:(serviceaccount:|node:|kube-controller-manager$)')
          || {{ template "helmfence.cel.isKept" "oldObject" }} && oldObject.spec.persistentVolumeReclaimPolicy == 'Retain')
        && !{{ include "helmfence.cel.writerIn" $policy.exempt | indent 8 | trim }}
    - name: provisioned
      expression: oldObject.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].hasValue()
  variables:
    - name: claim
      expression: oldObject.spec.?claimRef.?namespace.orValue('NAMESPACE') + '/' + oldObject.spec.?claimRef.?name.orValue('CLAIM')
  validations:
    - expression: "!{{ template "helmfence.cel.isKept" "oldObject" }}"
      reason: Forbidden
      messageExpression: >-
        'helmfence keeps this volume, and deleting the object would leak its disk. To get the data back: helmfence volume restore '
        + variables.claim + ' --volume ' + oldObject.metadata.name + ' ; to erase it: helmfence volume purge '
        + variables.claim + ' --volume ' + oldObject.metadata.name
    {{- if include "helmfence.keepsVolumes" . }}
    - expression: oldObject.?status.?phase.orValue('') != 'Bound' || oldObject.spec.persistentVolumeReclaimPolicy != 'Delete'
      reason: Forbidden
      messageExpression: >-
        'This volume is bound, and deleting the object could leak its disk. To erase it, delete its claim and then run: helmfence volume purge '
        + variables.claim
    {{- end }}

{{- /* RBAC can only grant all of a patch. */}}
{{- template "helmfence.volumePolicy" (list . "helmfence-volume-writes" "persistentvolumes" "UPDATE") }}
  matchConditions:
    - name: by-helmfence
      expression: request.userInfo.username in ['system:serviceaccount:{{ .Release.Namespace }}:helmfence', 'system:serviceaccount:{{ .Release.Namespace }}:helmfence-removal']
  variables:
    - name: marks
      expression: "['helmfence.dev/kept', 'helmfence.dev/keep-until', 'helmfence.dev/claim', 'helmfence.dev/restore', 'helmfence.dev/let-go', 'helmfence.dev/erasing-since',
        'helmfence.dev/excluded-from-backup', 'velero.io/exclude-from-backup']"
    - name: both
      expression: "[[dyn(oldObject), dyn(object)], [dyn(object), dyn(oldObject)]]"
    - name: policies
      expression: "[oldObject.spec.persistentVolumeReclaimPolicy, object.spec.persistentVolumeReclaimPolicy]"
  validations:
    - expression: |
        variables.both.all(it,
          it[0].spec.all(field, field in ['persistentVolumeReclaimPolicy', 'claimRef'] || it[0].spec[?field] == it[1].spec[?field])
          && ['finalizers', 'ownerReferences'].all(field, it[0].metadata[?field] == it[1].metadata[?field])
          && ['labels', 'annotations'].all(field, it[0].metadata[?field].orValue({}).all(key,
            key in variables.marks || it[0].metadata[field][?key] == it[1].metadata[?field][?key])))
      reason: Forbidden
      message: helmfence may change only a volume's reclaim policy and its own marks.
    - expression: |
        variables.policies == ['Delete', 'Retain']
        || (variables.policies == ['Retain', 'Delete'] || variables.policies[0] == variables.policies[1])
          && ({{ template "helmfence.cel.isKept" "oldObject" }}
            || variables.policies[0] == variables.policies[1] && !{{ template "helmfence.cel.isKept" "object" }})
      reason: Forbidden
      message: helmfence may keep only a volume that has Delete, and give Delete only to one that it has kept.
    - expression: |
        object.spec.?claimRef == oldObject.spec.?claimRef
        || oldObject.metadata.?annotations[?'helmfence.dev/restore'].hasValue()
          && !object.metadata.?annotations[?'helmfence.dev/restore'].hasValue()
          && object.spec.?claimRef.?uid.orValue('') != '' && variables.policies == ['Retain', 'Retain']
      reason: Forbidden
      message: helmfence may change a volume's claimRef only to undo a reservation.
    - expression: |
        !object.metadata.?annotations[?'helmfence.dev/restore'].hasValue()
        || object.metadata.?annotations[?'helmfence.dev/restore'] == oldObject.metadata.?annotations[?'helmfence.dev/restore']
      reason: Forbidden
      message: Only a person's command may reserve a volume.
{{- end }}
