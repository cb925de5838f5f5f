{{- $labels := include "helmfence.labels" . | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: helmfence
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "helmfence.serverLabels" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: helmfence
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
data:
  helmfence.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
