{{- $policy := include "helmfence.policy" . | fromYaml }}
{{- $level := get $policy.rules "protected-deleted" | default "deny" }}
{{- if ne $level "off" }}
# Enforces the label helmfence.dev/protect on the kinds that the server does not get, so that no Secret reaches it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-protect-label
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- /* The defaults are spelt out, because this is one value to a server-side apply, which would conflict with them. */}}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - {key: helmfence.dev/protect, operator: Exists}
        # commonMetadata must not block helmfence's own removal, or the emergency way out.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [helmfence]}
    resourceRules:
      {{- /* GKE Autopilot rejects a wildcard for both groups and resources. */}}
      - apiGroups: {{ $policy.gkeAutopilot | ternary `["", apps]` `["*"]` }}
        apiVersions: ["*"]
        resources: {{ $policy.gkeAutopilot | ternary `[secrets, configmaps, services, statefulsets, deployments]` `["*"]` }}
        operations: [DELETE]
        scope: "*"
  matchConditions:
    - name: not-for-the-server
      expression: |
        !{{ include "helmfence.cel.isJudgedByServer" $policy | indent 8 | trim }}
    # Operators copy labels to what they own, and Services to their Endpoints.
    - name: not-inherited
      expression: |
        {{ template "helmfence.cel.groupKind" }} != '/Endpoints'
        && size(oldObject.metadata.?ownerReferences.orValue([])) == 0
    - name: may-be-refused
      expression: |
        !{{ template "helmfence.cel.terminating" }}
        && !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])
        && !{{ include "helmfence.cel.writerIn" $policy.exempt | indent 8 | trim }}
  validations:
    - expression: oldObject.metadata.labels['helmfence.dev/protect'].lowerAscii() == 'false'
      reason: Forbidden
      message: "[protected-deleted] It has the label helmfence.dev/protect. To lift that, run helmfence unprotect on it."
      {{- /* A name that a shell could misread gets the plain message. */}}
      messageExpression: >-
        !oldObject.metadata.name.matches('^[A-Za-z0-9._:@-]+$') ? '' :
        '[protected-deleted] ' + request.kind.kind + ' ' + oldObject.metadata.?namespace.optMap(it, it + '/').orValue('') + oldObject.metadata.name
        + ' is protected, because it has the label helmfence.dev/protect. If it has left Git by mistake, put it back. To lift the protection: helmfence unprotect '
        + request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group) + '/' + oldObject.metadata.name
        + oldObject.metadata.?namespace.optMap(it, ' -n ' + it).orValue('')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-protect-label
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  policyName: helmfence-protect-label
  validationActions: {{ and (eq $level "deny") (eq $policy.mode "enforce") | ternary "[Deny]" "[Warn, Audit]" }}
{{- end }}
