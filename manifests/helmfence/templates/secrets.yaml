{{- if include "helmfence.readsAll" . }}
# How far the watch of Secrets has come. The server fills it. The copies themselves are none of the
# chart's objects, so an uninstall leaves them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-secret-watch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
{{- end }}
