{{- /* Installs a release of the chart `notes`, whose values are in a ConfigMap from elsewhere. */}}
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: {{ .Release.Name }}-notes
spec:
  interval: 10m
  chart:
    spec:
      chart: notes
      version: 1.0.0
      sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}
  install: {disableWait: true}
  upgrade: {disableWait: true}
  valuesFrom:
    - {kind: ConfigMap, name: {{ .Release.Name }}-values}
