{{- if and .Values.networkPolicy.enabled (not .Values.webhook.url) }}
# Egress is left open: no portable peer can name the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "helmfence.serverLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9443
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports:
        - port: 8080
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
