# The built-in policy to start from: flux or cozystack. See profiles/.
profile: flux

# Laid over the profile: lists replace, and rules and keepVolumes merge by key. The keys are mode,
# helmControllers, fences, exempt, neverRefused, fenceSuspensions, evictUnreachableAfter, protect,
# statefulKinds, keepVolumes, gkeAutopilot and rules. A change rolls the pods.
policy: {}

# The server may list every resource and watch Secrets, which lets it keep deleted Secrets and see what
# a namespace or a CRD holds. With false it may read no Secret but its own, and `helmfence doctor`
# says what is then not covered.
readAll: true

# The server posts each loss to Flux's notification-controller, so that your Alerts pass it on.
notifications:
  enabled: true
  # http://HOST:PORT. If empty, the Service notification-controller in Flux's namespace, where there is one.
  url: ""

# What to call this cluster in audit records, for logs that several clusters share.
cluster: ""

image:
  repository: helmfence
  # The chart's appVersion if empty.
  tag: ""
  # sha256:HEX. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# These four apply to the server and to the hooks' Jobs.
imagePullSecrets: []
nodeSelector: {}
tolerations: []
# With a system- class comes the ResourceQuota that GKE asks for.
priorityClassName: system-cluster-critical

replicas: 2
resources:
  requests:
    cpu: 20m
    memory: 64Mi
  # Room for 10,000 releases, as many volumes, and a full buffer of request bodies. No CPU limit: a throttled
  # webhook holds up the API server.
  limits:
    memory: 256Mi
affinity: {}
# If empty, the replicas are spread over nodes and zones where the scheduler can.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
# More arguments for `helmfence serve`, and its environment.
extraArgs: []
extraEnv: []
# json or text.
logFormat: json

webhook:
  # What the strict entry does while no replica answers: Fail or Ignore. It gets only unsafe
  # writes to a release in uninstall, those that would lose a protected object, and Flux's
  # deletes of namespaces and CRDs.
  failurePolicy: Fail
  # From 5 to 30. A review's look-ups can take 8 s.
  timeoutSeconds: 10
  # https://HOST:PORT of a server outside the cluster. The chart then renders no workload.
  url: ""
  # The base64 of the PEM CA of that server, or of the certificate in certificates.secretName.
  caBundle: ""

certificates:
  # self-managed: the replicas keep a CA and a certificate in the Secret helmfence-tls.
  # cert-manager: cert-manager issues the certificate and injects its CA.
  # secret: you keep tls.crt and tls.key in secretName, and set webhook.caBundle.
  mode: self-managed
  secretName: ""
  # For cert-manager: the name and kind of your issuer. If empty, the chart makes a CA.
  issuerRef: {}

# One replica may be evicted at a time, and a broken one always.
podDisruptionBudget:
  enabled: true

# It admits only ports 9443 and 8080, and does not limit egress.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach each port; anybody if empty. The API server is
  # seldom a pod, so name it by ipBlock.
  webhookFrom: []
  metricsFrom: []

monitoring:
  # For the Prometheus Operator. The labels are those by which your Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# A pre-delete Job that stops another controller and releases its fences.
hook:
  enabled: false
  # The fence's finalizer, and the field manager that suspends with it.
  fence: ""
  manager: ""
  # NAMESPACE/NAME of the controller's Deployment.
  deployment: ""
  deadlineSeconds: 240
  retryWindowSeconds: 180
  podWaitSeconds: null
  gracePeriodSeconds: 30
  resources:
    requests:
      cpu: 20m
      memory: 32Mi
    limits:
      memory: 128Mi

# A pre-delete Job that stops the server, takes helmfence's own fence off every release, and
# retains the kept volumes for good.
removalHook:
  enabled: true
