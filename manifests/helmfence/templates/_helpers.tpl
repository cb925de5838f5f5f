{{/*
The last is for a Kustomization that applies the rendered chart. It would prune the webhook
configurations first, and no admission check can refuse that.
*/}}
{{- define "helmfence.labels" -}}
app.kubernetes.io/name: helmfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{/* What selects the server's pods, and not the hooks'. */}}
{{- define "helmfence.serverLabels" -}}
app.kubernetes.io/name: helmfence
app.kubernetes.io/component: server
{{- end }}

{{/* The image reference, unquoted. */}}
{{- define "helmfence.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if the server keeps its own certificate and caBundle. */}}
{{- define "helmfence.selfManaged" -}}
{{- if and (eq .Values.certificates.mode "self-managed") (not .Values.webhook.caBundle) }}true{{ end }}
{{- end }}

{{/* The profile with .Values.policy on top, as YAML, merged as the binary merges them. */}}
{{- define "helmfence.policy" -}}
{{- $file := .Files.Get (printf "profiles/%s.yaml" .Values.profile) }}
{{- $policy := required (printf "profile: %q is neither flux nor cozystack" .Values.profile) $file | fromYaml }}
{{- range $key, $value := .Values.policy }}
{{- if not (hasKey $policy $key) }}
{{- fail (printf "policy.%s: no such key; the keys are %s" $key (keys $policy | sortAlpha | join ", ")) }}
{{- else if eq $key "rules" }}
{{- range $rule, $level := $value }}
{{- /* Helm reads an unquoted `off` as false. */}}
{{- $_ := set $policy.rules $rule (eq (toString $level) "false" | ternary "off" $level) }}
{{- end }}
{{- else if eq $key "keepVolumes" }}
{{- range $name, $setting := $value }}
{{- if not (kindIs "invalid" $setting) }}{{ $_ := set $policy.keepVolumes $name $setting }}{{ end }}
{{- end }}
{{- else if not (kindIs "invalid" $value) }}
{{- $_ := set $policy $key $value }}
{{- end }}
{{- end }}
{{- $_ := required "policy.helmControllers: name at least one account" ($policy.helmControllers | default "") }}
{{- $seen := list }}
{{- range $policy.fences }}
{{- if has .finalizer $seen }}{{ fail (printf "policy.fences: %s is listed twice" .finalizer) }}{{ end }}
{{- $seen = append $seen .finalizer }}
{{- end }}
{{- toYaml $policy }}
{{- end }}

{{/* Not empty if the volumes of deleted claims are kept. */}}
{{- define "helmfence.keepsVolumes" -}}
{{- $policy := include "helmfence.policy" . | fromYaml }}
{{- if and (eq $policy.mode "enforce") (regexMatch "[1-9]" $policy.keepVolumes.atMost) }}true{{ end }}
{{- end }}

{{/* Not empty if the server may list everything and watch Secrets. --reuse-values leaves it unset. */}}
{{- define "helmfence.readsAll" -}}
{{- if ne (toString .Values.readAll) "false" }}true{{ end }}
{{- end }}

{{/* Takes the policy: the API groups of its operators' kinds, as a JSON list. */}}
{{- define "helmfence.operatorGroups" -}}
{{- $groups := list }}
{{- range .statefulKinds }}
{{- if regexMatch "[.].*[.]" . }}{{ $groups = append $groups (last (regexSplit "[.]" . 2)) }}{{ end }}
{{- end }}
{{- toJson (uniq $groups) }}
{{- end }}

{{/* The journal's ConfigMaps, as a JSON list. */}}
{{- define "helmfence.journalNames" -}}
{{- $names := list }}
{{- range $section := list "verdicts" "changes" }}
{{- range until 8 }}{{ $names = append $names (printf "helmfence-journal-%s-%d" $section .) }}{{ end }}
{{- end }}
{{- toJson $names }}
{{- end }}
