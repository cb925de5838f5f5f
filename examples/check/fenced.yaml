# Deleted while flux-plunger held it. Only the fence keeps it until its uninstall has run.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: db
  namespace: apps
  generation: 3
  deletionTimestamp: "2026-01-05T03:00:00Z"
  finalizers:
    - flux-plunger.cozystack.io/uninstall-fence
  managedFields:
    - manager: flux-plunger
      operation: Apply
      apiVersion: helm.toolkit.fluxcd.io/v2
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:finalizers:
            v:"flux-plunger.cozystack.io/uninstall-fence": {}
        f:spec:
          f:suspend: {}
spec:
  suspend: true
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: postgres
status:
  observedGeneration: 3
  storageNamespace: apps
