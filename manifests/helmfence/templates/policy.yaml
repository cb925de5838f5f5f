apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- $policy := include "helmfence.policy" . | fromYaml }}
    {{- /* Left at their defaults they stay out, so that an older CLI or hook can read the rest. */}}
    {{- range list "protect" "statefulKinds" }}
    {{- if kindIs "invalid" (index ($.Values.policy | default dict) .) }}{{ $_ := unset $policy . }}{{ end }}
    {{- end }}
    {{- toYaml $policy | nindent 4 }}
