{{- /*
helmfence's pre-delete hook. Copy this file into the templates/ of the chart whose controller sets
the fence, and give that chart these values:

  hook:
    image: REGISTRY/helmfence:0.3.0
    fence: example.com/uninstall-fence
    manager: my-controller
    deployment: my-namespace/my-controller

docs/guides/fences.md in helmfence's repository has the other keys.
*/}}
{{- $values := .Values.hook | default dict }}
{{- if dig "enabled" true $values }}
{{- with dict
  "release" .Release
  "name" (printf "%s-unfence" .Release.Name)
  "component" "hook"
  "weight" 0
  "hook" $values
  "image" (required "hook.image: name helmfence's image" $values.image)
  "pullPolicy" $values.imagePullPolicy
  "pod" $values
  "helmfenceNamespace" ($values.helmfenceNamespace | default "helmfence-system")
}}
{{- $hook := dict "deadlineSeconds" 240 "retryWindowSeconds" 180 "gracePeriodSeconds" 30 }}
{{- range $key, $value := .hook }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $hook $key $value }}{{ end }}
{{- end }}
{{- $deadline := int $hook.deadlineSeconds }}
{{- $window := int $hook.retryWindowSeconds }}
{{- $grace := int $hook.gracePeriodSeconds }}
{{- $podWait := int (dig "podWaitSeconds" (add $grace 15) $hook) }}
{{- if ge $deadline 300 }}
{{- fail (printf "hook.deadlineSeconds: %d must be under 300, after which Helm stops waiting" $deadline) }}
{{- else if gt (add $window 60) $deadline }}
{{- fail (printf "hook.retryWindowSeconds: %d must end at least 60 before hook.deadlineSeconds (%d)" $window $deadline) }}
{{- else if le $podWait $grace }}
{{- fail (printf "hook.podWaitSeconds: %d must be over hook.gracePeriodSeconds (%d)" $podWait $grace) }}
{{- else if ge $podWait $window }}
{{- fail (printf "hook.podWaitSeconds: %d (by default hook.gracePeriodSeconds + 15) must be under hook.retryWindowSeconds (%d)" $podWait $window) }}
{{- else if and $hook.deployment (not (regexMatch "^[a-z0-9-]+/[a-z0-9.-]+$" (toString $hook.deployment))) }}
{{- fail (printf "hook.deployment: %q is not NAMESPACE/NAME" (toString $hook.deployment)) }}
{{- end }}
{{- $namespace := .release.Namespace }}
{{- $pod := .pod }}
{{- /* Two releases of one name can share a cluster, but not a namespace. */}}
{{- $role := printf "%s:%s" $namespace .name }}
{{- $labels := dict "app.kubernetes.io/name" "helmfence" "app.kubernetes.io/component" .component "app.kubernetes.io/instance" .release.Name "app.kubernetes.io/managed-by" .release.Service }}
{{- /* The rights exist only while the hook runs. The Job stays for a day, for its log. */}}
{{- $forRights := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" (toString (sub .weight 1)) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $forJob := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" (toString .weight) "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $marks := toYaml (dict "labels" $labels "annotations" $forRights) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $namespace }}
  {{- $marks | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  {{- $marks | nindent 2 }}
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, patch, override]
  # A Role would need helmfence's namespace, which may not exist.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [helmfence-policy]
    verbs: [get]
  {{- if .removesHelmfence }}
  # To find the deletes that Flux is retrying.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims]
    verbs: [list]
  {{- end }}
  {{- if .retainsVolumes }}
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $role }}
  {{- $marks | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $role }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .name }}
    namespace: {{ quote $namespace }}
{{- if $hook.deployment }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $role }}
  namespace: {{ dir $hook.deployment | quote }}
  {{- $marks | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ base $hook.deployment | quote }}]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ base $hook.deployment | quote }}]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $role }}
  namespace: {{ dir $hook.deployment | quote }}
  {{- $marks | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $role }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .name }}
    namespace: {{ quote $namespace }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $namespace }}
  {{- toYaml (dict "labels" $labels "annotations" $forJob) | nindent 2 }}
spec:
  # The program retries by itself, and a second run would outlast Helm.
  backoffLimit: 0
  # A pod that starts late is stopped, and reports, before Helm gives up and takes its rights.
  activeDeadlineSeconds: {{ max $deadline 290 }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      # No instance label: a chart's selectors often go by it, and this is none of its pods.
      labels:
        {{- omit $labels "app.kubernetes.io/instance" | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote .name }}
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $pod $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: release
          image: {{ quote .image }}
          imagePullPolicy: {{ .pullPolicy | default "IfNotPresent" | quote }}
          args:
            - release
            - {{ required "hook.fence: name the finalizer to release" ($hook.fence | default "") | print "--fence=" | quote }}
            {{- with $hook.manager }}
            - {{ print "--manager=" . | quote }}
            {{- end }}
            {{- with $hook.deployment }}
            - {{ print "--deployment=" . | quote }}
            {{- end }}
            {{- if .retainsVolumes }}
            - --retain-volumes
            {{- end }}
            {{- if .removesHelmfence }}
            - --before-removal
            {{- end }}
            - --deadline={{ $deadline }}s
            - --retry-window={{ $window }}s
            - --pod-wait={{ $podWait }}s
            - {{ print "--helmfence-namespace=" .helmfenceNamespace | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- $hook.resources | default (dict "requests" (dict "cpu" "20m" "memory" "32Mi") "limits" (dict "memory" "128Mi")) | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
{{- end }}
{{- end }}
