apiVersion: v2
name: helmfence
description: An admission webhook that keeps Flux from uninstalling or orphaning a release by accident
type: application
version: 0.3.0
appVersion: 0.3.0
# matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [flux, helm, admission]
