{{/*
Which writes each webhook entry gets. Each takes the policy. A test holds these against the
rules in the binary.
*/}}

{{/* An UPDATE or a DELETE that fails while no replica answers. */}}
{{- define "helmfence.cel.strict" -}}
({{ template "helmfence.cel.losesProtected" . }}
|| request.operation == 'DELETE' && {{ template "helmfence.cel.fluxWaits" . }}
|| request.kind.kind == 'HelmRelease' && request.operation == 'UPDATE' && {{ template "helmfence.cel.unsafeInUninstall" . }})
{{- end }}

{{/* No verb is a way through, and a write that sets the label to "false" is never selected. */}}
{{- define "helmfence.cel.losesProtected" -}}
(!{{ template "helmfence.cel.terminating" }} && (false
{{- range (include "helmfence.cel.rules" . | fromYaml).rules }}
{{- if eq (get $.rules .id | default "deny") "deny" }}
{{- if eq .severity "Protection" }}
  // {{ .id }}
  || ({{ include (print "helmfence.cel.rule." .id) $ | indent 4 | trim }})
{{- else if eq .severity "DenyIfProtected" }}
  // {{ .id }}
  || request.kind.kind in {{ toJson .kinds }} && request.operation == 'UPDATE' && {{ template "helmfence.cel.installed" }}
    && ({{ include (print "helmfence.cel.rule." .id) $ | indent 4 | trim }})
    && !{{ include "helmfence.cel.asksForWhatIsInstalled" $ | indent 4 | trim }}
    && {{ template "helmfence.cel.protectLabel" "object" }}.orValue('').lowerAscii() != 'false'
{{- end }}
{{- end }}
{{- end }})
&& {{ template "helmfence.cel.protected" . }}
&& !{{ template "helmfence.cel.writerIn" .exempt }})
{{- end }}

{{/* Only the server can tell whether these destroy data, and Flux tries them again. */}}
{{- define "helmfence.cel.fluxWaits" -}}
(!{{ template "helmfence.cel.terminating" }} && (false
{{- if eq (get .rules "protected-contents" | default "deny") "deny" }}
  || {{ template "helmfence.cel.isContainer" }} && {{ template "helmfence.cel.byFlux" . }}
{{- end }}
{{- if eq (get .rules "protected-deleted" | default "deny") "deny" }}
  || {{ template "helmfence.cel.fluxDeletesData" . }}
{{- /* Anywhere else the upgrade can go on, because the claim's volume waits for the server. */}}
{{- if .gkeAutopilot }}
  || {{ template "helmfence.cel.fluxDeletesChartClaim" . }}
{{- end }}
{{- end }})
&& !{{ template "helmfence.cel.writerIn" .exempt }})
{{- end }}

{{/* A change that a rule set to deny could refuse, from a writer who has no other way through. */}}
{{- define "helmfence.cel.unsafeInUninstall" -}}
{{- $trusted := .helmControllers }}
{{- range .fences }}{{ $trusted = concat $trusted (.owners | default list) }}{{ end -}}
({{ template "helmfence.cel.inUninstall" . }}
&& {{ template "helmfence.cel.installed" }}
&& (false
{{- range (include "helmfence.cel.rules" . | fromYaml).rules }}
{{- if and (ne .severity "Protection") (eq (get $.rules .id | default (ternary "warn" "deny" (eq .severity "DenyIfProtected"))) "deny") }}
  // {{ .id }}
  || ({{ include (print "helmfence.cel.rule." .id) $ | indent 4 | trim }})
{{- end }}
{{- end }})
&& !(request.userInfo.username in {{ toJson $trusted }})
&& !{{ template "helmfence.cel.writerIn" (concat .exempt .neverRefused) }}
&& !authorizer.group('helm.toolkit.fluxcd.io').resource('helmreleases')
  .namespace(request.namespace).name(request.name).check('override').allowed())
{{- end }}

{{/*
Any change to what the rules go by, so that a new rule needs nothing here. A sole holder's resume
of what is installed, and the end of an ordinary uninstall, are left out.
*/}}
{{- define "helmfence.cel.guarded" -}}
({{ template "helmfence.cel.installed" }} && (
  {{ template "helmfence.cel.drops" "helmfence.dev/uninstall-fence" }}
  {{- range .fences }}
  || {{ template "helmfence.cel.drops" .finalizer }}
  {{- end }}
  || ({{ template "helmfence.cel.drops" "finalizers.fluxcd.io" }}
      || {{ template "helmfence.cel.terminating" }} && size({{ template "helmfence.cel.finalizers" "object" }}) == 0)
    && !({{ template "helmfence.cel.terminating" }}
      && !{{ template "helmfence.cel.suspended" "oldObject" }}
      && {{ template "helmfence.cel.hasFluxFinalizer" "oldObject" }}
      && request.userInfo.username in {{ toJson .helmControllers }}
      && ({{ template "helmfence.cel.hasHistory" }}
          && !has(oldObject.spec.kubeConfig) && !has(oldObject.spec.serviceAccountName)
          && oldObject.metadata.generation - 1 <= oldObject.status.?observedGeneration.orValue(oldObject.metadata.generation)
        || oldObject.status.?conditions.orValue([]).exists(c,
          c.type == 'Released' && c.reason == 'UninstallSucceeded' && c.?observedGeneration.orValue(-1) == oldObject.metadata.generation)))
  || {{ template "helmfence.cel.resumes" }} && ({{ template "helmfence.cel.terminating" }}
    || !{{ template "helmfence.cel.hasFluxFinalizer" "object" }}
    || !{{ include "helmfence.cel.asksForWhatIsInstalled" . | indent 4 | trim }}
    || [{{ template "helmfence.cel.shares" "oldObject" }}].exists(shares,
      size(shares) > 1 || shares.exists(e, e.manager.startsWith('helmfence-hold/'))))
  || {{ template "helmfence.cel.terminating" }} && {{ template "helmfence.cel.suspends" }}
  || {{ template "helmfence.cel.suspended" "oldObject" }} && {{ template "helmfence.cel.suspended" "object" }}
    && size({{ template "helmfence.cel.sharesOnlyIn" (list "oldObject" "object") }}) > 0
  || {{ template "helmfence.cel.retargets" }}))
{{- end }}

