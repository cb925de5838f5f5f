{{- /* RBAC can only grant all of a patch. */}}
{{- template "helmfence.volumePolicy" (list . "helmfence-claim-writes" "persistentvolumeclaims" "UPDATE") }}
  matchConditions:
    - name: by-helmfence
      expression: request.userInfo.username in ['system:serviceaccount:{{ .Release.Namespace }}:helmfence', 'system:serviceaccount:{{ .Release.Namespace }}:helmfence-removal']
  variables:
    - name: before
      expression: dyn(oldObject).metadata
    - name: after
      expression: dyn(object).metadata
  validations:
    - expression: |
        dyn(object).spec == dyn(oldObject).spec
        && ['labels', 'ownerReferences'].all(field, variables.after[?field] == variables.before[?field])
        && variables.after.?finalizers.orValue([]).all(it, it in variables.before.?finalizers.orValue([]))
        && variables.before.?finalizers.orValue([]).all(it, it == 'helmfence.dev/restore' || it in variables.after.?finalizers.orValue([]))
        && variables.after.?annotations.orValue({}).all(key, variables.after.annotations[?key] == variables.before.?annotations[?key])
        && variables.before.?annotations.orValue({}).all(key, key == 'helmfence.dev/restore-since' || variables.after.?annotations[?key].hasValue())
      reason: Forbidden
      message: helmfence may only take a restore's finalizer and annotation off a claim.
