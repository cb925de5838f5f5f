apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmfence-override
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [override]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [override]
