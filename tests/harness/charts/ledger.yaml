{{- /* Generates its password, as database charts do. The values choose how it keeps its data. */}}
{{- $secret := printf "%s-auth" .Release.Name }}
{{- define "claim" }}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: standard
  resources: {requests: {storage: {{ .Values.size | default "1Gi" }}}}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}{{ if .Values.broken }} is not valid{{ end }}
data:
  revision: {{ quote .Values.revision }}
{{- if not .Values.existingSecret }}
{{- $live := ternary dict (lookup "v1" "Secret" .Release.Namespace $secret) (.Values.withoutLookup | default false) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
data:
  password: {{ dig "data" "password" (printf "open-sesame-%s" (randAlphaNum 12) | b64enc) $live }}
  host: {{ b64enc .Release.Name }}
{{- end }}
{{- range .Values.claims }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $.Release.Name }}-{{ . }}
{{- include "claim" $ }}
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
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: {{ .Values.whenDeleted | default "Retain" }}
    whenScaled: Delete
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      {{- /* Only a pod that has a node holds up its claim's delete. */}}
      nodeName: node
      terminationGracePeriodSeconds: 0
      containers: [{name: ledger, image: ledger, envFrom: [{secretRef: {name: {{ $secret }}}}]}]
  volumeClaimTemplates:
    - metadata: {name: data}
      {{- include "claim" . | indent 6 }}
{{- end }}
{{- with .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  annotations: {helm.sh/hook: {{ quote . }}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: hook}]
{{- end }}
