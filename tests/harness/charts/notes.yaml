{{- /* Loses its claim in the ways that popular charts do. */}}
{{- define "claim" }}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: {{ .Values.class }}
  resources: {requests: {storage: 1Gi}}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}{{ if .Values.broken }} is not valid{{ end }}
data:
  revision: {{ quote .Values.revision }}
{{- range $name, $entry := .Values.persistence }}
{{- if not $entry.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- /* From version 2, or with a second entry, a claim is named after its entry. */}}
  name: {{ $.Release.Name }}{{ if or (gt (len $.Values.persistence) 1) (ne $.Chart.Version "1.0.0") }}-{{ $name }}{{ end }}
  labels:
    revision: {{ quote $.Values.revision }}
{{- include "claim" $ }}
{{- end }}
{{- end }}
{{- if hasKey .Values "replicas" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: notes}}
  template:
    metadata: {labels: {app: notes}}
    spec: {containers: [{name: notes, image: notes}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      {{- include "claim" . | indent 6 }}
{{- end }}
