apiVersion: v1
kind: ServiceAccount
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmfence
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
rules:
  # Whether a writer may override, and whether Flux still has its rights.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Whether Flux is still there, and the account that a deleted release is uninstalled with.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  # The name of a release's chart.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories, helmcharts]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Where to post a loss.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [notification-controller]
    verbs: [get]
  # The keeper.
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch, override]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch, patch, override]
  # Protected claims, and those whose volumes are kept. The admission policy helmfence-claim-writes
  # confines the patch to ending a restore that was abandoned.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  # Which release a claim belongs to.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  {{- if include "helmfence.readsAll" . }}
  # The value readAll. A wildcard get would include nodes/proxy, which runs commands in pods.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [watch]
  {{- end }}
  # What a namespace, a CRD or a release holds. The server asks only for metadata.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  {{- with include "helmfence.operatorGroups" (include "helmfence.policy" . | fromYaml) | fromJsonArray }}
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [list]
  {{- end }}
  # The admission policy helmfence-volume-writes confines these patches.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [watch{{ if not (include "helmfence.policy" . | fromYaml).gkeAutopilot }}, patch{{ end }}]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # The own fence gives way when a namespace or the CRD is deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [helmreleases.helm.toolkit.fluxcd.io, kustomizations.kustomize.toolkit.fluxcd.io]
    verbs: [get, list, watch]
  {{- if include "helmfence.selfManaged" . }}
  # Keeps caBundle right.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [helmfence]
    verbs: [get, list, watch, update, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: helmfence
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: helmfence
subjects:
  - kind: ServiceAccount
    name: helmfence
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
rules:
  # RBAC cannot narrow a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [helmfence-keeper]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- include "helmfence.journalNames" . | fromJsonArray | toYaml | nindent 6 }}
    verbs: [get, update]
  {{- if include "helmfence.readsAll" . }}
  # The copies of deleted Secrets, and how far the watch has come.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [helmfence-secret-watch]
    verbs: [get, patch]
  {{- end }}
  {{- if include "helmfence.selfManaged" . }}
  # Makes its Secret again if somebody deletes it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [helmfence-tls]
    verbs: [get, list, watch, update, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helmfence
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "helmfence.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: helmfence
subjects:
  - kind: ServiceAccount
    name: helmfence
    namespace: {{ .Release.Namespace | quote }}
