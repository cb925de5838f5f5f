apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- include "helmfence.policy" . | nindent 4 }}
