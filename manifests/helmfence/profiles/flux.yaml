# Flux as `flux install` or flux-operator sets it up. The chart and the binary both read this file.
mode: enforce
helmControllers:
  - system:serviceaccount:flux-system:helm-controller
fences:
  - finalizer: flux-plunger.cozystack.io/uninstall-fence
    manager: flux-plunger
    owners:
      - system:serviceaccount:cozy-fluxcd:flux-plunger
exempt: []
neverRefused:
  # Empties every release's finalizers when it removes Flux.
  - system:serviceaccount:flux-system:flux-operator
fenceSuspensions: holds
evictUnreachableAfter: null
rules: {}
