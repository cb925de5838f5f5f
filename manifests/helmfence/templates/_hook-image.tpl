{{- define "helmfence.hook.image" -}}
{{- $image := .Values.image | default dict -}}
{{ $image.repository | default "helmfence" }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}
