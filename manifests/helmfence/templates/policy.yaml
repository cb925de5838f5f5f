apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- include "helmfence.policy" . | nindent 4 }}
---
# Every command goes by the policy, so that it says what the server will.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helmfence-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [helmfence-policy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helmfence-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: helmfence-policy
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
