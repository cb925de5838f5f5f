{{- /* Has a claim and a password, and treats both in the ways that popular charts do. */}}
{{- $found := (lookup "v1" "Secret" .Release.Namespace (.Values.existingSecret | default .Release.Name)).data }}
{{- if and .Release.IsUpgrade (not $found) (not .Values.forgetful) }}
{{- fail "an upgrade needs the present password" }}
{{- end }}
{{- if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  {{- if and $found (not .Values.forgetful) }}
  password: {{ $found.password }}
  {{- else }}
  password: {{ .Values.password | default (randAlphaNum 16) | b64enc }}
  {{- end }}
{{- end }}
{{- if or .Release.IsInstall (not .Values.onlyAtInstall) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.hook }}
  annotations: {helm.sh/hook: {{ quote . }}}
  {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
{{- end }}