{{/* The same for a Kustomization. kustomize-controller's finalizer and its ordinary end are left out. */}}
{{- define "helmfence.cel.guardedKustomization" -}}
({{ template "helmfence.cel.installed" }} && (
  ({{ template "helmfence.cel.drops" "finalizers.fluxcd.io" }}
      || {{ template "helmfence.cel.terminating" }} && size({{ template "helmfence.cel.finalizers" "object" }}) == 0)
    && !({{ template "helmfence.cel.fieldManager" }} == 'gotk-kustomize-controller'
      && !{{ template "helmfence.cel.suspended" "oldObject" }} && !has(oldObject.spec.serviceAccountName))
  || {{ template "helmfence.cel.resumes" }}
  || {{ template "helmfence.cel.terminating" }} && {{ template "helmfence.cel.suspends" }}
  || {{ template "helmfence.cel.suspended" "oldObject" }} && {{ template "helmfence.cel.suspended" "object" }}
    && size({{ template "helmfence.cel.sharesOnlyIn" (list "oldObject" "object") }}) > 0))
{{- end }}

{{/* Takes the root context. These are only recorded, and the server records its own writes itself. */}}
{{- define "helmfence.cel.changesVolumeMarks" -}}
(request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:helmfence'
&& (object.metadata.?labels[?'helmfence.dev/kept'] != oldObject.metadata.?labels[?'helmfence.dev/kept']
  || ['helmfence.dev/keep-until', 'helmfence.dev/restore'].exists(key,
    object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])))
{{- end }}

{{/* The DELETEs that a rule could have something to say about. */}}
{{- define "helmfence.cel.guardedDelete" -}}
({{ template "helmfence.cel.isContainer" }}
|| {{ template "helmfence.cel.isFluxKind" }} && {{ template "helmfence.cel.installed" }}
|| {{ template "helmfence.cel.protected" . }}
|| {{ template "helmfence.cel.fluxDeletesData" . }}
|| {{ template "helmfence.cel.fluxDeletesChartClaim" . }})
{{- end }}

{{/* A change that a repair could answer. On a deleted release, only from who must not be refused. */}}
{{- define "helmfence.cel.repairable" -}}
(({{ template "helmfence.cel.terminating" }}
? {{ template "helmfence.cel.suspended" "oldObject" }} != {{ template "helmfence.cel.suspended" "object" }}
  && (request.userInfo.username in {{ toJson .helmControllers }}
    || {{ template "helmfence.cel.fieldManager" }} == 'helm-controller'
    || {{ include "helmfence.cel.writerIn" .neverRefused | indent 4 | trim }})
: (
  {{ template "helmfence.cel.suspended" "oldObject" }} != {{ template "helmfence.cel.suspended" "object" }}
  || {{ template "helmfence.cel.installed" }} && {{ template "helmfence.cel.drops" "finalizers.fluxcd.io" }}
  || ('helmfence.dev/uninstall-fence' in {{ template "helmfence.cel.finalizers" "oldObject" }})
    != ('helmfence.dev/uninstall-fence' in {{ template "helmfence.cel.finalizers" "object" }})
  || ['helmfence.dev/suspended-by', 'helmfence.dev/suspended-as', 'helmfence.dev/suspended-at'].exists(key,
    object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  || {{ template "helmfence.cel.suspended" "object" }} && (
    object.metadata.?labels[?'helmfence.dev/fence'] != oldObject.metadata.?labels[?'helmfence.dev/fence']
    || {{ template "helmfence.cel.fieldManager" }} == 'kustomize-controller'
      && {{ template "helmfence.cel.shares" "oldObject" }}.exists(e, e.manager == 'kustomize-controller' && e.operation == 'Apply')
        != {{ template "helmfence.cel.shares" "object" }}.exists(e, e.manager == 'kustomize-controller' && e.operation == 'Apply')
    || {{ template "helmfence.cel.shares" "oldObject" }}.exists(e, e.manager.startsWith('helmfence-hold/'))
      != {{ template "helmfence.cel.shares" "object" }}.exists(e, e.manager.startsWith('helmfence-hold/')))))
&& !{{ template "helmfence.cel.writerIn" .exempt }})
{{- end }}
