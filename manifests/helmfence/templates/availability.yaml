{{- if not .Values.webhook.url }}
{{- if .Values.podDisruptionBudget.enabled }}
# Neither a lone replica nor a broken one may hold up a node's drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "helmfence.serverLabels" . | nindent 6 }}
{{- end }}
{{- if hasPrefix "system-" (.Values.priorityClassName | default "") }}
---
# GKE admits the system priority classes outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: helmfence-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  hard:
    pods: 1k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ quote .Values.priorityClassName }}]
{{- end }}
{{- end }}
