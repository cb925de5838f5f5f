# The chart with its default values and no hooks. `make generate` writes this file.
apiVersion: v1
kind: Namespace
metadata:
  name: helmfence-system
  labels:
    kustomize.toolkit.fluxcd.io/prune: disabled
    pod-security.kubernetes.io/enforce: restricted
---
# Egress is left open: no portable peer can name the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: helmfence
      app.kubernetes.io/component: server
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9443
    - ports:
        - port: 8080
---
# GKE admits the system priority classes outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: helmfence-critical-pods
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  hard:
    pods: 1k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-cluster-critical"]
---
# Neither a lone replica nor a broken one may hold up a node's drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: helmfence
      app.kubernetes.io/component: server
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# The server fills it. It has no data here, so that an upgrade leaves the keys and removal takes them.
apiVersion: v1
kind: Secret
metadata:
  name: helmfence-tls
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
type: Opaque
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-0
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-1
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-2
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-3
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-4
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-5
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-6
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-verdicts-7
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-0
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-1
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-2
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-3
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-4
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-5
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-6
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
# The server fills it. It has no data here, so that an upgrade leaves the records.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-journal-changes-7
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
  annotations:
    helm.sh/resource-policy: keep
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-policy
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
data:
  policy.yaml: |
    evictUnreachableAfter: null
    exempt: []
    fenceSuspensions: holds
    fences:
    - finalizer: flux-plunger.cozystack.io/uninstall-fence
      manager: flux-plunger
      owners:
      - system:serviceaccount:cozy-fluxcd:flux-plunger
    gkeAutopilot: false
    helmControllers:
    - system:serviceaccount:flux-system:helm-controller
    keepVolumes:
      atLeast: 1h
      atMost: 7d
      exceptClasses: []
      scratchOwners:
      - PipelineRun.tekton.dev
      - TaskRun.tekton.dev
      - Workflow.argoproj.io
      - DataUpload.velero.io
      - ReplicationSource.volsync.backube
    mode: enforce
    neverRefused:
    - system:serviceaccount:flux-system:flux-operator
    protect: stateful
    rules: {}
    statefulKinds:
    - PersistentVolumeClaim
    - PersistentVolume
    - StatefulSet
    - Namespace
    - CustomResourceDefinition
    - Cluster.postgresql.cnpg.io
    - PostgresCluster.postgres-operator.crunchydata.com
    - postgresql.acid.zalan.do
    - MariaDB.k8s.mariadb.com
    - InnoDBCluster.mysql.oracle.com
    - PerconaXtraDBCluster.pxc.percona.com
    - PerconaServerMongoDB.psmdb.percona.com
    - MongoDBCommunity.mongodbcommunity.mongodb.com
    - RedisFailover.databases.spotahome.com
    - Elasticsearch.elasticsearch.k8s.elastic.co
    - ClickHouseInstallation.clickhouse.altinity.com
    - Kafka.kafka.strimzi.io
    - RabbitmqCluster.rabbitmq.com
    - Database.postgresql.cnpg.io
    - KafkaNodePool.kafka.strimzi.io
    - KafkaTopic.kafka.strimzi.io
    - VMSingle.operator.victoriametrics.com
    - VMCluster.operator.victoriametrics.com
    - VLSingle.operator.victoriametrics.com
    - VLCluster.operator.victoriametrics.com
    - CephCluster.ceph.rook.io
    - CephBlockPool.ceph.rook.io
    - CephFilesystem.ceph.rook.io
    - CephObjectStore.ceph.rook.io
    - ObjectBucketClaim.objectbucket.io
    - Volume.longhorn.io
    - Tenant.minio.min.io
    - PerconaServerMySQL.ps.percona.com
    - ScyllaCluster.scylla.scylladb.com
    - TidbCluster.pingcap.com
    - DataVolume.cdi.kubevirt.io
    - VirtualMachine.kubevirt.io
    - Database.k8s.mariadb.com
    - Vhost.rabbitmq.com
    - Queue.rabbitmq.com
    - Stream.jetstream.nats.io
    - KeyValue.jetstream.nats.io
    - ObjectStore.jetstream.nats.io
    - CephObjectZone.ceph.rook.io
    - CephFilesystemSubVolumeGroup.ceph.rook.io
    - Cluster.cluster.x-k8s.io
    - Terraform.infra.contrib.fluxcd.io
    - CompositeResourceDefinition.apiextensions.crossplane.io
    - SQLInstance.sql.cnrm.cloud.google.com
    - SQLDatabase.sql.cnrm.cloud.google.com
    - StorageBucket.storage.cnrm.cloud.google.com
    - FlexibleServer.dbforpostgresql.azure.com
    - Instance.rds.aws.upbound.io
    - Cluster.rds.aws.upbound.io
    - Bucket.s3.aws.upbound.io
    - Table.dynamodb.aws.upbound.io
    - DatabaseInstance.sql.gcp.upbound.io
    - Bucket.storage.gcp.upbound.io
    - FlexibleServer.dbforpostgresql.azure.upbound.io
    - FlexibleServer.dbformysql.azure.upbound.io
    - Account.storage.azure.upbound.io
    - Instance.rds.aws.m.upbound.io
    - Cluster.rds.aws.m.upbound.io
    - Bucket.s3.aws.m.upbound.io
    - Table.dynamodb.aws.m.upbound.io
    - DatabaseInstance.sql.gcp.m.upbound.io
    - Bucket.storage.gcp.m.upbound.io
    - FlexibleServer.dbforpostgresql.azure.m.upbound.io
    - FlexibleServer.dbformysql.azure.m.upbound.io
    - Account.storage.azure.m.upbound.io
    - DBInstance.rds.services.k8s.aws
    - DBCluster.rds.services.k8s.aws
    - Bucket.s3.services.k8s.aws
    - Table.dynamodb.services.k8s.aws
---
# How far the watch of Secrets has come. The server fills it. The copies themselves are none of the
# chart's objects, so an uninstall leaves them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helmfence-secret-watch
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmfence-override
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [override]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [override]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helmfence
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
rules:
  # Whether a writer may override, and whether Flux still has its rights.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Whether Flux is still there, and the account that a deleted release is uninstalled with.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  # The name of a release's chart.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories, helmcharts]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Where to post a loss.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [notification-controller]
    verbs: [get]
  # The keeper.
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch, override]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch, patch, override]
  # Protected claims, and those whose volumes are kept. The admission policy helmfence-claim-writes
  # confines the patch to ending a restore that was abandoned.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  # Which release a claim belongs to.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  # The value readAll. A wildcard get would include nodes/proxy, which runs commands in pods.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [watch]
  # What a namespace, a CRD or a release holds. The server asks only for metadata.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: ["postgresql.cnpg.io","postgres-operator.crunchydata.com","acid.zalan.do","k8s.mariadb.com","mysql.oracle.com","pxc.percona.com","psmdb.percona.com","mongodbcommunity.mongodb.com","databases.spotahome.com","elasticsearch.k8s.elastic.co","clickhouse.altinity.com","kafka.strimzi.io","rabbitmq.com","operator.victoriametrics.com","ceph.rook.io","objectbucket.io","longhorn.io","minio.min.io","ps.percona.com","scylla.scylladb.com","pingcap.com","cdi.kubevirt.io","kubevirt.io","jetstream.nats.io","cluster.x-k8s.io","infra.contrib.fluxcd.io","apiextensions.crossplane.io","sql.cnrm.cloud.google.com","storage.cnrm.cloud.google.com","dbforpostgresql.azure.com","rds.aws.upbound.io","s3.aws.upbound.io","dynamodb.aws.upbound.io","sql.gcp.upbound.io","storage.gcp.upbound.io","dbforpostgresql.azure.upbound.io","dbformysql.azure.upbound.io","storage.azure.upbound.io","rds.aws.m.upbound.io","s3.aws.m.upbound.io","dynamodb.aws.m.upbound.io","sql.gcp.m.upbound.io","storage.gcp.m.upbound.io","dbforpostgresql.azure.m.upbound.io","dbformysql.azure.m.upbound.io","storage.azure.m.upbound.io","rds.services.k8s.aws","s3.services.k8s.aws","dynamodb.services.k8s.aws"]
    resources: ["*"]
    verbs: [list]
  # The admission policy helmfence-volume-writes confines these patches.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # The own fence gives way when a namespace or the CRD is deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [helmreleases.helm.toolkit.fluxcd.io, kustomizations.kustomize.toolkit.fluxcd.io]
    verbs: [get, list, watch]
  # Keeps caBundle right.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [helmfence]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: helmfence
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: helmfence
subjects:
  - kind: ServiceAccount
    name: helmfence
    namespace: "helmfence-system"
