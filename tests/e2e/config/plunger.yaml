# Stands in for flux-plunger: an account that owns a fence, and a pod for the hook to stop.
apiVersion: v1
kind: Namespace
metadata:
  name: cozy-fluxcd
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flux-plunger
  namespace: cozy-fluxcd
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flux-plunger
  namespace: cozy-fluxcd
spec:
  selector:
    matchLabels:
      app: flux-plunger
  template:
    metadata:
      labels:
        app: flux-plunger
    spec:
      serviceAccountName: flux-plunger
      containers:
        - name: pause
          image: localhost/pause:latest
          imagePullPolicy: Never
