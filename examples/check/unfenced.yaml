# fenced.yaml after somebody has tried to unstick it by removing the finalizer.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: db
  namespace: apps
spec:
  suspend: true
  interval: 10m
  chartRef:
    kind: OCIRepository
    name: postgres
