{{- if not .Values.webhook.url }}
apiVersion: v1
kind: Service
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
spec:
  selector:
    {{- include "helmfence.serverLabels" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
{{- end }}
