{{- $shared := dict
  "release" .Release
  "image" (include "helmfence.image" .)
  "pullPolicy" .Values.image.pullPolicy
  "pod" .Values.AsMap
  "helmfenceNamespace" .Release.Namespace
  "removesHelmfence" true
}}

{{- /* First, so that the server is still there to audit its overrides. */}}
{{- if .Values.hook.enabled }}
{{- $job := dict "name" "helmfence-hook" "component" "hook" "weight" 0 "hook" .Values.hook }}
{{- include "helmfence.hook.objects" (merge $job $shared) }}
{{- end }}

{{- /* A server outside the cluster cannot be stopped from here, and would put the fences back. */}}
{{- if and .Values.removalHook.enabled (not .Values.webhook.url) }}
{{- $hook := dict
  "fence" "helmfence.dev/uninstall-fence"
  "deployment" (printf "%s/helmfence" .Release.Namespace)
  "resources" .Values.hook.resources
}}
{{- $job := dict "name" "helmfence-removal" "component" "removal" "weight" 10 "hook" $hook "retainsVolumes" true }}
{{- include "helmfence.hook.objects" (merge $job $shared) }}
{{- end }}
