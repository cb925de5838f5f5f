# The built-in policy to start from: flux or cozystack. See profiles/.
profile: flux

# Laid over the profile: lists replace, and rules merge by key. The keys are mode,
# helmControllers, fences, exempt, fenceSuspensions, evictUnreachableAfter and rules.
policy: {}

webhook:
  # What the strict entry does while no replica answers: Fail or Ignore. It gets only unsafe
  # writes to a release in uninstall, and none from Flux or from anybody who may override.
  failurePolicy: Fail
  # At least 5: a review may make two look-ups of 2 s each.
  timeoutSeconds: 10
  # https://HOST:PORT of a server outside the cluster. The chart then renders no workload.
  url: ""
  # The base64 of the PEM CA of that server.
  caBundle: ""
