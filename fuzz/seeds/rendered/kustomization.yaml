# failed to decode /r/apps/db.yaml: yaml: line 3: `quoted`
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: flux-system, name: "${NAME:=apps}", labels: {helmfence.dev/protect: "true"}}
spec:
  path: ./apps/${CLUSTER}
  prune: true
  dependsOn: [{name: infra}]
  kubeConfig: {secretRef: {name: remote}}
  sourceRef: {kind: GitRepository, name: flux-system}
