{{- $mode := .Values.certificates.mode }}
{{- if eq $mode "secret" }}
{{- $_ := required "certificates.secretName: name the Secret that holds tls.crt and tls.key" .Values.certificates.secretName }}
{{- $_ := required "webhook.caBundle: give the base64 of the CA that signed the certificate in certificates.secretName" .Values.webhook.caBundle }}
{{- else if and .Values.webhook.caBundle (not .Values.webhook.url) }}
{{- fail (printf "webhook.caBundle: leave it empty with certificates.mode %s, which keeps the CA for you" $mode) }}
{{- else if .Values.certificates.secretName }}
{{- fail "certificates.secretName: set certificates.mode to secret as well" }}
{{- end }}

{{- if include "helmfence.selfManaged" . }}
# The server fills it. It has no data here, so that an upgrade leaves the keys and removal takes them.
apiVersion: v1
kind: Secret
metadata:
  name: helmfence-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
type: Opaque
{{- else if eq $mode "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  # Not helmfence-tls: a Secret's type cannot change, and the mode can.
  secretName: helmfence-serving
  dnsNames:
    - helmfence.{{ .Release.Namespace }}.svc
  privateKey:
    algorithm: ECDSA
  issuerRef:
    {{- .Values.certificates.issuerRef | default (dict "name" "helmfence-ca") | toYaml | nindent 4 }}
{{- if not .Values.certificates.issuerRef }}
---
# A CA that outlives the serving certificates, so that caBundle stays right while they are renewed.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: helmfence-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: helmfence-ca
  secretName: helmfence-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: helmfence-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: helmfence-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: helmfence-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
spec:
  ca:
    secretName: helmfence-ca
{{- end }}
{{- end }}