---
# Every command goes by the policy, so that it says what the server will.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helmfence-policy
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [helmfence-policy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
rules:
  # RBAC cannot narrow a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [helmfence-keeper]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - helmfence-journal-verdicts-0
      - helmfence-journal-verdicts-1
      - helmfence-journal-verdicts-2
      - helmfence-journal-verdicts-3
      - helmfence-journal-verdicts-4
      - helmfence-journal-verdicts-5
      - helmfence-journal-verdicts-6
      - helmfence-journal-verdicts-7
      - helmfence-journal-changes-0
      - helmfence-journal-changes-1
      - helmfence-journal-changes-2
      - helmfence-journal-changes-3
      - helmfence-journal-changes-4
      - helmfence-journal-changes-5
      - helmfence-journal-changes-6
      - helmfence-journal-changes-7
    verbs: [get, update]
  # The copies of deleted Secrets, and how far the watch has come.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [helmfence-secret-watch]
    verbs: [get, patch]
  # Makes its Secret again if somebody deletes it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [helmfence-tls]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helmfence-policy
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: helmfence-policy
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: helmfence
subjects:
  - kind: ServiceAccount
    name: helmfence
    namespace: "helmfence-system"
---
apiVersion: v1
kind: Service
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
    app.kubernetes.io/component: server
spec:
  selector:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/component: server
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helmfence
  namespace: "helmfence-system"
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: helmfence
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/version: 0.3.0
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: helmfence
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/instance: helmfence
        app.kubernetes.io/name: helmfence
        app.kubernetes.io/version: 0.3.0
        kustomize.toolkit.fluxcd.io/prune: disabled
      annotations:
        # The server reads its policy once, so a change must roll the pods.
        checksum/policy: "795f20bc56e3fcc0bfa1035a404077e7858d50a72f1fbe4029133a372ada756c"
    spec:
      serviceAccountName: helmfence
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: helmfence
              app.kubernetes.io/component: server
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: helmfence
              app.kubernetes.io/component: server
      # The user, 65532, comes from the image, so that OpenShift can choose another.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: helmfence
          image: "helmfence:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --policy=/etc/helmfence/policy/policy.yaml
            - --log-format=json
            - --shutdown-delay=5s
          ports:
            - name: webhook
              containerPort: 9443
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: policy
              mountPath: /etc/helmfence/policy
              readOnly: true
      volumes:
        - name: policy
          configMap:
            name: helmfence-policy
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: helmfence
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
webhooks:
  - name: mutating.helmfence.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    failurePolicy: Ignore
    clientConfig:
      service:
        name: helmfence
        namespace: "helmfence-system"
        path: /mutate
    rules:
      - apiGroups: [helm.toolkit.fluxcd.io]
        apiVersions: [v2, v2beta2, v2beta1]
        resources: [helmreleases]
        # CREATE is for the probe, and for a mistyped label.
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [kustomize.toolkit.fluxcd.io]
        apiVersions: [v1, v1beta2]
        resources: [kustomizations]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: repairable
        expression: |
          request.operation == 'CREATE' ? request.?dryRun.orValue(false) && request.?name.orValue('') == 'helmfence-probe' :
          ((has(oldObject.metadata.deletionTimestamp)
          ? (oldObject.?spec.?suspend.orValue(false) == true) != (object.?spec.?suspend.orValue(false) == true)
            && (request.userInfo.username in ["system:serviceaccount:flux-system:helm-controller"]
              || request.?options.?fieldManager.orValue('') == 'helm-controller'
              || (false
                || request.userInfo.username.matches("^system:serviceaccount:flux-system:flux-operator$")))
          : (
            (oldObject.?spec.?suspend.orValue(false) == true) != (object.?spec.?suspend.orValue(false) == true)
            || (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '') && ("finalizers.fluxcd.io" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
            && !("finalizers.fluxcd.io" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
            || ('helmfence.dev/uninstall-fence' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
              != ('helmfence.dev/uninstall-fence' in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers))
            || ['helmfence.dev/suspended-by', 'helmfence.dev/suspended-as', 'helmfence.dev/suspended-at'].exists(key,
              object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
            || (object.?spec.?suspend.orValue(false) == true) && (
              object.metadata.?labels[?'helmfence.dev/fence'] != oldObject.metadata.?labels[?'helmfence.dev/fence']
              || request.?options.?fieldManager.orValue('') == 'kustomize-controller'
                && oldObject.metadata.?managedFields.orValue([]).filter(e,
            has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e, e.manager == 'kustomize-controller' && e.operation == 'Apply')
                  != object.metadata.?managedFields.orValue([]).filter(e,
            has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e, e.manager == 'kustomize-controller' && e.operation == 'Apply')
              || oldObject.metadata.?managedFields.orValue([]).filter(e,
            has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e, e.manager.startsWith('helmfence-hold/'))
                != object.metadata.?managedFields.orValue([]).filter(e,
            has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e, e.manager.startsWith('helmfence-hold/')))))
          && !(false))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: helmfence
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
webhooks:
  - name: strict.helmfence.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    failurePolicy: Fail
    clientConfig:
      service:
        name: helmfence
        namespace: "helmfence-system"
        path: /validate/strict
    rules:
      - apiGroups: [helm.toolkit.fluxcd.io]
        apiVersions: [v2, v2beta2, v2beta1]
        resources: [helmreleases]
        # CREATE is for the probe, and for a mistyped label.
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
      - apiGroups: [kustomize.toolkit.fluxcd.io]
        apiVersions: [v1, v1beta2]
        resources: [kustomizations]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, persistentvolumeclaims, persistentvolumes]
        operations: [DELETE]
        scope: "*"
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [DELETE]
        scope: Cluster
      - apiGroups: ["postgresql.cnpg.io","postgres-operator.crunchydata.com","acid.zalan.do","k8s.mariadb.com","mysql.oracle.com","pxc.percona.com","psmdb.percona.com","mongodbcommunity.mongodb.com","databases.spotahome.com","elasticsearch.k8s.elastic.co","clickhouse.altinity.com","kafka.strimzi.io","rabbitmq.com","operator.victoriametrics.com","ceph.rook.io","objectbucket.io","longhorn.io","minio.min.io","ps.percona.com","scylla.scylladb.com","pingcap.com","cdi.kubevirt.io","kubevirt.io","jetstream.nats.io","cluster.x-k8s.io","infra.contrib.fluxcd.io","apiextensions.crossplane.io","sql.cnrm.cloud.google.com","storage.cnrm.cloud.google.com","dbforpostgresql.azure.com","rds.aws.upbound.io","s3.aws.upbound.io","dynamodb.aws.upbound.io","sql.gcp.upbound.io","storage.gcp.upbound.io","dbforpostgresql.azure.upbound.io","dbformysql.azure.upbound.io","storage.azure.upbound.io","rds.aws.m.upbound.io","s3.aws.m.upbound.io","dynamodb.aws.m.upbound.io","sql.gcp.m.upbound.io","storage.gcp.m.upbound.io","dbforpostgresql.azure.m.upbound.io","dbformysql.azure.m.upbound.io","storage.azure.m.upbound.io","rds.services.k8s.aws","s3.services.k8s.aws","dynamodb.services.k8s.aws"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: ["serviceaccounts","services","resourcequotas"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["apps"]
        apiVersions: ["*"]
        resources: ["deployments"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["fluxcd.controlplane.io"]
        apiVersions: ["*"]
        resources: ["fluxinstances"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["networking.k8s.io"]
        apiVersions: ["*"]
        resources: ["networkpolicies"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["rbac.authorization.k8s.io"]
        apiVersions: ["*"]
        resources: ["clusterroles","clusterrolebindings"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["source.toolkit.fluxcd.io"]
        apiVersions: ["*"]
        resources: ["gitrepositories","ocirepositories","buckets"]
        operations: [DELETE]
        scope: "*"
    matchConditions:
      - name: protected-or-in-uninstall
        expression: |
          request.operation == 'CREATE' ? request.?dryRun.orValue(false) && request.?name.orValue('') == 'helmfence-probe' :
          (((request.kind.group + '/' + request.kind.kind) in ['helm.toolkit.fluxcd.io/HelmRelease', 'kustomize.toolkit.fluxcd.io/Kustomization']) || ((request.kind.group + '/' + request.kind.kind) in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition'])
            || ((request.kind.group + '/' + request.kind.kind) in ['/PersistentVolumeClaim', '/PersistentVolume']) || (request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
            && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
              entry in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster.postgresql.cnpg.io","postgrescluster.postgres-operator.crunchydata.com","postgresql.acid.zalan.do","mariadb.k8s.mariadb.com","innodbcluster.mysql.oracle.com","perconaxtradbcluster.pxc.percona.com","perconaservermongodb.psmdb.percona.com","mongodbcommunity.mongodbcommunity.mongodb.com","redisfailover.databases.spotahome.com","elasticsearch.elasticsearch.k8s.elastic.co","clickhouseinstallation.clickhouse.altinity.com","kafka.kafka.strimzi.io","rabbitmqcluster.rabbitmq.com","database.postgresql.cnpg.io","kafkanodepool.kafka.strimzi.io","kafkatopic.kafka.strimzi.io","vmsingle.operator.victoriametrics.com","vmcluster.operator.victoriametrics.com","vlsingle.operator.victoriametrics.com","vlcluster.operator.victoriametrics.com","cephcluster.ceph.rook.io","cephblockpool.ceph.rook.io","cephfilesystem.ceph.rook.io","cephobjectstore.ceph.rook.io","objectbucketclaim.objectbucket.io","volume.longhorn.io","tenant.minio.min.io","perconaservermysql.ps.percona.com","scyllacluster.scylla.scylladb.com","tidbcluster.pingcap.com","datavolume.cdi.kubevirt.io","virtualmachine.kubevirt.io","database.k8s.mariadb.com","vhost.rabbitmq.com","queue.rabbitmq.com","stream.jetstream.nats.io","keyvalue.jetstream.nats.io","objectstore.jetstream.nats.io","cephobjectzone.ceph.rook.io","cephfilesystemsubvolumegroup.ceph.rook.io","cluster.cluster.x-k8s.io","terraform.infra.contrib.fluxcd.io","compositeresourcedefinition.apiextensions.crossplane.io","sqlinstance.sql.cnrm.cloud.google.com","sqldatabase.sql.cnrm.cloud.google.com","storagebucket.storage.cnrm.cloud.google.com","flexibleserver.dbforpostgresql.azure.com","instance.rds.aws.upbound.io","cluster.rds.aws.upbound.io","bucket.s3.aws.upbound.io","table.dynamodb.aws.upbound.io","databaseinstance.sql.gcp.upbound.io","bucket.storage.gcp.upbound.io","flexibleserver.dbforpostgresql.azure.upbound.io","flexibleserver.dbformysql.azure.upbound.io","account.storage.azure.upbound.io","instance.rds.aws.m.upbound.io","cluster.rds.aws.m.upbound.io","bucket.s3.aws.m.upbound.io","table.dynamodb.aws.m.upbound.io","databaseinstance.sql.gcp.m.upbound.io","bucket.storage.gcp.m.upbound.io","flexibleserver.dbforpostgresql.azure.m.upbound.io","flexibleserver.dbformysql.azure.m.upbound.io","account.storage.azure.m.upbound.io","dbinstance.rds.services.k8s.aws","dbcluster.rds.services.k8s.aws","bucket.s3.services.k8s.aws","table.dynamodb.services.k8s.aws"])))) &&
          ((!has(oldObject.metadata.deletionTimestamp) && (false
            // protected-deleted
            || (request.operation == 'DELETE'
              && (request.kind.kind != 'HelmRelease'
                || (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '') || ('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)))
              && !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager']))
            // target-changed
            || request.kind.kind in ["HelmRelease"] && request.operation == 'UPDATE' && (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
              && ((['releaseName', 'targetNamespace', 'storageNamespace'].exists(field,
                object.?spec[?field].orValue('') != oldObject.?spec[?field].orValue(''))
                || object.?spec.?chartRef != oldObject.?spec.?chartRef
                || ([object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                  ? ['url', 'chart', 'sourceRef'].exists(field, object.?spec.?chart.?spec[?field] != oldObject.?spec.?chart.?spec[?field])
                  : object.?spec.?chart != oldObject.?spec.?chart)))
              && !((size(oldObject.?status.?history.orValue([])) > 0) && oldObject.status.history.all(installed,
                object.spec.?storageNamespace.orValue(request.namespace) == oldObject.status.storageNamespace
                && object.spec.?targetNamespace.orValue(request.namespace) == installed.namespace
                && object.spec.?releaseName.orValue(object.spec.?targetNamespace.optMap(n, n + '-').orValue('') + request.name) == installed.name
                && [object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                && (object.spec.?chart.?spec.?url.orValue('').endsWith('/' + installed.chartName)
                  || object.spec.?chart.?spec.?sourceRef.?kind.orValue('') == 'HelmRepository'
                    && object.spec.chart.spec.?chart.orValue('') == installed.chartName)))
              && object.metadata.?labels[?'helmfence.dev/protect'].orValue('').lowerAscii() != 'false')
          && (oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue()
          ? oldObject.metadata.labels['helmfence.dev/protect'].lowerAscii() != 'false' : request.kind.kind == 'HelmRelease'
            && (!oldObject.?status.?inventory.hasValue() || [oldObject.status.inventory.?entries.orValue([])].exists(entries,
              size(entries) > 1000 || entries.exists(e,
                e.id.substring(e.id.lastIndexOf('_') + 1).lowerAscii() in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster","postgrescluster","postgresql","mariadb","innodbcluster","perconaxtradbcluster","perconaservermongodb","mongodbcommunity","redisfailover","elasticsearch","clickhouseinstallation","kafka","rabbitmqcluster","database","kafkanodepool","kafkatopic","vmsingle","vmcluster","vlsingle","vlcluster","cephcluster","cephblockpool","cephfilesystem","cephobjectstore","objectbucketclaim","volume","tenant","perconaservermysql","scyllacluster","tidbcluster","datavolume","virtualmachine","vhost","queue","stream","keyvalue","objectstore","cephobjectzone","cephfilesystemsubvolumegroup","terraform","compositeresourcedefinition","sqlinstance","sqldatabase","storagebucket","flexibleserver","instance","bucket","table","databaseinstance","account","dbinstance","dbcluster"]
                && ["_persistentvolumeclaim","_persistentvolume","_statefulset","_namespace","_customresourcedefinition","_postgresql.cnpg.io_cluster","_postgres-operator.crunchydata.com_postgrescluster","_acid.zalan.do_postgresql","_k8s.mariadb.com_mariadb","_mysql.oracle.com_innodbcluster","_pxc.percona.com_perconaxtradbcluster","_psmdb.percona.com_perconaservermongodb","_mongodbcommunity.mongodb.com_mongodbcommunity","_databases.spotahome.com_redisfailover","_elasticsearch.k8s.elastic.co_elasticsearch","_clickhouse.altinity.com_clickhouseinstallation","_kafka.strimzi.io_kafka","_rabbitmq.com_rabbitmqcluster","_postgresql.cnpg.io_database","_kafka.strimzi.io_kafkanodepool","_kafka.strimzi.io_kafkatopic","_operator.victoriametrics.com_vmsingle","_operator.victoriametrics.com_vmcluster","_operator.victoriametrics.com_vlsingle","_operator.victoriametrics.com_vlcluster","_ceph.rook.io_cephcluster","_ceph.rook.io_cephblockpool","_ceph.rook.io_cephfilesystem","_ceph.rook.io_cephobjectstore","_objectbucket.io_objectbucketclaim","_longhorn.io_volume","_minio.min.io_tenant","_ps.percona.com_perconaservermysql","_scylla.scylladb.com_scyllacluster","_pingcap.com_tidbcluster","_cdi.kubevirt.io_datavolume","_kubevirt.io_virtualmachine","_k8s.mariadb.com_database","_rabbitmq.com_vhost","_rabbitmq.com_queue","_jetstream.nats.io_stream","_jetstream.nats.io_keyvalue","_jetstream.nats.io_objectstore","_ceph.rook.io_cephobjectzone","_ceph.rook.io_cephfilesystemsubvolumegroup","_cluster.x-k8s.io_cluster","_infra.contrib.fluxcd.io_terraform","_apiextensions.crossplane.io_compositeresourcedefinition","_sql.cnrm.cloud.google.com_sqlinstance","_sql.cnrm.cloud.google.com_sqldatabase","_storage.cnrm.cloud.google.com_storagebucket","_dbforpostgresql.azure.com_flexibleserver","_rds.aws.upbound.io_instance","_rds.aws.upbound.io_cluster","_s3.aws.upbound.io_bucket","_dynamodb.aws.upbound.io_table","_sql.gcp.upbound.io_databaseinstance","_storage.gcp.upbound.io_bucket","_dbforpostgresql.azure.upbound.io_flexibleserver","_dbformysql.azure.upbound.io_flexibleserver","_storage.azure.upbound.io_account","_rds.aws.m.upbound.io_instance","_rds.aws.m.upbound.io_cluster","_s3.aws.m.upbound.io_bucket","_dynamodb.aws.m.upbound.io_table","_sql.gcp.m.upbound.io_databaseinstance","_storage.gcp.m.upbound.io_bucket","_dbforpostgresql.azure.m.upbound.io_flexibleserver","_dbformysql.azure.m.upbound.io_flexibleserver","_storage.azure.m.upbound.io_account","_rds.services.k8s.aws_dbinstance","_rds.services.k8s.aws_dbcluster","_s3.services.k8s.aws_bucket","_dynamodb.services.k8s.aws_table"].exists(suffix, e.id.lowerAscii().endsWith(suffix))))))
          && !(false))
          || request.operation == 'DELETE' && (!has(oldObject.metadata.deletionTimestamp) && (false
            || ((request.kind.group + '/' + request.kind.kind) in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition']) && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
            && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
            && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
              oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            || (!oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue() && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
            && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
            && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
              oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && (((request.kind.group + '/' + request.kind.kind) in ['/PersistentVolumeClaim', '/PersistentVolume']) && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller")
                || (oldObject.metadata.?annotations[?'helmfence.dev/restored-from'].hasValue()
            && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].hasValue()))
              || (request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
            && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
              entry in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster.postgresql.cnpg.io","postgrescluster.postgres-operator.crunchydata.com","postgresql.acid.zalan.do","mariadb.k8s.mariadb.com","innodbcluster.mysql.oracle.com","perconaxtradbcluster.pxc.percona.com","perconaservermongodb.psmdb.percona.com","mongodbcommunity.mongodbcommunity.mongodb.com","redisfailover.databases.spotahome.com","elasticsearch.elasticsearch.k8s.elastic.co","clickhouseinstallation.clickhouse.altinity.com","kafka.kafka.strimzi.io","rabbitmqcluster.rabbitmq.com","database.postgresql.cnpg.io","kafkanodepool.kafka.strimzi.io","kafkatopic.kafka.strimzi.io","vmsingle.operator.victoriametrics.com","vmcluster.operator.victoriametrics.com","vlsingle.operator.victoriametrics.com","vlcluster.operator.victoriametrics.com","cephcluster.ceph.rook.io","cephblockpool.ceph.rook.io","cephfilesystem.ceph.rook.io","cephobjectstore.ceph.rook.io","objectbucketclaim.objectbucket.io","volume.longhorn.io","tenant.minio.min.io","perconaservermysql.ps.percona.com","scyllacluster.scylla.scylladb.com","tidbcluster.pingcap.com","datavolume.cdi.kubevirt.io","virtualmachine.kubevirt.io","database.k8s.mariadb.com","vhost.rabbitmq.com","queue.rabbitmq.com","stream.jetstream.nats.io","keyvalue.jetstream.nats.io","objectstore.jetstream.nats.io","cephobjectzone.ceph.rook.io","cephfilesystemsubvolumegroup.ceph.rook.io","cluster.cluster.x-k8s.io","terraform.infra.contrib.fluxcd.io","compositeresourcedefinition.apiextensions.crossplane.io","sqlinstance.sql.cnrm.cloud.google.com","sqldatabase.sql.cnrm.cloud.google.com","storagebucket.storage.cnrm.cloud.google.com","flexibleserver.dbforpostgresql.azure.com","instance.rds.aws.upbound.io","cluster.rds.aws.upbound.io","bucket.s3.aws.upbound.io","table.dynamodb.aws.upbound.io","databaseinstance.sql.gcp.upbound.io","bucket.storage.gcp.upbound.io","flexibleserver.dbforpostgresql.azure.upbound.io","flexibleserver.dbformysql.azure.upbound.io","account.storage.azure.upbound.io","instance.rds.aws.m.upbound.io","cluster.rds.aws.m.upbound.io","bucket.s3.aws.m.upbound.io","table.dynamodb.aws.m.upbound.io","databaseinstance.sql.gcp.m.upbound.io","bucket.storage.gcp.m.upbound.io","flexibleserver.dbforpostgresql.azure.m.upbound.io","flexibleserver.dbformysql.azure.m.upbound.io","account.storage.azure.m.upbound.io","dbinstance.rds.services.k8s.aws","dbcluster.rds.services.k8s.aws","bucket.s3.services.k8s.aws","table.dynamodb.services.k8s.aws"])))
                && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller") || oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "helm-controller")))))
          && !(false))
          || request.kind.kind == 'HelmRelease' && request.operation == 'UPDATE' && ((has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.deletionTimestamp)
            && !(oldObject.?spec.?suspend.orValue(false) == true)
            && !('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
            && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation)
            || "flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
          && (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
          && (false
            // fence-removed
            || (has(oldObject.metadata.deletionTimestamp)
              ? (("helmfence.dev/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("helmfence.dev/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
                  || ("flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("flux-plunger.cozystack.io/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers))))
                && !(has(oldObject.metadata.deletionTimestamp)
                && !(oldObject.?spec.?suspend.orValue(false) == true)
                && !('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
                && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation)
                && ((object.?spec.?suspend.orValue(false) == true) || !('finalizers.fluxcd.io' in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
              : (object.?spec.?suspend.orValue(false) == true) && (false
                  || ("flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("flux-plunger.cozystack.io/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
                    && object.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e, e.operation == 'Apply' && e.manager == "flux-plunger")))
            // flux-finalizer-removed
            || (("finalizers.fluxcd.io" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("finalizers.fluxcd.io" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers))) && !(object.?spec.?suspend.orValue(false) == true))
            // suspended-during-uninstall
            || ((!(oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true)) && has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.deletionTimestamp)
                && !(oldObject.?spec.?suspend.orValue(false) == true)
                && !('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
                && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation))
            // suspension-shared
            || (((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true)) && [oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].map(shares, size(shares.filter(a, !shares.exists(b,
                b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0] > 1)
            // holders-erased
            || ((oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true)
              && [object.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).map(e, e.manager)].map(others,
                oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).filter(e, !(e.manager in others)))[0].exists(e, e.manager != request.?options.?fieldManager.orValue(''))
              && [object.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].map(shares, size(shares.filter(a, !shares.exists(b,
                b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0] < [oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].map(shares, size(shares.filter(a, !shares.exists(b,
                b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0])
            // resumed-into-uninstall
            || (((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true)) && has(oldObject.metadata.deletionTimestamp)
              && ![oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].exists(shares,
                size(shares) > 0 && shares.all(e, e.manager == shares[0].manager) && (
                  oldObject.metadata.?annotations[?'helmfence.dev/suspended-by'].orValue('') == request.userInfo.username
                    && oldObject.metadata.?annotations[?'helmfence.dev/suspended-as'].orValue('') == shares[0].manager
                  || "flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                    && shares.exists(e, e.operation == 'Apply' && e.manager == "flux-plunger"))))
            // hold-lifted
            || (((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true))
              && oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e,
                e.manager.startsWith('helmfence-hold/') && e.manager != request.?options.?fieldManager.orValue(''))))
          && !(request.userInfo.username in ["system:serviceaccount:flux-system:helm-controller","system:serviceaccount:cozy-fluxcd:flux-plunger"])
          && !(false
            || request.userInfo.username.matches("^system:serviceaccount:flux-system:flux-operator$"))
          && !authorizer.group('helm.toolkit.fluxcd.io').resource('helmreleases')
            .namespace(request.namespace).name(request.name).check('override').allowed()))
          || ((false
            || (request.operation == 'DELETE' && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && (request.kind.group in ['kustomize.toolkit.fluxcd.io', 'source.toolkit.fluxcd.io']
                && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].orValue('') == oldObject.metadata.name
                && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/namespace'].orValue('') == request.namespace
                && (request.kind.kind == 'Kustomization' || request.name == request.namespace)
              || [oldObject.metadata.name].exists(name, [(request.kind.group + '/' + request.kind.kind)].exists(kind, ["flux-system"].exists(flux,
                kind == '/Namespace' && name == flux
                || kind == 'apiextensions.k8s.io/CustomResourceDefinition' && name.matches('^[^.]+[.](source|kustomize|helm)[.]toolkit[.]fluxcd[.]io$')
                || kind.startsWith('rbac.authorization.k8s.io/Cluster') && name in ['crd-controller-' + flux, 'cluster-reconciler-' + flux]
                || oldObject.metadata.?namespace.orValue('') == flux && (
                  kind in ['apps/Deployment', '/ServiceAccount', '/Service'] && name in ['source-controller', 'kustomize-controller', 'helm-controller']
                  || kind == '/ResourceQuota' && name == 'critical-pods-' + flux
                  || kind == 'networking.k8s.io/NetworkPolicy' && name == 'allow-egress'
                  || kind == 'fluxcd.controlplane.io/FluxInstance')))))
            && !(false
              || request.userInfo.username.matches("^system:serviceaccount:flux-system:flux-operator$")))
            || (request.kind.kind == 'HelmRelease' && request.operation != 'CREATE' && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && !oldObject.?spec.?kubeConfig.hasValue()
            && (request.operation == 'DELETE' || (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
              && (['releaseName', 'targetNamespace', 'storageNamespace'].exists(field,
                object.?spec[?field].orValue('') != oldObject.?spec[?field].orValue(''))
                || object.?spec.?chartRef != oldObject.?spec.?chartRef
                || ([object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                  ? ['url', 'chart', 'sourceRef'].exists(field, object.?spec.?chart.?spec[?field] != oldObject.?spec.?chart.?spec[?field])
                  : object.?spec.?chart != oldObject.?spec.?chart))
              && !((size(oldObject.?status.?history.orValue([])) > 0) && oldObject.status.history.all(installed,
                object.spec.?storageNamespace.orValue(request.namespace) == oldObject.status.storageNamespace
                && object.spec.?targetNamespace.orValue(request.namespace) == installed.namespace
                && object.spec.?releaseName.orValue(object.spec.?targetNamespace.optMap(n, n + '-').orValue('') + request.name) == installed.name
                && [object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                && (object.spec.?chart.?spec.?url.orValue('').endsWith('/' + installed.chartName)
                  || object.spec.?chart.?spec.?sourceRef.?kind.orValue('') == 'HelmRepository'
                    && object.spec.chart.spec.?chart.orValue('') == installed.chartName))))
            && (oldObject.?status.?history.orValue([]).exists(installed, installed.chartName == 'helmfence')
              || [oldObject.?status.?inventory.?entries.orValue([])].exists(entries, size(entries) <= 1000
                && entries.exists(e, e.id == '_helmfence_admissionregistration.k8s.io_ValidatingWebhookConfiguration')))))
          && !has(oldObject.metadata.deletionTimestamp) && !(false))
  - name: lenient.helmfence.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    failurePolicy: Ignore
    clientConfig:
      service:
        name: helmfence
        namespace: "helmfence-system"
        path: /validate
    rules:
      - apiGroups: [helm.toolkit.fluxcd.io]
        apiVersions: [v2, v2beta2, v2beta1]
        resources: [helmreleases]
        # CREATE is for the probe, and for a mistyped label.
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
      - apiGroups: [kustomize.toolkit.fluxcd.io]
        apiVersions: [v1, v1beta2]
        resources: [kustomizations]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, persistentvolumeclaims]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [UPDATE, DELETE]
        scope: Cluster
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [UPDATE, DELETE]
        scope: Cluster
      - apiGroups: ["postgresql.cnpg.io","postgres-operator.crunchydata.com","acid.zalan.do","k8s.mariadb.com","mysql.oracle.com","pxc.percona.com","psmdb.percona.com","mongodbcommunity.mongodb.com","databases.spotahome.com","elasticsearch.k8s.elastic.co","clickhouse.altinity.com","kafka.strimzi.io","rabbitmq.com","operator.victoriametrics.com","ceph.rook.io","objectbucket.io","longhorn.io","minio.min.io","ps.percona.com","scylla.scylladb.com","pingcap.com","cdi.kubevirt.io","kubevirt.io","jetstream.nats.io","cluster.x-k8s.io","infra.contrib.fluxcd.io","apiextensions.crossplane.io","sql.cnrm.cloud.google.com","storage.cnrm.cloud.google.com","dbforpostgresql.azure.com","rds.aws.upbound.io","s3.aws.upbound.io","dynamodb.aws.upbound.io","sql.gcp.upbound.io","storage.gcp.upbound.io","dbforpostgresql.azure.upbound.io","dbformysql.azure.upbound.io","storage.azure.upbound.io","rds.aws.m.upbound.io","s3.aws.m.upbound.io","dynamodb.aws.m.upbound.io","sql.gcp.m.upbound.io","storage.gcp.m.upbound.io","dbforpostgresql.azure.m.upbound.io","dbformysql.azure.m.upbound.io","storage.azure.m.upbound.io","rds.services.k8s.aws","s3.services.k8s.aws","dynamodb.services.k8s.aws"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [UPDATE, DELETE]
        scope: "*"
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: ["serviceaccounts","services","resourcequotas"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["apps"]
        apiVersions: ["*"]
        resources: ["deployments"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["fluxcd.controlplane.io"]
        apiVersions: ["*"]
        resources: ["fluxinstances"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["networking.k8s.io"]
        apiVersions: ["*"]
        resources: ["networkpolicies"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["rbac.authorization.k8s.io"]
        apiVersions: ["*"]
        resources: ["clusterroles","clusterrolebindings"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: ["source.toolkit.fluxcd.io"]
        apiVersions: ["*"]
        resources: ["gitrepositories","ocirepositories","buckets"]
        operations: [DELETE]
        scope: "*"
      - apiGroups: [source.toolkit.fluxcd.io]
        apiVersions: [v1, v1beta2]
        resources: [ocirepositories, helmcharts]
        operations: [UPDATE]
        scope: Namespaced
    matchConditions:
      - name: guarded-and-not-strict
        expression: |
          request.kind.group == 'source.toolkit.fluxcd.io' ? (request.operation == 'DELETE' ?
            oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller") &&
            ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2])))) :
            (!oldObject.metadata.?labels[?'helm.toolkit.fluxcd.io/name'].hasValue()
              || oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())
            && ['url', 'chart', 'sourceRef'].exists(field, object.?spec[?field] != oldObject.?spec[?field])) :
          request.operation == 'CREATE' ? request.?dryRun.orValue(false) && request.?name.orValue('') == 'helmfence-probe'
            || !(object.metadata.?labels[?'helmfence.dev/protect'].orValue('true').lowerAscii() in ['true', 'false'])
            || request.kind.kind == 'Kustomization' && object.metadata.?annotations[?'helmfence.dev/allow-delete'].hasValue() :
          !(((request.kind.group + '/' + request.kind.kind) in ['helm.toolkit.fluxcd.io/HelmRelease', 'kustomize.toolkit.fluxcd.io/Kustomization']) || ((request.kind.group + '/' + request.kind.kind) in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition'])
            || ((request.kind.group + '/' + request.kind.kind) in ['/PersistentVolumeClaim', '/PersistentVolume']) || (request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
            && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
              entry in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster.postgresql.cnpg.io","postgrescluster.postgres-operator.crunchydata.com","postgresql.acid.zalan.do","mariadb.k8s.mariadb.com","innodbcluster.mysql.oracle.com","perconaxtradbcluster.pxc.percona.com","perconaservermongodb.psmdb.percona.com","mongodbcommunity.mongodbcommunity.mongodb.com","redisfailover.databases.spotahome.com","elasticsearch.elasticsearch.k8s.elastic.co","clickhouseinstallation.clickhouse.altinity.com","kafka.kafka.strimzi.io","rabbitmqcluster.rabbitmq.com","database.postgresql.cnpg.io","kafkanodepool.kafka.strimzi.io","kafkatopic.kafka.strimzi.io","vmsingle.operator.victoriametrics.com","vmcluster.operator.victoriametrics.com","vlsingle.operator.victoriametrics.com","vlcluster.operator.victoriametrics.com","cephcluster.ceph.rook.io","cephblockpool.ceph.rook.io","cephfilesystem.ceph.rook.io","cephobjectstore.ceph.rook.io","objectbucketclaim.objectbucket.io","volume.longhorn.io","tenant.minio.min.io","perconaservermysql.ps.percona.com","scyllacluster.scylla.scylladb.com","tidbcluster.pingcap.com","datavolume.cdi.kubevirt.io","virtualmachine.kubevirt.io","database.k8s.mariadb.com","vhost.rabbitmq.com","queue.rabbitmq.com","stream.jetstream.nats.io","keyvalue.jetstream.nats.io","objectstore.jetstream.nats.io","cephobjectzone.ceph.rook.io","cephfilesystemsubvolumegroup.ceph.rook.io","cluster.cluster.x-k8s.io","terraform.infra.contrib.fluxcd.io","compositeresourcedefinition.apiextensions.crossplane.io","sqlinstance.sql.cnrm.cloud.google.com","sqldatabase.sql.cnrm.cloud.google.com","storagebucket.storage.cnrm.cloud.google.com","flexibleserver.dbforpostgresql.azure.com","instance.rds.aws.upbound.io","cluster.rds.aws.upbound.io","bucket.s3.aws.upbound.io","table.dynamodb.aws.upbound.io","databaseinstance.sql.gcp.upbound.io","bucket.storage.gcp.upbound.io","flexibleserver.dbforpostgresql.azure.upbound.io","flexibleserver.dbformysql.azure.upbound.io","account.storage.azure.upbound.io","instance.rds.aws.m.upbound.io","cluster.rds.aws.m.upbound.io","bucket.s3.aws.m.upbound.io","table.dynamodb.aws.m.upbound.io","databaseinstance.sql.gcp.m.upbound.io","bucket.storage.gcp.m.upbound.io","flexibleserver.dbforpostgresql.azure.m.upbound.io","flexibleserver.dbformysql.azure.m.upbound.io","account.storage.azure.m.upbound.io","dbinstance.rds.services.k8s.aws","dbcluster.rds.services.k8s.aws","bucket.s3.services.k8s.aws","table.dynamodb.services.k8s.aws"])))) ?
            (request.operation == 'DELETE' && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && (request.kind.group in ['kustomize.toolkit.fluxcd.io', 'source.toolkit.fluxcd.io']
                && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].orValue('') == oldObject.metadata.name
                && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/namespace'].orValue('') == request.namespace
                && (request.kind.kind == 'Kustomization' || request.name == request.namespace)
              || [oldObject.metadata.name].exists(name, [(request.kind.group + '/' + request.kind.kind)].exists(kind, ["flux-system"].exists(flux,
                kind == '/Namespace' && name == flux
                || kind == 'apiextensions.k8s.io/CustomResourceDefinition' && name.matches('^[^.]+[.](source|kustomize|helm)[.]toolkit[.]fluxcd[.]io$')
                || kind.startsWith('rbac.authorization.k8s.io/Cluster') && name in ['crd-controller-' + flux, 'cluster-reconciler-' + flux]
                || oldObject.metadata.?namespace.orValue('') == flux && (
                  kind in ['apps/Deployment', '/ServiceAccount', '/Service'] && name in ['source-controller', 'kustomize-controller', 'helm-controller']
                  || kind == '/ResourceQuota' && name == 'critical-pods-' + flux
                  || kind == 'networking.k8s.io/NetworkPolicy' && name == 'allow-egress'
                  || kind == 'fluxcd.controlplane.io/FluxInstance')))))
            && !(false
              || request.userInfo.username.matches("^system:serviceaccount:flux-system:flux-operator$"))) :
          (request.operation == 'DELETE' ?
            (((request.kind.group + '/' + request.kind.kind) in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition'])
            || ((request.kind.group + '/' + request.kind.kind) in ['helm.toolkit.fluxcd.io/HelmRelease', 'kustomize.toolkit.fluxcd.io/Kustomization']) && (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
            || (oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue()
            ? oldObject.metadata.labels['helmfence.dev/protect'].lowerAscii() != 'false' : request.kind.kind == 'HelmRelease'
              && (!oldObject.?status.?inventory.hasValue() || [oldObject.status.inventory.?entries.orValue([])].exists(entries,
                size(entries) > 1000 || entries.exists(e,
                  e.id.substring(e.id.lastIndexOf('_') + 1).lowerAscii() in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster","postgrescluster","postgresql","mariadb","innodbcluster","perconaxtradbcluster","perconaservermongodb","mongodbcommunity","redisfailover","elasticsearch","clickhouseinstallation","kafka","rabbitmqcluster","database","kafkanodepool","kafkatopic","vmsingle","vmcluster","vlsingle","vlcluster","cephcluster","cephblockpool","cephfilesystem","cephobjectstore","objectbucketclaim","volume","tenant","perconaservermysql","scyllacluster","tidbcluster","datavolume","virtualmachine","vhost","queue","stream","keyvalue","objectstore","cephobjectzone","cephfilesystemsubvolumegroup","terraform","compositeresourcedefinition","sqlinstance","sqldatabase","storagebucket","flexibleserver","instance","bucket","table","databaseinstance","account","dbinstance","dbcluster"]
                  && ["_persistentvolumeclaim","_persistentvolume","_statefulset","_namespace","_customresourcedefinition","_postgresql.cnpg.io_cluster","_postgres-operator.crunchydata.com_postgrescluster","_acid.zalan.do_postgresql","_k8s.mariadb.com_mariadb","_mysql.oracle.com_innodbcluster","_pxc.percona.com_perconaxtradbcluster","_psmdb.percona.com_perconaservermongodb","_mongodbcommunity.mongodb.com_mongodbcommunity","_databases.spotahome.com_redisfailover","_elasticsearch.k8s.elastic.co_elasticsearch","_clickhouse.altinity.com_clickhouseinstallation","_kafka.strimzi.io_kafka","_rabbitmq.com_rabbitmqcluster","_postgresql.cnpg.io_database","_kafka.strimzi.io_kafkanodepool","_kafka.strimzi.io_kafkatopic","_operator.victoriametrics.com_vmsingle","_operator.victoriametrics.com_vmcluster","_operator.victoriametrics.com_vlsingle","_operator.victoriametrics.com_vlcluster","_ceph.rook.io_cephcluster","_ceph.rook.io_cephblockpool","_ceph.rook.io_cephfilesystem","_ceph.rook.io_cephobjectstore","_objectbucket.io_objectbucketclaim","_longhorn.io_volume","_minio.min.io_tenant","_ps.percona.com_perconaservermysql","_scylla.scylladb.com_scyllacluster","_pingcap.com_tidbcluster","_cdi.kubevirt.io_datavolume","_kubevirt.io_virtualmachine","_k8s.mariadb.com_database","_rabbitmq.com_vhost","_rabbitmq.com_queue","_jetstream.nats.io_stream","_jetstream.nats.io_keyvalue","_jetstream.nats.io_objectstore","_ceph.rook.io_cephobjectzone","_ceph.rook.io_cephfilesystemsubvolumegroup","_cluster.x-k8s.io_cluster","_infra.contrib.fluxcd.io_terraform","_apiextensions.crossplane.io_compositeresourcedefinition","_sql.cnrm.cloud.google.com_sqlinstance","_sql.cnrm.cloud.google.com_sqldatabase","_storage.cnrm.cloud.google.com_storagebucket","_dbforpostgresql.azure.com_flexibleserver","_rds.aws.upbound.io_instance","_rds.aws.upbound.io_cluster","_s3.aws.upbound.io_bucket","_dynamodb.aws.upbound.io_table","_sql.gcp.upbound.io_databaseinstance","_storage.gcp.upbound.io_bucket","_dbforpostgresql.azure.upbound.io_flexibleserver","_dbformysql.azure.upbound.io_flexibleserver","_storage.azure.upbound.io_account","_rds.aws.m.upbound.io_instance","_rds.aws.m.upbound.io_cluster","_s3.aws.m.upbound.io_bucket","_dynamodb.aws.m.upbound.io_table","_sql.gcp.m.upbound.io_databaseinstance","_storage.gcp.m.upbound.io_bucket","_dbforpostgresql.azure.m.upbound.io_flexibleserver","_dbformysql.azure.m.upbound.io_flexibleserver","_storage.azure.m.upbound.io_account","_rds.services.k8s.aws_dbinstance","_rds.services.k8s.aws_dbcluster","_s3.services.k8s.aws_bucket","_dynamodb.services.k8s.aws_table"].exists(suffix, e.id.lowerAscii().endsWith(suffix))))))
            || (!oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue() && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
              && (((request.kind.group + '/' + request.kind.kind) in ['/PersistentVolumeClaim', '/PersistentVolume']) && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller")
                  || (oldObject.metadata.?annotations[?'helmfence.dev/restored-from'].hasValue()
              && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].hasValue()))
                || (request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
              && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
                entry in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster.postgresql.cnpg.io","postgrescluster.postgres-operator.crunchydata.com","postgresql.acid.zalan.do","mariadb.k8s.mariadb.com","innodbcluster.mysql.oracle.com","perconaxtradbcluster.pxc.percona.com","perconaservermongodb.psmdb.percona.com","mongodbcommunity.mongodbcommunity.mongodb.com","redisfailover.databases.spotahome.com","elasticsearch.elasticsearch.k8s.elastic.co","clickhouseinstallation.clickhouse.altinity.com","kafka.kafka.strimzi.io","rabbitmqcluster.rabbitmq.com","database.postgresql.cnpg.io","kafkanodepool.kafka.strimzi.io","kafkatopic.kafka.strimzi.io","vmsingle.operator.victoriametrics.com","vmcluster.operator.victoriametrics.com","vlsingle.operator.victoriametrics.com","vlcluster.operator.victoriametrics.com","cephcluster.ceph.rook.io","cephblockpool.ceph.rook.io","cephfilesystem.ceph.rook.io","cephobjectstore.ceph.rook.io","objectbucketclaim.objectbucket.io","volume.longhorn.io","tenant.minio.min.io","perconaservermysql.ps.percona.com","scyllacluster.scylla.scylladb.com","tidbcluster.pingcap.com","datavolume.cdi.kubevirt.io","virtualmachine.kubevirt.io","database.k8s.mariadb.com","vhost.rabbitmq.com","queue.rabbitmq.com","stream.jetstream.nats.io","keyvalue.jetstream.nats.io","objectstore.jetstream.nats.io","cephobjectzone.ceph.rook.io","cephfilesystemsubvolumegroup.ceph.rook.io","cluster.cluster.x-k8s.io","terraform.infra.contrib.fluxcd.io","compositeresourcedefinition.apiextensions.crossplane.io","sqlinstance.sql.cnrm.cloud.google.com","sqldatabase.sql.cnrm.cloud.google.com","storagebucket.storage.cnrm.cloud.google.com","flexibleserver.dbforpostgresql.azure.com","instance.rds.aws.upbound.io","cluster.rds.aws.upbound.io","bucket.s3.aws.upbound.io","table.dynamodb.aws.upbound.io","databaseinstance.sql.gcp.upbound.io","bucket.storage.gcp.upbound.io","flexibleserver.dbforpostgresql.azure.upbound.io","flexibleserver.dbformysql.azure.upbound.io","account.storage.azure.upbound.io","instance.rds.aws.m.upbound.io","cluster.rds.aws.m.upbound.io","bucket.s3.aws.m.upbound.io","table.dynamodb.aws.m.upbound.io","databaseinstance.sql.gcp.m.upbound.io","bucket.storage.gcp.m.upbound.io","flexibleserver.dbforpostgresql.azure.m.upbound.io","flexibleserver.dbformysql.azure.m.upbound.io","account.storage.azure.m.upbound.io","dbinstance.rds.services.k8s.aws","dbcluster.rds.services.k8s.aws","bucket.s3.services.k8s.aws","table.dynamodb.services.k8s.aws"])))
                  && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller") || oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "helm-controller"))))
            || (request.kind.kind == 'PersistentVolumeClaim' && !oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue()
              && !oldObject.metadata.?annotations[?'helm.sh/hook'].hasValue()
              && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "helm-controller") || (oldObject.metadata.?annotations[?'helmfence.dev/restored-from'].hasValue()
              && oldObject.metadata.?labels[?'helm.toolkit.fluxcd.io/name'].hasValue()))
              && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2])))))) :
          object.metadata.?labels[?'helmfence.dev/protect'] != oldObject.metadata.?labels[?'helmfence.dev/protect']
          || request.kind.kind == 'Kustomization'
            && object.metadata.?annotations[?'helmfence.dev/allow-delete'] != oldObject.metadata.?annotations[?'helmfence.dev/allow-delete']
          || request.kind.kind == 'PersistentVolume' &&
            (request.userInfo.username != 'system:serviceaccount:helmfence-system:helmfence'
            && (object.metadata.?labels[?'helmfence.dev/kept'] != oldObject.metadata.?labels[?'helmfence.dev/kept']
              || ['helmfence.dev/keep-until', 'helmfence.dev/restore'].exists(key,
                object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])))
          || ((request.kind.group + '/' + request.kind.kind) in ['helm.toolkit.fluxcd.io/HelmRelease', 'kustomize.toolkit.fluxcd.io/Kustomization']) && (!(object.?spec.?suspend.orValue(false) == true) ? [] :
              object.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).filter(e, e.manager.startsWith('helmfence-hold/')).map(e,
                e.manager + '=' + object.metadata.?annotations[?e.manager.replace('helmfence-hold/', 'hold.helmfence.dev/', 1)].orValue('')))
            != (!(oldObject.?spec.?suspend.orValue(false) == true) ? [] :
              oldObject.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).filter(e, e.manager.startsWith('helmfence-hold/')).map(e,
                e.manager + '=' + oldObject.metadata.?annotations[?e.manager.replace('helmfence-hold/', 'hold.helmfence.dev/', 1)].orValue('')))
          || request.kind.kind == 'Kustomization' &&
            ((request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '') && (
              (("finalizers.fluxcd.io" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
              && !("finalizers.fluxcd.io" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
                  || has(oldObject.metadata.deletionTimestamp) && size((object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)) == 0)
                && !(request.?options.?fieldManager.orValue('') == 'gotk-kustomize-controller'
                  && !(oldObject.?spec.?suspend.orValue(false) == true) && !has(oldObject.spec.serviceAccountName))
              || ((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true))
              || has(oldObject.metadata.deletionTimestamp) && (!(oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true))
              || (oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true)
                && size([object.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).map(e, e.manager)].map(others,
              oldObject.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).filter(e, !(e.manager in others)))[0]) > 0))
          || request.kind.kind == 'HelmRelease' &&
            ((request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '') && (
              ("helmfence.dev/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
              && !("helmfence.dev/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
              || ("flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
              && !("flux-plunger.cozystack.io/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
              || (("finalizers.fluxcd.io" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
              && !("finalizers.fluxcd.io" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
                  || has(oldObject.metadata.deletionTimestamp) && size((object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)) == 0)
                && !(has(oldObject.metadata.deletionTimestamp)
                  && !(oldObject.?spec.?suspend.orValue(false) == true)
                  && ('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
                  && request.userInfo.username in ["system:serviceaccount:flux-system:helm-controller"]
                  && ((size(oldObject.?status.?history.orValue([])) > 0)
                      && !has(oldObject.spec.kubeConfig) && !has(oldObject.spec.serviceAccountName)
                      && oldObject.metadata.generation - 1 <= oldObject.status.?observedGeneration.orValue(oldObject.metadata.generation)
                    || oldObject.status.?conditions.orValue([]).exists(c,
                      c.type == 'Released' && c.reason == 'UninstallSucceeded' && c.?observedGeneration.orValue(-1) == oldObject.metadata.generation)))
              || ((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true)) && (has(oldObject.metadata.deletionTimestamp)
                || !('finalizers.fluxcd.io' in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers))
                || !((size(oldObject.?status.?history.orValue([])) > 0) && oldObject.status.history.all(installed,
                  object.spec.?storageNamespace.orValue(request.namespace) == oldObject.status.storageNamespace
                  && object.spec.?targetNamespace.orValue(request.namespace) == installed.namespace
                  && object.spec.?releaseName.orValue(object.spec.?targetNamespace.optMap(n, n + '-').orValue('') + request.name) == installed.name
                  && [object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                  && (object.spec.?chart.?spec.?url.orValue('').endsWith('/' + installed.chartName)
                    || object.spec.?chart.?spec.?sourceRef.?kind.orValue('') == 'HelmRepository'
                      && object.spec.chart.spec.?chart.orValue('') == installed.chartName)))
                || [oldObject.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].exists(shares,
                  size(shares) > 1 || shares.exists(e, e.manager.startsWith('helmfence-hold/'))))
              || has(oldObject.metadata.deletionTimestamp) && (!(oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true))
              || (oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true)
                && size([object.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).map(e, e.manager)].map(others,
              oldObject.metadata.?managedFields.orValue([]).filter(e,
              has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).filter(e, !(e.manager in others)))[0]) > 0
              || (['releaseName', 'targetNamespace', 'storageNamespace'].exists(field,
              object.?spec[?field].orValue('') != oldObject.?spec[?field].orValue(''))
              || object.?spec.?chartRef != oldObject.?spec.?chartRef
              || ([object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                ? ['url', 'chart', 'sourceRef'].exists(field, object.?spec.?chart.?spec[?field] != oldObject.?spec.?chart.?spec[?field])
                : object.?spec.?chart != oldObject.?spec.?chart)))))
          && !((!has(oldObject.metadata.deletionTimestamp) && (false
            // protected-deleted
            || (request.operation == 'DELETE'
              && (request.kind.kind != 'HelmRelease'
                || (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '') || ('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)))
              && !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager']))
            // target-changed
            || request.kind.kind in ["HelmRelease"] && request.operation == 'UPDATE' && (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
              && ((['releaseName', 'targetNamespace', 'storageNamespace'].exists(field,
                object.?spec[?field].orValue('') != oldObject.?spec[?field].orValue(''))
                || object.?spec.?chartRef != oldObject.?spec.?chartRef
                || ([object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                  ? ['url', 'chart', 'sourceRef'].exists(field, object.?spec.?chart.?spec[?field] != oldObject.?spec.?chart.?spec[?field])
                  : object.?spec.?chart != oldObject.?spec.?chart)))
              && !((size(oldObject.?status.?history.orValue([])) > 0) && oldObject.status.history.all(installed,
                object.spec.?storageNamespace.orValue(request.namespace) == oldObject.status.storageNamespace
                && object.spec.?targetNamespace.orValue(request.namespace) == installed.namespace
                && object.spec.?releaseName.orValue(object.spec.?targetNamespace.optMap(n, n + '-').orValue('') + request.name) == installed.name
                && [object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                && (object.spec.?chart.?spec.?url.orValue('').endsWith('/' + installed.chartName)
                  || object.spec.?chart.?spec.?sourceRef.?kind.orValue('') == 'HelmRepository'
                    && object.spec.chart.spec.?chart.orValue('') == installed.chartName)))
              && object.metadata.?labels[?'helmfence.dev/protect'].orValue('').lowerAscii() != 'false')
          && (oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue()
          ? oldObject.metadata.labels['helmfence.dev/protect'].lowerAscii() != 'false' : request.kind.kind == 'HelmRelease'
            && (!oldObject.?status.?inventory.hasValue() || [oldObject.status.inventory.?entries.orValue([])].exists(entries,
              size(entries) > 1000 || entries.exists(e,
                e.id.substring(e.id.lastIndexOf('_') + 1).lowerAscii() in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster","postgrescluster","postgresql","mariadb","innodbcluster","perconaxtradbcluster","perconaservermongodb","mongodbcommunity","redisfailover","elasticsearch","clickhouseinstallation","kafka","rabbitmqcluster","database","kafkanodepool","kafkatopic","vmsingle","vmcluster","vlsingle","vlcluster","cephcluster","cephblockpool","cephfilesystem","cephobjectstore","objectbucketclaim","volume","tenant","perconaservermysql","scyllacluster","tidbcluster","datavolume","virtualmachine","vhost","queue","stream","keyvalue","objectstore","cephobjectzone","cephfilesystemsubvolumegroup","terraform","compositeresourcedefinition","sqlinstance","sqldatabase","storagebucket","flexibleserver","instance","bucket","table","databaseinstance","account","dbinstance","dbcluster"]
                && ["_persistentvolumeclaim","_persistentvolume","_statefulset","_namespace","_customresourcedefinition","_postgresql.cnpg.io_cluster","_postgres-operator.crunchydata.com_postgrescluster","_acid.zalan.do_postgresql","_k8s.mariadb.com_mariadb","_mysql.oracle.com_innodbcluster","_pxc.percona.com_perconaxtradbcluster","_psmdb.percona.com_perconaservermongodb","_mongodbcommunity.mongodb.com_mongodbcommunity","_databases.spotahome.com_redisfailover","_elasticsearch.k8s.elastic.co_elasticsearch","_clickhouse.altinity.com_clickhouseinstallation","_kafka.strimzi.io_kafka","_rabbitmq.com_rabbitmqcluster","_postgresql.cnpg.io_database","_kafka.strimzi.io_kafkanodepool","_kafka.strimzi.io_kafkatopic","_operator.victoriametrics.com_vmsingle","_operator.victoriametrics.com_vmcluster","_operator.victoriametrics.com_vlsingle","_operator.victoriametrics.com_vlcluster","_ceph.rook.io_cephcluster","_ceph.rook.io_cephblockpool","_ceph.rook.io_cephfilesystem","_ceph.rook.io_cephobjectstore","_objectbucket.io_objectbucketclaim","_longhorn.io_volume","_minio.min.io_tenant","_ps.percona.com_perconaservermysql","_scylla.scylladb.com_scyllacluster","_pingcap.com_tidbcluster","_cdi.kubevirt.io_datavolume","_kubevirt.io_virtualmachine","_k8s.mariadb.com_database","_rabbitmq.com_vhost","_rabbitmq.com_queue","_jetstream.nats.io_stream","_jetstream.nats.io_keyvalue","_jetstream.nats.io_objectstore","_ceph.rook.io_cephobjectzone","_ceph.rook.io_cephfilesystemsubvolumegroup","_cluster.x-k8s.io_cluster","_infra.contrib.fluxcd.io_terraform","_apiextensions.crossplane.io_compositeresourcedefinition","_sql.cnrm.cloud.google.com_sqlinstance","_sql.cnrm.cloud.google.com_sqldatabase","_storage.cnrm.cloud.google.com_storagebucket","_dbforpostgresql.azure.com_flexibleserver","_rds.aws.upbound.io_instance","_rds.aws.upbound.io_cluster","_s3.aws.upbound.io_bucket","_dynamodb.aws.upbound.io_table","_sql.gcp.upbound.io_databaseinstance","_storage.gcp.upbound.io_bucket","_dbforpostgresql.azure.upbound.io_flexibleserver","_dbformysql.azure.upbound.io_flexibleserver","_storage.azure.upbound.io_account","_rds.aws.m.upbound.io_instance","_rds.aws.m.upbound.io_cluster","_s3.aws.m.upbound.io_bucket","_dynamodb.aws.m.upbound.io_table","_sql.gcp.m.upbound.io_databaseinstance","_storage.gcp.m.upbound.io_bucket","_dbforpostgresql.azure.m.upbound.io_flexibleserver","_dbformysql.azure.m.upbound.io_flexibleserver","_storage.azure.m.upbound.io_account","_rds.services.k8s.aws_dbinstance","_rds.services.k8s.aws_dbcluster","_s3.services.k8s.aws_bucket","_dynamodb.services.k8s.aws_table"].exists(suffix, e.id.lowerAscii().endsWith(suffix))))))
          && !(false))
          || request.operation == 'DELETE' && (!has(oldObject.metadata.deletionTimestamp) && (false
            || ((request.kind.group + '/' + request.kind.kind) in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition']) && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
            && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
            && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
              oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            || (!oldObject.metadata.?labels[?'helmfence.dev/protect'].hasValue() && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
            && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
            && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
              oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && (((request.kind.group + '/' + request.kind.kind) in ['/PersistentVolumeClaim', '/PersistentVolume']) && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller")
                || (oldObject.metadata.?annotations[?'helmfence.dev/restored-from'].hasValue()
            && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].hasValue()))
              || (request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
            && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
              entry in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster.postgresql.cnpg.io","postgrescluster.postgres-operator.crunchydata.com","postgresql.acid.zalan.do","mariadb.k8s.mariadb.com","innodbcluster.mysql.oracle.com","perconaxtradbcluster.pxc.percona.com","perconaservermongodb.psmdb.percona.com","mongodbcommunity.mongodbcommunity.mongodb.com","redisfailover.databases.spotahome.com","elasticsearch.elasticsearch.k8s.elastic.co","clickhouseinstallation.clickhouse.altinity.com","kafka.kafka.strimzi.io","rabbitmqcluster.rabbitmq.com","database.postgresql.cnpg.io","kafkanodepool.kafka.strimzi.io","kafkatopic.kafka.strimzi.io","vmsingle.operator.victoriametrics.com","vmcluster.operator.victoriametrics.com","vlsingle.operator.victoriametrics.com","vlcluster.operator.victoriametrics.com","cephcluster.ceph.rook.io","cephblockpool.ceph.rook.io","cephfilesystem.ceph.rook.io","cephobjectstore.ceph.rook.io","objectbucketclaim.objectbucket.io","volume.longhorn.io","tenant.minio.min.io","perconaservermysql.ps.percona.com","scyllacluster.scylla.scylladb.com","tidbcluster.pingcap.com","datavolume.cdi.kubevirt.io","virtualmachine.kubevirt.io","database.k8s.mariadb.com","vhost.rabbitmq.com","queue.rabbitmq.com","stream.jetstream.nats.io","keyvalue.jetstream.nats.io","objectstore.jetstream.nats.io","cephobjectzone.ceph.rook.io","cephfilesystemsubvolumegroup.ceph.rook.io","cluster.cluster.x-k8s.io","terraform.infra.contrib.fluxcd.io","compositeresourcedefinition.apiextensions.crossplane.io","sqlinstance.sql.cnrm.cloud.google.com","sqldatabase.sql.cnrm.cloud.google.com","storagebucket.storage.cnrm.cloud.google.com","flexibleserver.dbforpostgresql.azure.com","instance.rds.aws.upbound.io","cluster.rds.aws.upbound.io","bucket.s3.aws.upbound.io","table.dynamodb.aws.upbound.io","databaseinstance.sql.gcp.upbound.io","bucket.storage.gcp.upbound.io","flexibleserver.dbforpostgresql.azure.upbound.io","flexibleserver.dbformysql.azure.upbound.io","account.storage.azure.upbound.io","instance.rds.aws.m.upbound.io","cluster.rds.aws.m.upbound.io","bucket.s3.aws.m.upbound.io","table.dynamodb.aws.m.upbound.io","databaseinstance.sql.gcp.m.upbound.io","bucket.storage.gcp.m.upbound.io","flexibleserver.dbforpostgresql.azure.m.upbound.io","flexibleserver.dbformysql.azure.m.upbound.io","account.storage.azure.m.upbound.io","dbinstance.rds.services.k8s.aws","dbcluster.rds.services.k8s.aws","bucket.s3.services.k8s.aws","table.dynamodb.services.k8s.aws"])))
                && (oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "kustomize-controller") || oldObject.metadata.?managedFields.orValue([]).exists(e, e.?manager.orValue('') == "helm-controller")))))
          && !(false))
          || request.kind.kind == 'HelmRelease' && request.operation == 'UPDATE' && ((has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.deletionTimestamp)
            && !(oldObject.?spec.?suspend.orValue(false) == true)
            && !('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
            && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation)
            || "flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
          && (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
          && (false
            // fence-removed
            || (has(oldObject.metadata.deletionTimestamp)
              ? (("helmfence.dev/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("helmfence.dev/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
                  || ("flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("flux-plunger.cozystack.io/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers))))
                && !(has(oldObject.metadata.deletionTimestamp)
                && !(oldObject.?spec.?suspend.orValue(false) == true)
                && !('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
                && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation)
                && ((object.?spec.?suspend.orValue(false) == true) || !('finalizers.fluxcd.io' in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
              : (object.?spec.?suspend.orValue(false) == true) && (false
                  || ("flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("flux-plunger.cozystack.io/uninstall-fence" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers)))
                    && object.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e, e.operation == 'Apply' && e.manager == "flux-plunger")))
            // flux-finalizer-removed
            || (("finalizers.fluxcd.io" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                && !("finalizers.fluxcd.io" in (object.metadata.?finalizers.orValue(null) == null ? [] : object.metadata.finalizers))) && !(object.?spec.?suspend.orValue(false) == true))
            // suspended-during-uninstall
            || ((!(oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true)) && has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.deletionTimestamp)
                && !(oldObject.?spec.?suspend.orValue(false) == true)
                && !('finalizers.fluxcd.io' in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers))
                && oldObject.?status.?observedGeneration.orValue(-1) == oldObject.metadata.generation))
            // suspension-shared
            || (((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true)) && [oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].map(shares, size(shares.filter(a, !shares.exists(b,
                b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0] > 1)
            // holders-erased
            || ((oldObject.?spec.?suspend.orValue(false) == true) && (object.?spec.?suspend.orValue(false) == true)
              && [object.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).map(e, e.manager)].map(others,
                oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).filter(e, !(e.manager in others)))[0].exists(e, e.manager != request.?options.?fieldManager.orValue(''))
              && [object.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].map(shares, size(shares.filter(a, !shares.exists(b,
                b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0] < [oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].map(shares, size(shares.filter(a, !shares.exists(b,
                b.manager == a.manager && b.operation + b.apiVersion < a.operation + a.apiVersion))))[0])
            // resumed-into-uninstall
            || (((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true)) && has(oldObject.metadata.deletionTimestamp)
              && ![oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())].exists(shares,
                size(shares) > 0 && shares.all(e, e.manager == shares[0].manager) && (
                  oldObject.metadata.?annotations[?'helmfence.dev/suspended-by'].orValue('') == request.userInfo.username
                    && oldObject.metadata.?annotations[?'helmfence.dev/suspended-as'].orValue('') == shares[0].manager
                  || "flux-plunger.cozystack.io/uninstall-fence" in (oldObject.metadata.?finalizers.orValue(null) == null ? [] : oldObject.metadata.finalizers)
                    && shares.exists(e, e.operation == 'Apply' && e.manager == "flux-plunger"))))
            // hold-lifted
            || (((oldObject.?spec.?suspend.orValue(false) == true) && !(object.?spec.?suspend.orValue(false) == true))
              && oldObject.metadata.?managedFields.orValue([]).filter(e,
                has(e.manager) && !has(e.subresource) && e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue()).exists(e,
                e.manager.startsWith('helmfence-hold/') && e.manager != request.?options.?fieldManager.orValue(''))))
          && !(request.userInfo.username in ["system:serviceaccount:flux-system:helm-controller","system:serviceaccount:cozy-fluxcd:flux-plunger"])
          && !(false
            || request.userInfo.username.matches("^system:serviceaccount:flux-system:flux-operator$"))
          && !authorizer.group('helm.toolkit.fluxcd.io').resource('helmreleases')
            .namespace(request.namespace).name(request.name).check('override').allowed()))
      - name: removes-neither-flux-nor-helmfence
        expression: |
          !((false
            || (request.operation == 'DELETE' && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && (request.kind.group in ['kustomize.toolkit.fluxcd.io', 'source.toolkit.fluxcd.io']
                && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].orValue('') == oldObject.metadata.name
                && oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/namespace'].orValue('') == request.namespace
                && (request.kind.kind == 'Kustomization' || request.name == request.namespace)
              || [oldObject.metadata.name].exists(name, [(request.kind.group + '/' + request.kind.kind)].exists(kind, ["flux-system"].exists(flux,
                kind == '/Namespace' && name == flux
                || kind == 'apiextensions.k8s.io/CustomResourceDefinition' && name.matches('^[^.]+[.](source|kustomize|helm)[.]toolkit[.]fluxcd[.]io$')
                || kind.startsWith('rbac.authorization.k8s.io/Cluster') && name in ['crd-controller-' + flux, 'cluster-reconciler-' + flux]
                || oldObject.metadata.?namespace.orValue('') == flux && (
                  kind in ['apps/Deployment', '/ServiceAccount', '/Service'] && name in ['source-controller', 'kustomize-controller', 'helm-controller']
                  || kind == '/ResourceQuota' && name == 'critical-pods-' + flux
                  || kind == 'networking.k8s.io/NetworkPolicy' && name == 'allow-egress'
                  || kind == 'fluxcd.controlplane.io/FluxInstance')))))
            && !(false
              || request.userInfo.username.matches("^system:serviceaccount:flux-system:flux-operator$")))
            || (request.kind.kind == 'HelmRelease' && request.operation != 'CREATE' && ([request.userInfo.username.split(':')].exists(user, size(user) == 4 && user[0] == 'system' && user[1] == 'serviceaccount'
              && !(user[2] == 'kube-system' && user[3] in ['namespace-controller', 'generic-garbage-collector', 'persistent-volume-binder'])
              && (user[2] in ["flux-system"] || ['kustomize', 'helm'].exists(controller,
                oldObject.metadata.?labels[?(controller + '.toolkit.fluxcd.io/namespace')].orValue('') == user[2]))))
            && !oldObject.?spec.?kubeConfig.hasValue()
            && (request.operation == 'DELETE' || (request.kind.kind == 'Kustomization' ? oldObject.?status.?inventory.hasValue() : oldObject.?status.?storageNamespace.orValue('') != '')
              && (['releaseName', 'targetNamespace', 'storageNamespace'].exists(field,
                object.?spec[?field].orValue('') != oldObject.?spec[?field].orValue(''))
                || object.?spec.?chartRef != oldObject.?spec.?chartRef
                || ([object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                  ? ['url', 'chart', 'sourceRef'].exists(field, object.?spec.?chart.?spec[?field] != oldObject.?spec.?chart.?spec[?field])
                  : object.?spec.?chart != oldObject.?spec.?chart))
              && !((size(oldObject.?status.?history.orValue([])) > 0) && oldObject.status.history.all(installed,
                object.spec.?storageNamespace.orValue(request.namespace) == oldObject.status.storageNamespace
                && object.spec.?targetNamespace.orValue(request.namespace) == installed.namespace
                && object.spec.?releaseName.orValue(object.spec.?targetNamespace.optMap(n, n + '-').orValue('') + request.name) == installed.name
                && [object, oldObject].all(it, it.?spec.?chart.?kind.orValue('') in ['', 'HelmChart', 'OCIRepository'])
                && (object.spec.?chart.?spec.?url.orValue('').endsWith('/' + installed.chartName)
                  || object.spec.?chart.?spec.?sourceRef.?kind.orValue('') == 'HelmRepository'
                    && object.spec.chart.spec.?chart.orValue('') == installed.chartName))))
            && (oldObject.?status.?history.orValue([]).exists(installed, installed.chartName == 'helmfence')
              || [oldObject.?status.?inventory.?entries.orValue([])].exists(entries, size(entries) <= 1000
                && entries.exists(e, e.id == '_helmfence_admissionregistration.k8s.io_ValidatingWebhookConfiguration')))))
          && !has(oldObject.metadata.deletionTimestamp) && !(false))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-claim-writes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        scope: "*"
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        operations: [UPDATE]
  matchConditions:
    - name: by-helmfence
      expression: request.userInfo.username in ['system:serviceaccount:helmfence-system:helmfence', 'system:serviceaccount:helmfence-system:helmfence-removal']
  variables:
    - name: before
      expression: dyn(oldObject).metadata
    - name: after
      expression: dyn(object).metadata
  validations:
    - expression: |
        dyn(object).spec == dyn(oldObject).spec
        && ['labels', 'ownerReferences'].all(field, variables.after[?field] == variables.before[?field])
        && variables.after.?finalizers.orValue([]).all(it, it in variables.before.?finalizers.orValue([]))
        && variables.before.?finalizers.orValue([]).all(it, it == 'helmfence.dev/restore' || it in variables.after.?finalizers.orValue([]))
        && variables.after.?annotations.orValue({}).all(key, variables.after.annotations[?key] == variables.before.?annotations[?key])
        && variables.before.?annotations.orValue({}).all(key, key == 'helmfence.dev/restore-since' || variables.after.?annotations[?key].hasValue())
      reason: Forbidden
      message: helmfence may only take a restore's finalizer and annotation off a claim.
---
# Enforces the label helmfence.dev/protect on the kinds that the server does not get, so that no Secret reaches it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-protect-label
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - {key: helmfence.dev/protect, operator: Exists}
        # commonMetadata must not block helmfence's own removal, or the emergency way out.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [helmfence]}
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [DELETE]
        scope: "*"
  matchConditions:
    - name: not-for-the-server
      expression: |
        !(((request.kind.group + '/' + request.kind.kind) in ['helm.toolkit.fluxcd.io/HelmRelease', 'kustomize.toolkit.fluxcd.io/Kustomization']) || ((request.kind.group + '/' + request.kind.kind) in ['/Namespace', 'apiextensions.k8s.io/CustomResourceDefinition'])
          || ((request.kind.group + '/' + request.kind.kind) in ['/PersistentVolumeClaim', '/PersistentVolume']) || (request.kind.group.contains('.') && !(request.kind.kind in ['Namespace', 'StatefulSet', 'CustomResourceDefinition'])
          && [request.kind.kind.lowerAscii()].exists(kind, [kind, kind + '.' + request.kind.group, '*.' + request.kind.group].exists(entry,
            entry in ["persistentvolumeclaim","persistentvolume","statefulset","namespace","customresourcedefinition","cluster.postgresql.cnpg.io","postgrescluster.postgres-operator.crunchydata.com","postgresql.acid.zalan.do","mariadb.k8s.mariadb.com","innodbcluster.mysql.oracle.com","perconaxtradbcluster.pxc.percona.com","perconaservermongodb.psmdb.percona.com","mongodbcommunity.mongodbcommunity.mongodb.com","redisfailover.databases.spotahome.com","elasticsearch.elasticsearch.k8s.elastic.co","clickhouseinstallation.clickhouse.altinity.com","kafka.kafka.strimzi.io","rabbitmqcluster.rabbitmq.com","database.postgresql.cnpg.io","kafkanodepool.kafka.strimzi.io","kafkatopic.kafka.strimzi.io","vmsingle.operator.victoriametrics.com","vmcluster.operator.victoriametrics.com","vlsingle.operator.victoriametrics.com","vlcluster.operator.victoriametrics.com","cephcluster.ceph.rook.io","cephblockpool.ceph.rook.io","cephfilesystem.ceph.rook.io","cephobjectstore.ceph.rook.io","objectbucketclaim.objectbucket.io","volume.longhorn.io","tenant.minio.min.io","perconaservermysql.ps.percona.com","scyllacluster.scylla.scylladb.com","tidbcluster.pingcap.com","datavolume.cdi.kubevirt.io","virtualmachine.kubevirt.io","database.k8s.mariadb.com","vhost.rabbitmq.com","queue.rabbitmq.com","stream.jetstream.nats.io","keyvalue.jetstream.nats.io","objectstore.jetstream.nats.io","cephobjectzone.ceph.rook.io","cephfilesystemsubvolumegroup.ceph.rook.io","cluster.cluster.x-k8s.io","terraform.infra.contrib.fluxcd.io","compositeresourcedefinition.apiextensions.crossplane.io","sqlinstance.sql.cnrm.cloud.google.com","sqldatabase.sql.cnrm.cloud.google.com","storagebucket.storage.cnrm.cloud.google.com","flexibleserver.dbforpostgresql.azure.com","instance.rds.aws.upbound.io","cluster.rds.aws.upbound.io","bucket.s3.aws.upbound.io","table.dynamodb.aws.upbound.io","databaseinstance.sql.gcp.upbound.io","bucket.storage.gcp.upbound.io","flexibleserver.dbforpostgresql.azure.upbound.io","flexibleserver.dbformysql.azure.upbound.io","account.storage.azure.upbound.io","instance.rds.aws.m.upbound.io","cluster.rds.aws.m.upbound.io","bucket.s3.aws.m.upbound.io","table.dynamodb.aws.m.upbound.io","databaseinstance.sql.gcp.m.upbound.io","bucket.storage.gcp.m.upbound.io","flexibleserver.dbforpostgresql.azure.m.upbound.io","flexibleserver.dbformysql.azure.m.upbound.io","account.storage.azure.m.upbound.io","dbinstance.rds.services.k8s.aws","dbcluster.rds.services.k8s.aws","bucket.s3.services.k8s.aws","table.dynamodb.services.k8s.aws"]))))
    # Operators copy labels to what they own, and Services to their Endpoints.
    - name: not-inherited
      expression: |
        (request.kind.group + '/' + request.kind.kind) != '/Endpoints'
        && size(oldObject.metadata.?ownerReferences.orValue([])) == 0
    - name: may-be-refused
      expression: |
        !has(oldObject.metadata.deletionTimestamp)
        && !(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])
        && !(false)
  validations:
    - expression: oldObject.metadata.labels['helmfence.dev/protect'].lowerAscii() == 'false'
      reason: Forbidden
      message: "[protected-deleted] It has the label helmfence.dev/protect. To lift that, run helmfence unprotect on it."
      messageExpression: >-
        !oldObject.metadata.name.matches('^[A-Za-z0-9._:@-]+$') ? '' :
        '[protected-deleted] ' + request.kind.kind + ' ' + oldObject.metadata.?namespace.optMap(it, it + '/').orValue('') + oldObject.metadata.name
        + ' is protected, because it has the label helmfence.dev/protect. If it has left Git by mistake, put it back. To lift the protection: helmfence unprotect '
        + request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group) + '/' + oldObject.metadata.name
        + oldObject.metadata.?namespace.optMap(it, ' -n ' + it).orValue('')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-keep-volumes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        scope: "*"
        apiVersions: [v1]
        resources: [persistentvolumes/status]
        operations: [UPDATE]
  matchConditions:
    - name: release
      expression: oldObject.?status.?phase.orValue('') == 'Bound' && object.?status.?phase.orValue('') == 'Released'
  validations:
    - expression: |
        oldObject.spec.persistentVolumeReclaimPolicy != 'Delete'
        || oldObject.metadata.?annotations[?'helmfence.dev/let-go'].orValue('') == oldObject.spec.?claimRef.?uid.orValue('')
      reason: Forbidden
      message: "The volume of a deleted claim waits until helmfence has kept it or let it go. If that lasts, run: helmfence doctor"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-volume-drift
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        scope: "*"
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [UPDATE]
  matchConditions:
    - name: kept
      expression: "(oldObject.metadata.?labels[?'helmfence.dev/kept'].orValue('') == 'true')"
    - name: by-flux
      expression: request.options.?fieldManager.orValue('') in ['kustomize-controller', 'helm-controller']
  validations:
    - expression: object.spec.persistentVolumeReclaimPolicy != 'Delete'
      reason: Forbidden
      message: >-
        This volume's claim was deleted, and the reclaim policy Delete would erase its data. Give it Retain in Git, or
        restore or purge it. To find it: helmfence volume list -A
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-volume-deletes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        scope: "*"
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [DELETE]
  matchConditions:
    - name: by-a-person-or-kept
      expression: |
        (!request.userInfo.username.matches('^system:(serviceaccount:|node:|kube-controller-manager$)')
          || (oldObject.metadata.?labels[?'helmfence.dev/kept'].orValue('') == 'true') && oldObject.spec.persistentVolumeReclaimPolicy == 'Retain')
        && !(false)
    - name: provisioned
      expression: oldObject.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].hasValue()
  variables:
    - name: claim
      expression: oldObject.spec.?claimRef.?namespace.orValue('NAMESPACE') + '/' + oldObject.spec.?claimRef.?name.orValue('CLAIM')
  validations:
    - expression: "!(oldObject.metadata.?labels[?'helmfence.dev/kept'].orValue('') == 'true')"
      reason: Forbidden
      messageExpression: >-
        'helmfence keeps this volume, and deleting the object would leak its disk. To get the data back: helmfence volume restore '
        + variables.claim + ' --volume ' + oldObject.metadata.name + ' ; to erase it: helmfence volume purge '
        + variables.claim + ' --volume ' + oldObject.metadata.name
    - expression: oldObject.?status.?phase.orValue('') != 'Bound' || oldObject.spec.persistentVolumeReclaimPolicy != 'Delete'
      reason: Forbidden
      messageExpression: >-
        'This volume is bound, and deleting the object could leak its disk. To erase it, delete its claim and then run: helmfence volume purge '
        + variables.claim
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helmfence-volume-writes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        scope: "*"
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [UPDATE]
  matchConditions:
    - name: by-helmfence
      expression: request.userInfo.username in ['system:serviceaccount:helmfence-system:helmfence', 'system:serviceaccount:helmfence-system:helmfence-removal']
  variables:
    - name: marks
      expression: "['helmfence.dev/kept', 'helmfence.dev/keep-until', 'helmfence.dev/claim', 'helmfence.dev/restore', 'helmfence.dev/let-go', 'helmfence.dev/erasing-since',
        'helmfence.dev/excluded-from-backup', 'velero.io/exclude-from-backup']"
    - name: both
      expression: "[[dyn(oldObject), dyn(object)], [dyn(object), dyn(oldObject)]]"
    - name: policies
      expression: "[oldObject.spec.persistentVolumeReclaimPolicy, object.spec.persistentVolumeReclaimPolicy]"
  validations:
    - expression: |
        variables.both.all(it,
          it[0].spec.all(field, field in ['persistentVolumeReclaimPolicy', 'claimRef'] || it[0].spec[?field] == it[1].spec[?field])
          && ['finalizers', 'ownerReferences'].all(field, it[0].metadata[?field] == it[1].metadata[?field])
          && ['labels', 'annotations'].all(field, it[0].metadata[?field].orValue({}).all(key,
            key in variables.marks || it[0].metadata[field][?key] == it[1].metadata[?field][?key])))
      reason: Forbidden
      message: helmfence may change only a volume's reclaim policy and its own marks.
    - expression: |
        variables.policies == ['Delete', 'Retain']
        || (variables.policies == ['Retain', 'Delete'] || variables.policies[0] == variables.policies[1])
          && ((oldObject.metadata.?labels[?'helmfence.dev/kept'].orValue('') == 'true')
            || variables.policies[0] == variables.policies[1] && !(object.metadata.?labels[?'helmfence.dev/kept'].orValue('') == 'true'))
      reason: Forbidden
      message: helmfence may keep only a volume that has Delete, and give Delete only to one that it has kept.
    - expression: |
        object.spec.?claimRef == oldObject.spec.?claimRef
        || oldObject.metadata.?annotations[?'helmfence.dev/restore'].hasValue()
          && !object.metadata.?annotations[?'helmfence.dev/restore'].hasValue()
          && object.spec.?claimRef.?uid.orValue('') != '' && variables.policies == ['Retain', 'Retain']
      reason: Forbidden
      message: helmfence may change a volume's claimRef only to undo a reservation.
    - expression: |
        !object.metadata.?annotations[?'helmfence.dev/restore'].hasValue()
        || object.metadata.?annotations[?'helmfence.dev/restore'] == oldObject.metadata.?annotations[?'helmfence.dev/restore']
      reason: Forbidden
      message: Only a person's command may reserve a volume.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-claim-writes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: helmfence-claim-writes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-protect-label
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: helmfence-protect-label
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-keep-volumes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: helmfence-keep-volumes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-volume-drift
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: helmfence-volume-drift
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-volume-deletes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: helmfence-volume-deletes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helmfence-volume-writes
  labels:
    app.kubernetes.io/name: helmfence
    app.kubernetes.io/instance: "helmfence"
    app.kubernetes.io/version: "0.3.0"
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: helmfence-volume-writes
  validationActions: [Deny]
