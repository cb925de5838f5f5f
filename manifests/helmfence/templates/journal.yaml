{{- range include "helmfence.journalNames" . | fromJsonArray }}
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
