apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {namespace: apps, name: databases}
spec:
  resourcesTemplate: "kind: << inputs.kind >>"
  resources:
    - {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: db}}
