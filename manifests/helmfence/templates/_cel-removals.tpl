{{/*
Which writes could remove helmfence or Flux. Each takes the policy. They select more than the rules
helmfence-removed and flux-removed refuse, because only the server sees the other objects.
*/}}

{{/* The kinds that only flux-removed judges. */}}
{{- define "helmfence.fluxRules" -}}
{{- $resources := dict
  "" (list "serviceaccounts" "services" "resourcequotas")
  "apps" (list "deployments")
  "networking.k8s.io" (list "networkpolicies")
  "rbac.authorization.k8s.io" (list "clusterroles" "clusterrolebindings")
  "source.toolkit.fluxcd.io" (list "gitrepositories" "ocirepositories" "buckets")
  "fluxcd.controlplane.io" (list "fluxinstances")
}}
{{- range $group, $names := $resources }}
- apiGroups: [{{ quote $group }}]
  apiVersions: ["*"]
  resources: {{ toJson $names }}
  operations: [DELETE]
  scope: "*"
{{- end }}
{{- end }}

{{/* The same names as in crates/core/src/flux/components.rs. */}}
{{- define "helmfence.cel.isFluxComponent" -}}
{{- $namespaces := list }}
{{- range .helmControllers }}{{ $namespaces = append $namespaces (index (splitList ":" .) 2) }}{{ end -}}
[oldObject.metadata.name].exists(name, [{{ template "helmfence.cel.groupKind" }}].exists(kind, {{ toJson (uniq $namespaces) }}.exists(flux,
  kind == '/Namespace' && name == flux
  || kind == 'apiextensions.k8s.io/CustomResourceDefinition' && name.matches('^[^.]+[.](source|kustomize|helm)[.]toolkit[.]fluxcd[.]io$')
  || kind.startsWith('rbac.authorization.k8s.io/Cluster') && name in ['crd-controller-' + flux, 'cluster-reconciler-' + flux]
  || oldObject.metadata.?namespace.orValue('') == flux && (
    kind in ['apps/Deployment', '/ServiceAccount', '/Service'] && name in ['source-controller', 'kustomize-controller', 'helm-controller']
    || kind == '/ResourceQuota' && name == 'critical-pods-' + flux
    || kind == 'networking.k8s.io/NetworkPolicy' && name == 'allow-egress'
    || kind == 'fluxcd.controlplane.io/FluxInstance'))))
{{- end }}

{{/*
A delete that flux-removed may refuse. `flux bootstrap` gives the root and its source one name. A source
that is called otherwise fails open, so that Flux can prune the sources of charts while no replica answers.
*/}}
{{- define "helmfence.cel.mayRemoveFlux" -}}
(request.operation == 'DELETE' && {{ template "helmfence.cel.byFlux" . }}
&& (request.kind.group in ['kustomize.toolkit.fluxcd.io', 'source.toolkit.fluxcd.io']
    && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].orValue('') == oldObject.metadata.name
    && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/namespace'].orValue('') == request.namespace
    && (request.kind.kind == 'Kustomization' || request.name == request.namespace)
  || {{ include "helmfence.cel.isFluxComponent" . | indent 2 | trim }})
&& !{{ template "helmfence.cel.writerIn" .neverRefused }})
{{- end }}

{{/* A delete or an update that helmfence-removed may refuse. An inventory that is too long to search is left to the server. */}}
{{- define "helmfence.cel.mayRemoveHelmfence" -}}
(request.kind.kind == 'HelmRelease' && request.operation != 'CREATE' && {{ template "helmfence.cel.byFlux" . }}
&& !oldObject.?spec.?kubeConfig.hasValue()
&& (request.operation == 'DELETE' || {{ template "helmfence.cel.installed" }}
  && {{ include "helmfence.cel.retargets" . | indent 2 | trim }}
  && !{{ include "helmfence.cel.asksForWhatIsInstalled" . | indent 2 | trim }})
&& (oldObject.?status.?history.orValue([]).exists(installed, installed.chartName == 'helmfence')
  || [oldObject.?status.?inventory.?entries.orValue([])].exists(entries, size(entries) <= 1000
    && entries.exists(e, e.id == '_helmfence_admissionregistration.k8s.io_ValidatingWebhookConfiguration'))))
{{- end }}

{{/* Those of them that fail while no replica answers. */}}
{{- define "helmfence.cel.removesFluxOrHelmfence" -}}
((false
{{- if eq (get .rules "flux-removed" | default "deny") "deny" }}
  || {{ include "helmfence.cel.mayRemoveFlux" . | indent 2 | trim }}
{{- end }}
{{- if eq (get .rules "helmfence-removed" | default "deny") "deny" }}
  || {{ include "helmfence.cel.mayRemoveHelmfence" . | indent 2 | trim }}
{{- end }})
&& !{{ template "helmfence.cel.terminating" }} && !{{ template "helmfence.cel.writerIn" .exempt }})
{{- end }}
