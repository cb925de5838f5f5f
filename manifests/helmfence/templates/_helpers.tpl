{{- define "helmfence.labels" -}}
app.kubernetes.io/name: helmfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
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
{{- else if not (kindIs "invalid" $value) }}
{{- $_ := set $policy $key $value }}
{{- end }}
{{- end }}
{{- toYaml $policy }}
{{- end }}
