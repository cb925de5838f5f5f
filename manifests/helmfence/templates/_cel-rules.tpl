{{/* `make generate` writes this file from crates/core/src/rules/. */}}

{{- define "helmfence.cel.rule.protected-deleted" -}}
request.operation == 'DELETE'
&& (request.kind.kind != 'HelmRelease'
  || {{ template "helmfence.cel.installed" }} || {{ template "helmfence.cel.hasFluxFinalizer" "oldObject" }})
&& !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])
{{- end }}

{{- define "helmfence.cel.rule.fence-removed" -}}
{{ template "helmfence.cel.terminating" }}
? ({{ template "helmfence.cel.drops" "helmfence.dev/uninstall-fence" }}
    {{- range .fences }}
    || {{ template "helmfence.cel.drops" .finalizer }}
    {{- end }})
  && !{{ template "helmfence.cel.handled" }}
  && ({{ template "helmfence.cel.suspended" "object" }} || !{{ template "helmfence.cel.hasFluxFinalizer" "object" }})
: {{ template "helmfence.cel.suspended" "object" }} && (false
    {{- range .fences }}
    || {{ template "helmfence.cel.drops" .finalizer }}
      && {{ template "helmfence.cel.shares" "object" }}.exists(e, e.operation == 'Apply' && e.manager == {{ toJson .manager }})
    {{- end }})
{{- end }}

{{- define "helmfence.cel.rule.flux-finalizer-removed" -}}
{{ template "helmfence.cel.drops" "finalizers.fluxcd.io" }} && !{{ template "helmfence.cel.suspended" "object" }}
{{- end }}

{{- define "helmfence.cel.rule.suspended-during-uninstall" -}}
{{ template "helmfence.cel.suspends" }} && {{ template "helmfence.cel.terminating" }} && !{{ template "helmfence.cel.handled" }}
{{- end }}

{{- define "helmfence.cel.rule.suspension-shared" -}}
{{ template "helmfence.cel.resumes" }} && {{ template "helmfence.cel.holderCount" "oldObject" }} > 1
{{- end }}

{{- define "helmfence.cel.rule.holders-erased" -}}
{{ template "helmfence.cel.suspended" "oldObject" }} && {{ template "helmfence.cel.suspended" "object" }}
&& {{ template "helmfence.cel.sharesOnlyIn" (list "oldObject" "object") }}.exists(e, e.manager != {{ template "helmfence.cel.fieldManager" }})
&& {{ template "helmfence.cel.holderCount" "object" }} < {{ template "helmfence.cel.holderCount" "oldObject" }}
{{- end }}

{{- define "helmfence.cel.rule.resumed-into-uninstall" -}}
{{ template "helmfence.cel.resumes" }} && {{ template "helmfence.cel.terminating" }}
&& ![{{ template "helmfence.cel.shares" "oldObject" }}].exists(shares,
  size(shares) > 0 && shares.all(e, e.manager == shares[0].manager) && (
    oldObject.metadata.?annotations[?'helmfence.dev/suspended-by'].orValue('') == request.userInfo.username
      && oldObject.metadata.?annotations[?'helmfence.dev/suspended-as'].orValue('') == shares[0].manager
    {{- range .fences }}
    || {{ toJson .finalizer }} in {{ template "helmfence.cel.finalizers" "oldObject" }}
      && shares.exists(e, e.operation == 'Apply' && e.manager == {{ toJson .manager }})
    {{- end }}))
{{- end }}

{{- define "helmfence.cel.rule.hold-lifted" -}}
{{ template "helmfence.cel.resumes" }}
&& {{ template "helmfence.cel.shares" "oldObject" }}.exists(e,
  e.manager.startsWith('helmfence-hold/') && e.manager != {{ template "helmfence.cel.fieldManager" }})
{{- end }}

{{- define "helmfence.cel.rule.target-changed" -}}
{{ template "helmfence.cel.retargets" }}
{{- end }}

{{- define "helmfence.cel.rules" -}}
rules:
  - {id: protected-deleted, kinds: [], severity: Protection}
  - {id: fence-removed, kinds: [HelmRelease], severity: Deny}
  - {id: flux-finalizer-removed, kinds: [HelmRelease, Kustomization], severity: DenyInUninstall}
  - {id: suspended-during-uninstall, kinds: [HelmRelease, Kustomization], severity: Deny}
  - {id: suspension-shared, kinds: [HelmRelease, Kustomization], severity: DenyInUninstall}
  - {id: holders-erased, kinds: [HelmRelease, Kustomization], severity: DenyInUninstall}
  - {id: resumed-into-uninstall, kinds: [HelmRelease, Kustomization], severity: Deny}
  - {id: hold-lifted, kinds: [HelmRelease, Kustomization], severity: Deny}
  - {id: target-changed, kinds: [HelmRelease], severity: DenyIfProtected}
{{- end }}
