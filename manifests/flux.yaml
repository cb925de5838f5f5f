# helmfence as a HelmRelease. Set the two addresses marked below.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: helmfence
  namespace: flux-system
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 1h
  # Your clone of helmfence.
  url: https://git.example/helmfence.git
  ref:
    branch: main
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: helmfence
  # Not in helmfence-system, whose deletion would take it along without an uninstall.
  namespace: flux-system
  annotations:
    # The commit that forgets the applications may forget helmfence too.
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    # helmfence cannot take its fence off the release that removes it.
    helmfence.dev/fence: "false"
    # Lets a person delete it under any policy. It does not let Flux do so.
    helmfence.dev/protect: "false"
spec:
  interval: 30m
  releaseName: helmfence
  targetNamespace: helmfence-system
  storageNamespace: helmfence-system
  chart:
    spec:
      chart: ./manifests/helmfence
      reconcileStrategy: Revision
      sourceRef:
        kind: GitRepository
        name: helmfence
  # No remediation: it would uninstall, and the removal hook runs the very image that failed.
  install:
    createNamespace: true
  upgrade:
    remediation:
      retries: 2
  # The chart sets neither caBundle nor the Secret's data, so neither counts as drift.
  driftDetection:
    mode: enabled
  values:
    image:
      # Where you pushed the image.
      repository: registry.example/helmfence
