steps:
  - matchExpressions: [{key: ring, operator: In, values: ["0", a]}]
    maxUpdate: 10%
