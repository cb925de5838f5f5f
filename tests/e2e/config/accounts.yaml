apiVersion: v1
kind: Namespace
metadata:
  name: apps
---
apiVersion: v1
kind: Namespace
metadata:
  name: helmfence-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Without the override verb.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: release-writer
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: release-writer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: release-writer
subjects:
  - kind: User
    name: alice
  - kind: User
    name: bob
  - kind: ServiceAccount
    name: flux-plunger
    namespace: cozy-fluxcd
