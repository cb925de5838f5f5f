{{/*
The words of the rules, in CEL. Those with a parameter take "object" or "oldObject"; the others
describe the release before the write. None may raise an error, which the strict entry would
turn into a refusal.
*/}}

{{/* An Apply that gives up the last finalizer leaves null. */}}
{{- define "helmfence.cel.finalizers" -}}
({{ . }}.metadata.?finalizers.orValue(null) == null ? [] : {{ . }}.metadata.finalizers)
{{- end }}

{{- define "helmfence.cel.hasFluxFinalizer" }}('finalizers.fluxcd.io' in {{ template "helmfence.cel.finalizers" . }}){{ end }}

{{- define "helmfence.cel.suspended" }}({{ . }}.?spec.?suspend.orValue(false) == true){{ end }}

{{- define "helmfence.cel.installed" -}}
(request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
{{- end }}

{{- define "helmfence.cel.terminating" }}has(oldObject.metadata.deletionTimestamp){{ end }}

{{- define "helmfence.cel.handled" -}}
({{ template "helmfence.cel.terminating" }}
  && !{{ template "helmfence.cel.suspended" "oldObject" }}
  && !{{ template "helmfence.cel.hasFluxFinalizer" "oldObject" }}
  && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation)
{{- end }}

{{/* Takes the policy. */}}
{{- define "helmfence.cel.inUninstall" -}}
({{ template "helmfence.cel.terminating" }} && !{{ template "helmfence.cel.handled" }}
{{- range .fences }}
  || {{ toJson .finalizer }} in {{ template "helmfence.cel.finalizers" "oldObject" }}
{{- end }})
{{- end }}

{{/* The managedFields entries that own spec.suspend. They hold only while it is true. */}}
{{- define "helmfence.cel.shares" -}}
{{ . }}.metadata.?managedFields.orValue([]).filter(e,
  has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())
{{- end }}

{{/* The named holds, each with its note. */}}
{{- define "helmfence.cel.holds" -}}
(!{{ template "helmfence.cel.suspended" . }} ? [] :
  {{ template "helmfence.cel.shares" . }}.filter(e, e.manager.startsWith('helmfence-hold/')).map(e,
    e.manager + '=' + {{ . }}.metadata.?annotations[?e.manager.replace('helmfence-hold/', 'hold.helmfence.dev/', 1)].orValue('')))
{{- end }}

{{/* Holders are counted by name: of one manager's entries, only the first in this order counts. */}}
{{- define "helmfence.cel.holderCount" -}}
[{{ template "helmfence.cel.shares" . }}].map(shares, size(shares.filter(a, !shares.exists(b,
  b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0]
{{- end }}

{{/* Takes a list of two objects: the shares of the first whose manager has none in the second. */}}
{{- define "helmfence.cel.sharesOnlyIn" -}}
[{{ template "helmfence.cel.shares" (last .) }}.map(e, e.manager)].map(others,
  {{ template "helmfence.cel.shares" (first .) }}.filter(e, !(e.manager in others)))[0]
{{- end }}

{{/* Takes a finalizer. */}}
{{- define "helmfence.cel.drops" -}}
({{ toJson . }} in {{ template "helmfence.cel.finalizers" "oldObject" }}
  && !({{ toJson . }} in {{ template "helmfence.cel.finalizers" "object" }}))
{{- end }}

{{- define "helmfence.cel.resumes" -}}
({{ template "helmfence.cel.suspended" "oldObject" }} && !{{ template "helmfence.cel.suspended" "object" }})
{{- end }}

{{- define "helmfence.cel.suspends" -}}
(!{{ template "helmfence.cel.suspended" "oldObject" }} && {{ template "helmfence.cel.suspended" "object" }})
{{- end }}

{{/* Any change to a chart template of another kind counts. */}}
{{- define "helmfence.cel.hasKnownChartKind" -}}
[object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
{{- end }}

{{- define "helmfence.cel.retargets" -}}
(['releaseName', 'targetNamespace', 'storageNamespace'].exists(field,
  object.?spec[?field].orValue('') != oldObject.?spec[?field].orValue(''))
  || object.?spec.?chartRef != oldObject.?spec.?chartRef
  || ({{ template "helmfence.cel.hasKnownChartKind" }}
    ? ['url', 'chart', 'sourceRef'].exists(field, object.?spec.?chart.?spec[?field] != oldObject.?spec.?chart.?spec[?field])
    : object.?spec.?chart != oldObject.?spec.?chart))
{{- end }}

{{- define "helmfence.cel.hasHistory" }}(size(oldObject.?status.?history.orValue([])) > 0){{ end }}

{{/* Only a chart in a HelmRepository or at a URL shows its name, and a Helm name that Flux shortens never matches. */}}
{{- define "helmfence.cel.asksForWhatIsInstalled" -}}
({{ template "helmfence.cel.hasHistory" }} && oldObject.status.history.all(installed,
  object.spec.?storageNamespace.orValue(request.namespace) == oldObject.status.storageNamespace
  && object.spec.?targetNamespace.orValue(request.namespace) == installed.namespace
  && object.spec.?releaseName.orValue(object.spec.?targetNamespace.optMap(n, n + '-').orValue('') + request.name) == installed.name
  && {{ template "helmfence.cel.hasKnownChartKind" }}
  && (object.spec.?chart.?spec.?url.orValue('').endsWith('/' + installed.chartName)
    || object.spec.?chart.?spec.?sourceRef.?kind.orValue('') == 'HelmRepository'
      && object.spec.chart.spec.?chart.orValue('') == installed.chartName)))
{{- end }}

{{/* For an OCIRepository or a HelmChart. Those that Flux makes for a release are not referred to. */}}
{{- define "helmfence.cel.movesSource" -}}
(!oldObject.metadata.?labels[?'helm.toolkit.fluxcd.io/name'].hasValue()
  || oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())
&& ['url', 'chart', 'sourceRef'].exists(field, object.?spec[?field] != oldObject.?spec[?field])
{{- end }}

{{- define "helmfence.cel.protectLabel" }}{{ . }}.metadata.?labels[?'helmfence.dev/protect']{{ end }}

{{- define "helmfence.cel.allowDelete" }}{{ . }}.metadata.?annotations[?'helmfence.dev/allow-delete']{{ end }}

{{/*
Takes the policy: what is protected from everybody. An inventory too long to search within CEL's
cost limit counts as stateful, and the server decides.
*/}}
{{- define "helmfence.cel.protected" -}}
{{- $kinds := list }}{{ $suffixes := list }}{{ $groups := list }}
{{- range .statefulKinds }}
{{- $parts := regexSplit "[.]" (lower .) 2 }}
{{- if eq (first $parts) "*" }}
{{- $groups = append $groups (print "_" (last $parts) "_") }}
{{- else }}
{{- $kinds = append $kinds (first $parts) }}
{{- $suffixes = append $suffixes (print "_" (join "_" (reverse $parts))) }}
{{- end }}
{{- end -}}
({{ template "helmfence.cel.protectLabel" "oldObject" }}.hasValue()
? oldObject.metadata.labels['helmfence.dev/protect'].lowerAscii() != 'false' :
{{- if eq .protect "all" }} request.kind.kind == 'HelmRelease'
{{- else if eq .protect "stateful" }} request.kind.kind == 'HelmRelease'
  && (!oldObject.?status.?inventory.hasValue() || [oldObject.status.inventory.?entries.orValue([])].exists(entries,
    size(entries) > 1000 || entries.exists(e,
      {{- range $groups }}
      e.id.contains({{ toJson . }}) ||
      {{- end }}
      e.id.substring(e.id.lastIndexOf('_') + 1).lowerAscii() in {{ toJson (uniq $kinds) }}
      && {{ toJson $suffixes }}.exists(suffix, e.id.lowerAscii().endsWith(suffix)))))
{{- else }} false
{{- end }})
{{- end }}

{{- define "helmfence.cel.groupKind" }}(request.kind.group + '/' + request.kind.kind){{ end }}

{{/* Takes the policy: a stateful kind that a CRD defines. */}}
{{- define "helmfence.cel.isDatabaseKind" -}}
(request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
  && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
    entry in {{ toJson .statefulKinds | lower }})))
{{- end }}

{{- define "helmfence.cel.isFluxKind" -}}
({{ template "helmfence.cel.groupKind" }} in ['helm.toolkit.fluxcd.io/HelmRelease', 'kustomize.toolkit.fluxcd.io/Kustomization'])
{{- end }}

{{- define "helmfence.cel.isContainer" -}}
({{ template "helmfence.cel.groupKind" }} in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition'])
{{- end }}

{{- define "helmfence.cel.isVolume" -}}
({{ template "helmfence.cel.groupKind" }} in ['/PersistentVolumeClaim', '/PersistentVolume'])
{{- end }}

{{/* Takes the policy. An admission policy enforces the label on every other kind. */}}
{{- define "helmfence.cel.isJudgedByServer" -}}
({{ template "helmfence.cel.isFluxKind" }} || {{ template "helmfence.cel.isContainer" }}
  || {{ template "helmfence.cel.isVolume" }} || {{ template "helmfence.cel.isDatabaseKind" . }})
{{- end }}

{{/* Takes the policy: one of Flux's controllers, or an account that it may impersonate for the object. */}}
{{- define "helmfence.cel.byFlux" -}}
{{- $namespaces := list }}
{{- range .helmControllers }}{{ $namespaces = append $namespaces (index (splitList ":" .) 2) }}{{ end -}}
([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
  && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
  && (user[2] in {{ toJson (uniq $namespaces) }} || ['kustomize', 'helm'].exists(controller,
    oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
{{- end }}

{{/* Takes a field manager. */}}
{{- define "helmfence.cel.writtenBy" -}}
oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == {{ toJson . }})
{{- end }}

{{/* Takes `helm` or `kustomize`: a claim that a command has created in that controller's place. */}}
{{- define "helmfence.cel.restoredFor" -}}
(oldObject.metadata.?annotations[?'helmfence.dev/restored-from'].hasValue()
  && oldObject.metadata.?labels[?'{{ . }}.toolkit.fluxcd.io/name'].hasValue())
{{- end }}

{{/* Takes the policy: a delete by Flux of data that may be protected from it alone. */}}
{{- define "helmfence.cel.fluxDeletesData" -}}
{{- if eq .protect "labelled" }}false{{ else -}}
(!{{ template "helmfence.cel.protectLabel" "oldObject" }}.hasValue() && {{ template "helmfence.cel.byFlux" . }}
  && ({{ template "helmfence.cel.isVolume" }} && ({{ template "helmfence.cel.writtenBy" "kustomize-controller" }}
      || {{ template "helmfence.cel.restoredFor" "kustomize" }})
    || {{ template "helmfence.cel.isDatabaseKind" . }}
      && ({{ template "helmfence.cel.writtenBy" "kustomize-controller" }} || {{ template "helmfence.cel.writtenBy" "helm-controller" }})))
{{- end }}
{{- end }}

{{/* Takes the policy. Only the server knows whether the claim's volume can be kept. */}}
{{- define "helmfence.cel.fluxDeletesChartClaim" -}}
{{- if eq .protect "labelled" }}false{{ else -}}
(request.kind.kind == 'PersistentVolumeClaim' && !{{ template "helmfence.cel.protectLabel" "oldObject" }}.hasValue()
  && !oldObject.metadata.?annotations[?'helm.sh/hook'].hasValue()
  && ({{ template "helmfence.cel.writtenBy" "helm-controller" }} || {{ template "helmfence.cel.restoredFor" "helm" }})
  && {{ template "helmfence.cel.byFlux" . }})
{{- end }}
{{- end }}

{{- define "helmfence.cel.fieldManager" }}request.?options.?fieldManager.orValue(''){{ end }}

{{/* Takes a list of patterns, in which * stands for any text and ? for one character. */}}
{{- define "helmfence.cel.writerIn" -}}
(false
{{- range . }}
  || request.userInfo.username.matches({{ regexQuoteMeta . | replace `\*` ".*" | replace `\?` "." | printf "^%s$" | toJson }})
{{- end }})
{{- end }}

{{- define "helmfence.cel.probe" -}}
request.?dryRun.orValue(false) && request.?name.orValue('') == 'helmfence-probe'
{{- end }}
