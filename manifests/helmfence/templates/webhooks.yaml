{{- $policy := include "helmfence.policy" . | fromYaml }}
{{- $enforces := eq $policy.mode "enforce" }}

{{- /* Takes a list: the root context, the path, the failure policy and the operations. */}}
{{- define "helmfence.entry" -}}
{{- $root := index . 0 -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
failurePolicy: {{ index . 2 }}
clientConfig:
  {{- if $root.Values.webhook.url }}
  url: {{ print (trimSuffix "/" $root.Values.webhook.url) (index . 1) | quote }}
  {{- else }}
  service:
    name: helmfence
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ index . 1 }}
  {{- end }}
  {{- with $root.Values.webhook.caBundle }}
  caBundle: {{ quote . }}
  {{- end }}
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    apiVersions: [v2, v2beta2, v2beta1]
    resources: [helmreleases]
    # CREATE is for the probe, and for a mistyped label.
    operations: {{ index . 3 }}
    scope: Namespaced
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    apiVersions: [v1, v1beta2]
    resources: [kustomizations]
    operations: {{ index . 3 }}
    scope: Namespaced
{{- end }}

{{- /* Takes a list: the policy and the operations. The policy names kinds, so matchConditions pick them out. */}}
{{- define "helmfence.operatorRules" -}}
- apiGroups: [apiextensions.k8s.io]
  apiVersions: [v1]
  resources: [customresourcedefinitions]
  operations: {{ last . }}
  scope: Cluster
{{- $groups := include "helmfence.operatorGroups" (first .) | fromJsonArray }}
{{- range (first .).statefulKinds }}
{{- $builtIn := list "persistentvolumeclaim" "persistentvolume" "statefulset" "namespace" "customresourcedefinition" }}
{{- if not (or (contains "." .) (has (lower .) $builtIn)) }}{{ $groups = list "*" }}{{ end }}
{{- end }}
{{- if and (first .).gkeAutopilot (has "*" $groups) }}
{{- fail "policy.statefulKinds: on GKE Autopilot, write each kind with its group" }}
{{- end }}
{{- with $groups }}
- apiGroups: {{ toJson . }}
  apiVersions: ["*"]
  resources: ["*"]
  operations: {{ last $ }}
  scope: "*"
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: helmfence
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/helmfence
  {{- end }}
webhooks:
  - name: strict.helmfence.dev
    {{- include "helmfence.entry" (list . "/validate/strict" (ternary .Values.webhook.failurePolicy "Ignore" $enforces) "[CREATE, UPDATE, DELETE]") | nindent 4 }}
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, persistentvolumeclaims{{ if not $policy.gkeAutopilot }}, persistentvolumes{{ end }}]
        operations: [DELETE]
        scope: "*"
      {{- include "helmfence.operatorRules" (list $policy "[DELETE]") | nindent 6 }}
      {{- include "helmfence.fluxRules" . | trim | nindent 6 }}
    matchConditions:
      - name: protected-or-in-uninstall
        expression: |
          request.operation == 'CREATE' ? {{ template "helmfence.cel.probe" }} :
          {{- include "helmfence.cel.isJudgedByServer" $policy | nindent 10 }} &&
          {{- include "helmfence.cel.strict" $policy | nindent 10 }}
          || {{ include "helmfence.cel.removesFluxOrHelmfence" $policy | indent 10 | trim }}
  - name: lenient.helmfence.dev
    {{- include "helmfence.entry" (list . "/validate" "Ignore" "[CREATE, UPDATE, DELETE]") | nindent 4 }}
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, persistentvolumeclaims]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
      {{- if not $policy.gkeAutopilot }}
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [UPDATE, DELETE]
        scope: Cluster
      {{- end }}
      {{- include "helmfence.operatorRules" (list $policy "[UPDATE, DELETE]") | nindent 6 }}
      {{- include "helmfence.fluxRules" . | trim | nindent 6 }}
      {{- if ne (get $policy.rules "target-changed") "off" }}
      - apiGroups: [source.toolkit.fluxcd.io]
        apiVersions: [v1, v1beta2]
        resources: [ocirepositories, helmcharts]
        operations: [UPDATE]
        scope: Namespaced
      {{- end }}
    matchConditions:
      - name: guarded-and-not-strict
        expression: |
          request.kind.group == 'source.toolkit.fluxcd.io' ? (request.operation == 'DELETE' ?
            {{ template "helmfence.cel.writtenBy" "kustomize-controller" }} &&
            {{- include "helmfence.cel.byFlux" $policy | nindent 12 }} :
            {{- include "helmfence.cel.movesSource" . | nindent 12 }}) :
          request.operation == 'CREATE' ? {{ template "helmfence.cel.probe" }}
            || !({{ template "helmfence.cel.protectLabel" "object" }}.orValue('true').lowerAscii() in ['true', 'false'])
            || request.kind.kind == 'Kustomization' && {{ template "helmfence.cel.allowDelete" "object" }}.hasValue() :
          !{{ include "helmfence.cel.isJudgedByServer" $policy | indent 10 | trim }} ?
            {{- include "helmfence.cel.mayRemoveFlux" $policy | nindent 12 }} :
          (request.operation == 'DELETE' ?
            {{- include "helmfence.cel.guardedDelete" $policy | nindent 12 }} :
          {{ template "helmfence.cel.protectLabel" "object" }} != {{ template "helmfence.cel.protectLabel" "oldObject" }}
          || request.kind.kind == 'Kustomization'
            && {{ template "helmfence.cel.allowDelete" "object" }} != {{ template "helmfence.cel.allowDelete" "oldObject" }}
          || request.kind.kind == 'PersistentVolume' &&
            {{- include "helmfence.cel.changesVolumeMarks" . | nindent 12 }}
          || {{ template "helmfence.cel.isFluxKind" }} && {{ include "helmfence.cel.holds" "object" | indent 12 | trim }}
            != {{ include "helmfence.cel.holds" "oldObject" | indent 12 | trim }}
          || request.kind.kind == 'Kustomization' &&
            {{- include "helmfence.cel.guardedKustomization" $policy | nindent 12 }}
          || request.kind.kind == 'HelmRelease' &&
            {{- include "helmfence.cel.guarded" $policy | nindent 12 }})
          && !{{ include "helmfence.cel.strict" $policy | indent 10 | trim }}
      - name: removes-neither-flux-nor-helmfence
        expression: |
          !{{ include "helmfence.cel.removesFluxOrHelmfence" $policy | indent 10 | trim }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: helmfence
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/helmfence
  {{- end }}
webhooks:
  - name: mutating.helmfence.dev
    {{- include "helmfence.entry" (list . "/mutate" "Ignore" "[CREATE, UPDATE]") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: repairable
        expression: |
          request.operation == 'CREATE' ? {{ template "helmfence.cel.probe" }} :
          {{- ternary (include "helmfence.cel.repairable" $policy) "false" $enforces | nindent 10 }}
