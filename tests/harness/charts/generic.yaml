{{- with .Values.fail }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
{{- range .Values.objects }}
---
{{ toYaml . }}
{{- end }}
