kind: ApplicationSet
spec:
  strategy:
    type: RollingSync
    rollingSync:
      steps:
        - matchExpressions:
            - {key: ring, operator: NotIn, values: [b]}
          maxUpdate: 2
