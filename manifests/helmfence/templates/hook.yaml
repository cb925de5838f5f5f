{{- $values := .Values.AsMap }}
{{- $shared := dict
  "release" .Release
  "image" (include "helmfence.hook.image" .)
  "pullPolicy" (dig "image" "pullPolicy" "" $values)
  "pod" $values
  "helmfenceNamespace" .Release.Namespace
}}

{{- /* First, so that the server is still there to audit its overrides. */}}
{{- if dig "hook" "enabled" false $values }}
{{- $job := dict "name" "helmfence-hook" "component" "hook" "weight" 0 "hook" .Values.hook }}
{{- include "helmfence.hook.objects" (merge $job $shared) }}
{{- end }}

{{- /* A server outside the cluster cannot be stopped from here, and would put the fences back. */}}
{{- if and (dig "removalHook" "enabled" true $values) (not .Values.webhook.url) }}
{{- $hook := dict
  "fence" "helmfence.dev/uninstall-fence"
  "deployment" (printf "%s/helmfence" .Release.Namespace)
  "resources" (dig "hook" "resources" dict $values)
}}
{{- $job := dict "name" "helmfence-removal" "component" "removal" "weight" 10 "hook" $hook }}
{{- include "helmfence.hook.objects" (merge $job $shared) }}
{{- end }}
